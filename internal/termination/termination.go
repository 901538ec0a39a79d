// Package termination names the causes for which a run ends.
package termination

import "fmt"

// A Cause is why a run ended. The root package maps each to a status.
type Cause int

// The causes.
const (
	Other Cause = iota // a stopping rule, or an error

	Minimum

	PlanDone
	EarlyStopping

	StepLimit
	EvaluationLimit
	TimeLimit
	Interrupt

	UnboundedBelow
	InfimumAtInfinity

	UndefinedStart
	Divergence

	WrongGradient
	RateTooLarge
	RateTooSmall
	NoisyObjective
	SaddlePoint
	Plateau
	FlatStart
	RankDeficient
	InsufficientPrecision
	UnreachableRule
	NoProgress
)

// A Stop is the end of a run. Like io.EOF, it travels as an error even where nothing has failed.
type Stop struct {
	Cause  Cause
	Reason string // the measured value and its threshold, or the cause and what to change
}

// Stopf returns a [Stop] with a formatted reason.
func Stopf(cause Cause, format string, args ...any) *Stop {
	return &Stop{cause, fmt.Sprintf(format, args...)}
}

// Unbounded returns the [Stop] for a loss that has kept falling out to parameters of the given magnitude.
func Unbounded(loss, magnitude float64) *Stop {
	return Stopf(UnboundedBelow, "the objective is unbounded below: the loss falls to %.3g as the parameters grow to %.3g; "+
		"add bounds or a penalty, or check its sign", loss, magnitude)
}

func (s *Stop) Error() string { return s.Reason }
