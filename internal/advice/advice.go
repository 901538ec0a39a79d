// Package advice lets errors, notes and reasons refer to a setting without
// knowing how the caller spells it.
//
//	fmt.Errorf("%q is not a number; set %v", cell, advice.NA.To(cell))
//
// A Go caller reads the setting as in a composite literal, {NA: n/a}. The
// command line passes the text through [Rewrite], and prints --na n/a.
package advice

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
)

// A Setting is the Go name of an option. The command line's flag has the same name
// but for case and hyphens (Rate is --lr). Any package may declare further settings.
type Setting string

// Settings of the reader.
const (
	Target      Setting = "Target"
	Features    Setting = "Features"
	Ignore      Setting = "Ignore"
	Categorical Setting = "Categorical"
	Weights     Setting = "Weights"
	Offset      Setting = "Offset"
	NA          Setting = "NA"
	Delimiter   Setting = "Delimiter"
	Decimal     Setting = "Decimal"
	Header      Setting = "Header"
	Encoding    Setting = "Encoding"
	Sheet       Setting = "Sheet"
	DateOrder   Setting = "DateOrder"
	Levels      Setting = "Levels"
	Missing     Setting = "Missing"
	MaxMemory   Setting = "MaxMemory"
)

// Settings of the model.
const (
	Loss       Setting = "Loss"
	Quantile   Setting = "Quantile"
	HuberDelta Setting = "HuberDelta"
	L1         Setting = "L1"
	L2         Setting = "L2"
	Hidden     Setting = "Hidden"
	Dropout    Setting = "Dropout"
	Formula    Setting = "Formula"
	Start      Setting = "Start"
	Starts     Setting = "Starts"
	Bounds     Setting = "Bounds"
	Validation Setting = "Validation"
	Patience   Setting = "Patience"
)

// Settings of the optimizer.
const (
	Method      Setting = "Method"
	Rate        Setting = "Rate"
	Momentum    Setting = "Momentum"
	Schedule    Setting = "Schedule"
	WeightDecay Setting = "WeightDecay"
	Clip        Setting = "Clip"
	Batch       Setting = "Batch"
	Epochs      Setting = "Epochs"
	Threads     Setting = "Threads"
	TolStep     Setting = "TolStep"
	TolGrad     Setting = "TolGrad"
	TolLoss     Setting = "TolLoss"
	TargetLoss  Setting = "TargetLoss"
	MaxSteps    Setting = "MaxSteps"
	MaxTime     Setting = "MaxTime"
	Checkpoint  Setting = "Checkpoint"
	Resume      Setting = "Resume"
	Force       Setting = "Force"
)

func (s Setting) String() string { return Assignment{Setting: s}.String() }

// To returns the assignment of value, formatted by %v, to the setting.
func (s Setting) To(value any) Assignment { return Assignment{s, fmt.Sprint(value)} }

// An Assignment is a setting with a suggested value, which may be empty.
type Assignment struct {
	Setting Setting
	Value   string
}

func (a Assignment) String() string {
	value := a.Value
	if quoted := strconv.Quote(value); strings.ContainsAny(value, " {}") || quoted[1:len(quoted)-1] != value {
		value = quoted
	}
	if value != "" {
		value = ": " + value
	}
	return "{" + string(a.Setting) + value + "}"
}

var assignmentPattern = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`\{([A-Z][A-Za-z0-9]*)(?:: ("(?:[^"\\]|\\.)*"|[^ {}"]+))?\}`)
})

// Rewrite replaces each setting and assignment that text refers to by format's result.
func Rewrite(text string, format func(Assignment) string) string {
	if !strings.Contains(text, "{") {
		return text
	}
	return assignmentPattern().ReplaceAllStringFunc(text, func(match string) string {
		groups := assignmentPattern().FindStringSubmatch(match)
		value := groups[2]
		if strings.HasPrefix(value, `"`) {
			var err error
			if value, err = strconv.Unquote(value); err != nil {
				return match
			}
		}
		return format(Assignment{Setting(groups[1]), value})
	})
}

// Mentions reports whether any of texts refers to the setting.
func Mentions(setting Setting, texts ...string) bool {
	return slices.ContainsFunc(texts, func(text string) bool {
		return strings.Contains(text, setting.String()) || strings.Contains(text, "{"+string(setting)+": ")
	})
}

// ErrOption matches every [OptionError]. The root package exports it.
var ErrOption = errors.New("invalid option")

// An OptionError reports a setting that is out of range or conflicts with another.
type OptionError struct {
	Setting Setting
	Err     error
}

// Invalid returns an [OptionError] for the setting, with the message of fmt.Errorf(format, args...).
func Invalid(setting Setting, format string, args ...any) error {
	return &OptionError{setting, fmt.Errorf(format, args...)}
}

func (e *OptionError) Error() string { return e.Err.Error() }

func (e *OptionError) Unwrap() []error { return []error{ErrOption, e.Err} }
