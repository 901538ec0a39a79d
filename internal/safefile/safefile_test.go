package safefile

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func writeText(s string, result error) func(io.Writer) error {
	return func(w io.Writer) error {
		if _, err := io.WriteString(w, s); err != nil {
			return err
		}
		return result
	}
}

func TestFailureKeepsTheOldFileAndRemovesTheTemporary(t *testing.T) {
	dir := t.TempDir()
	path := filepath.Join(dir, "model")
	if err := Write(path, writeText("old", nil)); err != nil {
		t.Fatal(err)
	}
	broken := errors.New("broken")
	if err := Write(path, writeText(strings.Repeat("new", 1<<16), broken)); !errors.Is(err, broken) {
		t.Fatalf("got %v", err)
	}
	if got, _ := os.ReadFile(path); string(got) != "old" {
		t.Errorf("the file holds %.10q", got)
	}
	if entries, _ := os.ReadDir(dir); len(entries) != 1 {
		t.Errorf("left behind: %v", entries)
	}
}

func TestSymlinkIsFollowed(t *testing.T) {
	dir := t.TempDir()
	target, link := filepath.Join(dir, "v1"), filepath.Join(dir, "current")
	if err := errors.Join(os.WriteFile(target, nil, 0o640), os.Symlink(target, link)); err != nil {
		t.Skip(err)
	}
	if err := Write(link, writeText("new", nil)); err != nil {
		t.Fatal(err)
	}
	got, _ := os.ReadFile(target)
	if info, _ := os.Stat(target); string(got) != "new" || info.Mode().Perm() != 0o640 {
		t.Errorf("the target holds %q with mode %v", got, info.Mode())
	}
}

func TestErrorsNameThePath(t *testing.T) {
	path := filepath.Join(t.TempDir(), "absent", "model")
	if err := Write(path, writeText("x", nil)); err == nil || !strings.Contains(err.Error(), path) {
		t.Errorf("got %v", err)
	}
}

func expectContents(t *testing.T, path, expected string) {
	t.Helper()
	if actual, err := os.ReadFile(path); err != nil || string(actual) != expected {
		t.Errorf("%s holds %q (%v), expected %q", path, actual, err, expected)
	}
}

func TestDanglingLinkIsFollowed(t *testing.T) {
	t.Chdir(t.TempDir())
	if err := errors.Join(os.MkdirAll("a/b", 0o755), os.Symlink("a/b", "deep"), os.Symlink("../target", "a/b/link"), os.Symlink("loop", "loop")); err != nil {
		t.Skip(err)
	}
	if err := Write("deep/link", writeText("new", nil)); err != nil {
		t.Fatal(err)
	}
	expectContents(t, "a/target", "new")
	if Write("loop", writeText("new", nil)) == nil {
		t.Error("a cycle of links was written")
	}
}

func TestDescriptorIsWrittenAtItsOffset(t *testing.T) {
	if _, err := os.Stat("/dev/fd"); err != nil {
		t.Skip(err)
	}
	log, err := os.Create(filepath.Join(t.TempDir(), "log"))
	if err != nil {
		t.Fatal(err)
	}
	defer log.Close()
	fmt.Fprint(log, "before ")
	if err := Write(fmt.Sprint("/dev/fd/", log.Fd()), writeText("new", nil)); err != nil {
		t.Fatal(err)
	}
	fmt.Fprint(log, " after")
	expectContents(t, log.Name(), "before new after")
}

// A bind mount needs privileges, so this tests the fallback for one directly.
func TestOverwriteGrowsAndShrinks(t *testing.T) {
	t.Chdir(t.TempDir())
	for _, contents := range []string{"", "ab", "longer than before"} {
		if err := errors.Join(os.WriteFile("old", []byte("12345"), 0o644), os.WriteFile("new", []byte(contents), 0o644), overwrite("old", "new")); err != nil {
			t.Fatal(err)
		}
		expectContents(t, "old", contents)
	}
}

func TestCopyKeepsPermissions(t *testing.T) {
	t.Chdir(t.TempDir())
	if err := errors.Join(os.WriteFile("private", []byte("x"), 0o600), os.WriteFile("copy", nil, 0o644), Copy("copy", "private")); err != nil {
		t.Fatal(err)
	}
	source, _ := os.Stat("private")
	if copied, _ := os.Stat("copy"); copied.Mode() != source.Mode() {
		t.Errorf("the copy has mode %v, expected %v", copied.Mode(), source.Mode())
	}
	expectContents(t, "copy", "x")
}
