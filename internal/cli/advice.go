package cli

import (
	"strings"
	"sync"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/descent/descent/internal/advice"
	"github.com/descent/descent/internal/inference"
)

// flagNames maps a normalized flag name to the flag.
var flagNames struct {
	sync.Once
	byKey map[string]string
}

func normalizeName(name string) string { return strings.ToLower(strings.ReplaceAll(name, "-", "")) }

func collectFlagNames(cmd *cobra.Command) {
	cmd.Flags().VisitAll(func(f *pflag.Flag) { flagNames.byKey[normalizeName(f.Name)] = "--" + f.Name })
	for _, child := range cmd.Commands() {
		collectFlagNames(child)
	}
}

// flagFor returns the flag of a setting, or "" if there is none.
func flagFor(setting advice.Setting) string {
	flagNames.Do(func() {
		flagNames.byKey = map[string]string{normalizeName(string(advice.Rate)): "--lr", normalizeName(string(inference.TypeSetting)): "--se"}
		collectFlagNames(newRoot())
	})
	return flagNames.byKey[normalizeName(string(setting))]
}

// withFlags rewrites the settings that a library's text refers to as flags.
func withFlags(text string) string {
	return advice.Rewrite(text, func(a advice.Assignment) string {
		switch flag := flagFor(a.Setting); {
		case flag == "":
			return a.String()
		case a.Value == "":
			return flag
		default:
			return flag + " " + shellQuote(a.Value)
		}
	})
}

func allWithFlags(texts []string) []string {
	rewritten := make([]string, len(texts))
	for i, text := range texts {
		rewritten[i] = withFlags(text)
	}
	return rewritten
}

// shellQuote quotes a word unless a POSIX shell would pass it on unchanged.
func shellQuote(word string) string {
	const safe = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-+=.,:/"
	if word != "" && strings.Trim(word, safe) == "" {
		return word
	}
	return "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
}
