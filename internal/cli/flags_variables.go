package cli

import (
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/descent/descent/internal/curve"
	"github.com/descent/descent/internal/formula"
)

// variableFlags say where the variables of a formula start, and how far they may go.
type variableFlags struct {
	start, bounds []string
	starts        int
}

func (v *variableFlags) register(cmd *cobra.Command) {
	f := cmd.Flags()
	f.StringArrayVar(&v.start, "start", nil, "the `values` that a formula's variables start from, such as a=1,k=0.1")
	f.StringArrayVar(&v.bounds, "bounds", nil, "`intervals` that they stay in, such as k=0:,a=-1:1")
	f.IntVar(&v.starts, "starts", 1, "descend from this `many` points around the start, and list the distinct minima")
}

// check refuses what does not go with several starts.
func (v *variableFlags) check(out *output) error {
	switch {
	case v.starts < 1:
		return usagef("--starts takes a positive number of starts; their values go in --start")
	case v.starts > 1 && out.trace.path != "":
		return usagef("--trace follows one run, so it does not go with --starts")
	}
	return nil
}

func (v *variableFlags) variables() (curve.Variables, error) {
	var variables curve.Variables
	indices := map[string]int{}
	for _, a := range parseAssignments(v.start) {
		start, ok := parseNumber(a.value, math.NaN())
		if !ok || a.name == "" {
			return nil, usagef("--start takes names with numbers, such as a=1,k=0.1, not %q", a.text)
		}
		indices[a.name] = len(variables)
		variables = append(variables, curve.Variable{Name: a.name, Start: start, Lower: math.Inf(-1), Upper: math.Inf(1)})
	}
	for _, a := range parseAssignments(v.bounds) {
		from, to, isInterval := strings.Cut(a.value, ":")
		lower, lowerOK := parseNumber(from, math.Inf(-1))
		upper, upperOK := parseNumber(to, math.Inf(1))
		index, known := indices[a.name]
		switch {
		case !isInterval || !lowerOK || !upperOK:
			return nil, usagef("--bounds takes names with intervals, such as k=0:,a=-1:1, not %q", a.text)
		case !known:
			return nil, usagef("%q has bounds, but no value in --start", a.name)
		}
		variable := &variables[index]
		variable.Lower, variable.Upper = max(variable.Lower, lower), min(variable.Upper, upper)
	}
	return variables, nil
}

type assignment struct{ text, name, value string }

var listItemPattern = regexp.MustCompile("(`[^`]*`|[^,;])+")

// parseAssignments splits lists of name=value.
func parseAssignments(lists []string) []assignment {
	var all []assignment
	for _, text := range listItemPattern.FindAllString(strings.Join(lists, ","), -1) {
		a := assignment{text: strings.TrimSpace(text)}
		if at := strings.LastIndexByte(a.text, '='); at >= 0 {
			a.name, a.value = strings.Trim(a.text[:at], "` \t"), a.text[at+1:]
		}
		if a.text != "" {
			all = append(all, a)
		}
	}
	return all
}

// parseNumber reads a number, an infinity, or a formula without variables.
func parseNumber(text string, ifEmpty float64) (number float64, ok bool) {
	text = strings.TrimSpace(text)
	if text == "" {
		return ifEmpty, !math.IsNaN(ifEmpty)
	}
	number, err := strconv.ParseFloat(text, 64)
	if err != nil {
		number, err = formula.EvaluateConstant(text)
	}
	return number, err == nil && !math.IsNaN(number)
}

var flagPattern = regexp.MustCompile(`^(--[\w-]*(=.*)?|-[qh]+)$`)

// escapeLeadingMinus puts a space before a formula of minimize that starts with a minus sign, which would make it a flag.
func escapeLeadingMinus(root *cobra.Command, args []string) []string {
	command, _, _ := root.Find(args[:min(len(args), 1)])
	if command.Name() != "minimize" {
		return args
	}
	args = slices.Clone(args)
	for i := 1; i < len(args); i++ {
		name, long := strings.CutPrefix(args[i], "--")
		switch flag := command.Flags().Lookup(name); {
		case long && flag != nil && flag.NoOptDefVal == "":
			i++ // its value
		case !strings.HasPrefix(args[i], "-"):
			return args
		case !flagPattern.MatchString(args[i]):
			args[i] = " " + args[i]
			return args
		}
	}
	return args
}
