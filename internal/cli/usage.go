package cli

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/descent/descent/internal/table"
)

// A usageError is the fault of the command line, not of the data.
type usageError struct{ error }

func usagef(format string, args ...any) error { return usageError{fmt.Errorf(format, args...)} }

// requireArgs accepts the named arguments, of which a last one that ends in "..." may be repeated.
func requireArgs(names ...string) cobra.PositionalArgs {
	expected, repeats := strings.CutSuffix(strings.Join(names, " and "), "...")
	return func(_ *cobra.Command, args []string) error {
		switch {
		case len(args) < len(names):
			return fmt.Errorf("%s is missing", strings.TrimSuffix(names[len(args)], "..."))
		case len(args) == len(names) || repeats:
			return nil
		case len(names) == 0:
			return fmt.Errorf("unexpected argument %q; this command prints to standard output", args[0])
		}
		return fmt.Errorf("unexpected argument %q after %s; put quotes around a value that has spaces", args[len(names)], expected)
	}
}

// dataPaths expands the DATA arguments. A later one that is no file is usually a misplaced flag value.
func dataPaths(args []string) ([]string, error) {
	paths, err := table.Expand(args)
	for i := 1; i < len(paths); i++ {
		if _, err := os.Stat(paths[i]); errors.Is(err, fs.ErrNotExist) && paths[i] != "-" {
			return nil, fmt.Errorf("there is no file %q; if it is meant for a flag, write as in --target NAME, --intercept=false or --features a,b without spaces", paths[i])
		}
	}
	return paths, err
}

// flagTypeDescriptions says what each type of flag takes.
var flagTypeDescriptions = map[string]string{
	"bool":     "true or false",
	"float64":  "a number, such as 0.1 or 1e-3",
	"int":      "a whole number in digits",
	"uint64":   "a whole number of 0 or more",
	"intSlice": "whole numbers with commas between",
	"strength": "a number of 0 or more, or auto",
}

// flagSynonyms are what other tools call our flags.
var flagSynonyms = map[string][]string{
	"batch":     {"batch-size", "batch_size"},
	"hidden":    {"layers"},
	"lr":        {"learning-rate", "learning_rate", "rate"},
	"max-steps": {"steps", "max-iter", "max_iter", "iterations"},
	"method":    {"optimizer", "solver"},
	"target":    {"label", "y"},
}

// explainFlagError puts the flag parser's errors in a user's words.
func explainFlagError(cmd *cobra.Command, err error) error {
	if bad, ok := errors.AsType[*pflag.InvalidValueError](err); ok {
		if takes := flagTypeDescriptions[bad.GetFlag().Value.Type()]; takes != "" {
			return fmt.Errorf("--%s takes %s, not %q", bad.GetFlag().Name, takes, bad.GetValue())
		}
	}
	if unknown, ok := errors.AsType[*pflag.NotExistError](err); ok {
		if similar := similarFlags(cmd, unknown.GetSpecifiedName()); len(similar) > 0 && len(similar) <= 3 {
			return fmt.Errorf("%w; did you mean --%s?", err, strings.Join(similar, " or --"))
		}
	}
	return err
}

// similarFlags borrows cobra's suggestions, which it makes only for commands.
func similarFlags(cmd *cobra.Command, typed string) []string {
	proxy := &cobra.Command{SuggestionsMinimumDistance: min(len(typed)/3, 2)}
	cmd.Flags().VisitAll(func(f *pflag.Flag) {
		proxy.AddCommand(&cobra.Command{Use: f.Name, SuggestFor: flagSynonyms[f.Name], Run: func(*cobra.Command, []string) {}})
	})
	return proxy.SuggestionsFor(typed)
}
