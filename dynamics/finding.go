package dynamics

import (
	"math"
	"strconv"
	"strings"

	"github.com/descent/descent/internal/advice"
)

// Cause names what went wrong.
type Cause string

// The causes.
const (
	RateTooHigh          Cause = "rate_too_high"
	RateTooLow           Cause = "rate_too_low"
	MomentumTooHigh      Cause = "momentum_too_high"
	IllConditioned       Cause = "ill_conditioned"
	ClipTooTight         Cause = "clip_too_tight"
	NoiseFloor           Cause = "noise_floor"
	NotAMinimum          Cause = "not_a_minimum" // a saddle, a maximum or an inflection point
	Plateau              Cause = "plateau"
	UndefinedStart       Cause = "undefined_start"
	BadStart             Cause = "bad_start"
	NoMinimum            Cause = "no_minimum"
	WrongGradient        Cause = "wrong_gradient"
	RuleTooStrict        Cause = "rule_too_strict"
	RuleTooLoose         Cause = "rule_too_loose"
	WrongMethod          Cause = "wrong_method"
	Budget               Cause = "budget"
	Interruption         Cause = "interrupted"
	Overfitting          Cause = "overfitting"
	DeadUnits            Cause = "dead_units"
	Leak                 Cause = "leak"
	RawExposure          Cause = "raw_exposure" // an offset that needs its logarithm
	NoBetterThanBaseline Cause = "no_better_than_baseline"
	RandomSplit          Cause = "random_split" // of rows that have dates
	Unknown              Cause = "unknown"      // the text is the run's own reason
)

// A Setting is the Go name of an option, such as "Rate". It prints in braces, as in a composite literal.
type Setting = advice.Setting

// An Assignment is a Setting with a Value.
type Assignment = advice.Assignment

// A Finding is a cause, with the change of settings that removes it.
type Finding struct {
	Cause Cause
	Text  string       // a sentence, without its full stop
	Use   []Assignment // settings to give
	Drop  []Setting    // settings to remove first, if they were given
}

// String is the finding with its advice.
func (f Finding) String() string {
	var use, drop, clauses []string
	for _, a := range f.Use {
		use = append(use, a.String())
	}
	for _, setting := range f.Drop {
		if !advice.Mentions(setting, use...) {
			drop = append(drop, setting.String())
		}
	}
	if use != nil {
		clauses = append(clauses, "use "+strings.Join(use, " "))
	}
	if last := len(drop) - 1; last == 0 {
		clauses = append(clauses, "leave out "+drop[0])
	} else if last > 0 {
		clauses = append(clauses, "leave out "+strings.Join(drop[:last], ", ")+" and "+drop[last])
	}
	if clauses == nil {
		return f.Text + "."
	}
	return f.Text + "; " + strings.Join(clauses, ", and ") + "."
}

// FromReason is the finding for a run of which nothing is known but its reason.
func FromReason(reason string) Finding {
	return Finding{Cause: Unknown, Text: strings.ToUpper(reason[:min(len(reason), 1)]) + reason[min(len(reason), 1):]}
}

// roundTwoDigits rounds a value so that advice is tried exactly as it is given.
func roundTwoDigits(v float64) float64 {
	v, _ = strconv.ParseFloat(strconv.FormatFloat(v, 'g', 2, 64), 64)
	return v
}

func formatValue(v float64) string { return strconv.FormatFloat(v, 'g', 12, 64) }

// formatThreeDigits uses no exponent at moderate magnitudes.
func formatThreeDigits(v float64) string {
	if v >= 1000 {
		return formatEstimate(v)
	}
	return strconv.FormatFloat(v, 'g', 3, 64)
}

// formatEstimate formats an estimated count to two digits.
func formatEstimate(v float64) string {
	if v >= 1e7 || math.IsNaN(v) {
		return strconv.FormatFloat(v, 'g', 2, 64)
	}
	digits := strconv.Itoa(int(math.Ceil(roundTwoDigits(v))))
	for i := len(digits) - 3; i > 0; i -= 3 {
		digits = digits[:i] + "," + digits[i:]
	}
	return digits
}
