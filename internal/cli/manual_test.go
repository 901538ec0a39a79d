package cli

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

var (
	shellBlocks = regexp.MustCompile("(?s)```sh\n(.*?)```\n(?:\n```\n(.*?)```)?")
	shellWords  = regexp.MustCompile(`'[^']*'|\S+`)
	pageLinks   = regexp.MustCompile(`\]\(([^):# ]+\.(?:md|png))[)#]`)
)

func manualPages(t *testing.T) map[string]string {
	t.Helper()
	paths, _ := filepath.Glob("../../docs/*.md")
	pages := map[string]string{}
	for _, path := range append(paths, "../../README.md", "../../CHANGELOG.md") {
		text, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		pages[path] = string(text)
	}
	return pages
}

// Each sh block's descent lines are run, and must print every line of a plain block that follows.
func TestManualShellExamples(t *testing.T) {
	for path, page := range manualPages(t) {
		t.Run(filepath.Base(path), func(t *testing.T) {
			inTempDir(t, "houses.csv", expectSuccess(t, "example"))
			for _, block := range shellBlocks.FindAllStringSubmatch(page, -1) {
				var printed string
				for line := range strings.Lines(block[1]) {
					if strings.HasPrefix(line, "descent ") {
						printed += runShellLine(t, line)
					}
				}
				for line := range strings.Lines(block[2]) {
					if printed != "" && !strings.Contains(printed, strings.TrimSpace(line)) {
						t.Errorf("%sdid not print %q", block[1], line)
					}
				}
				if !strings.Contains(block[2], "finding:") && strings.Contains(printed, "finding:") && !strings.Contains(block[1], "diagnose") {
					t.Errorf("%sprinted a finding that the page does not mention:\n%s", block[1], printed)
				}
			}
		})
	}
}

// runShellLine understands quotes, "> FILE" and a comment, of which "exit 3" expects a failure.
func runShellLine(t *testing.T, line string) (printed string) {
	t.Helper()
	line, comment, _ := strings.Cut(line, " # ")
	line, file, _ := strings.Cut(line, " > ")
	args := shellWords.FindAllString(line, -1)[1:]
	for i := range args {
		args[i] = strings.Trim(args[i], "'")
	}
	got, expected := runCommand(t, args...), exitOK
	if strings.HasPrefix(comment, "exit 3") {
		expected = exitNotConverged
	}
	if got.code != expected {
		t.Errorf("%s exited with %d: %s", line, got.code, got.stderr)
	}
	if file != "" {
		if err := os.WriteFile(strings.TrimSpace(file), []byte(got.stdout), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	return got.stdout + got.stderr
}

func TestManualLinksResolve(t *testing.T) {
	for path, page := range manualPages(t) {
		for _, link := range pageLinks.FindAllStringSubmatch(page, -1) {
			if _, err := os.Stat(filepath.Join(filepath.Dir(path), link[1])); err != nil {
				t.Errorf("%s links to %s: %v", path, link[1], err)
			}
		}
	}
}
