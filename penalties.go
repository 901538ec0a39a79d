package descent

import "math"

// Bounds confines each parameter to an interval, and the objective is never
// evaluated outside it. Either slice may be nil, and entries may be infinite. A
// start outside the bounds is moved to the nearest point inside.
type Bounds struct{ Lower, Upper []float64 }

func (b Bounds) apply(s *settings) { s.bounds = b }

func (b Bounds) interval(i int) (lower, upper float64) {
	lower, upper = math.Inf(-1), math.Inf(1)
	if b.Lower != nil {
		lower = b.Lower[i]
	}
	if b.Upper != nil {
		upper = b.Upper[i]
	}
	return lower, upper
}

func (b Bounds) validate(n int) error {
	if b.Lower != nil && len(b.Lower) != n || b.Upper != nil && len(b.Upper) != n {
		return optionError("there are %d lower and %d upper bounds for %d parameters", len(b.Lower), len(b.Upper), n)
	}
	for i := range n {
		if lower, upper := b.interval(i); !(lower <= upper) || math.IsInf(lower, 1) || math.IsInf(upper, -1) {
			return optionError("no value of parameter %d lies between its bounds %v and %v", i, lower, upper)
		}
	}
	return nil
}

// L1 adds Strength·Σ Weights[i]·|x[i]| to the objective. Nil weights are all 1;
// a weight of 0 exempts a parameter. Every method but [Muon] and
// [LevenbergMarquardt] takes it, and sets parameters to exactly zero.
type L1 struct {
	Strength float64
	Weights  []float64
}

func (p L1) apply(s *settings) {
	s.requireNonNegative("the L1 strength", p.Strength)
	for _, w := range p.Weights {
		s.requireNonNegative("an L1 weight", w)
	}
	s.l1 = p
}

// A Span is the parameters x[Start:End].
type Span struct{ Start, End int }

// WeightDecay pulls the parameters outside the Exempt spans towards zero.
// [AdamW], [Muon] and [Prodigy] shrink them by Rate times the learning rate at
// each step. For other methods it adds Rate/2·‖x‖² to the objective.
type WeightDecay struct {
	Rate   float64
	Exempt []Span
	// Schedule, if not nil, scales a Rate that shrinks the parameters. It is called once a step.
	Schedule Schedule
}

func (d WeightDecay) apply(s *settings) {
	s.requireNonNegative("the weight decay", d.Rate)
	s.weightDecay = d
}

// Clip scales down any gradient whose norm exceeds the given one, for the methods that move
// at a learning rate. The gradient of [WeightDecay] is added afterwards. Zero means no clipping.
func Clip(norm float64) Option {
	return optionFunc(func(s *settings) { s.clip = s.requireNonNegative("the clipping norm", norm) })
}
