package cli

import (
	"flag"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

var update = flag.Bool("update", false, "rewrite docs/commands.md")

func TestTheCommandReferenceIsCurrent(t *testing.T) {
	const path = "../../docs/commands.md"
	var page strings.Builder
	page.WriteString("# Commands and flags\n\nThis page is generated from the commands by `go test ./internal/cli -run CommandReference -update`.\n" +
		"`descent completion bash` (or `zsh`, `fish`, `powershell`) prints a script for shell completion.\n")
	describeCommands(&page, newRoot())
	if *update {
		if err := os.WriteFile(path, []byte(page.String()), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	if stored, err := os.ReadFile(path); err != nil || string(stored) != page.String() {
		t.Errorf("%s is out of date; run this test with -update", path)
	}
}

func describeCommands(page *strings.Builder, parent *cobra.Command) {
	cell := strings.NewReplacer("|", `\|`, "*", `\*`)
	for _, cmd := range parent.Commands() {
		if cmd.HasSubCommands() {
			describeCommands(page, cmd)
			continue
		}
		about := cmd.Long
		if about == "" {
			about = cmd.Short + "."
		}
		fmt.Fprintf(page, "\n## %s\n\n```\n%s\n\n%s\n```\n", cmd.CommandPath(), cmd.UseLine(), about)
		if cmd.HasFlags() {
			page.WriteString("\n| Flag | Meaning |\n|---|---|\n")
		}
		cmd.Flags().VisitAll(func(f *pflag.Flag) {
			value, usage := pflag.UnquoteUsage(f)
			name := strings.TrimSpace("--" + f.Name + " " + strings.ToUpper(value))
			if f.Shorthand != "" {
				name = "-" + f.Shorthand + ", " + name
			}
			if !slices.Contains([]string{"", "0", "[]", "false"}, f.DefValue) {
				usage += " (default: " + f.DefValue + ")"
			}
			fmt.Fprintf(page, "| `%s` | %s |\n", name, cell.Replace(usage))
		})
	}
}

func TestShellsCompleteChoices(t *testing.T) {
	if got := expectSuccess(t, "__complete", "fit", "data.csv", "--loss", ""); !strings.Contains(got, "poisson\n") {
		t.Errorf("completed %q", got)
	}
}
