package optim

import (
	"cmp"
	"math"

	"github.com/descent/descent/internal/device"
	"github.com/descent/descent/internal/problem"
	"github.com/descent/descent/internal/slots"
)

const initialDistance = 1e-6

// Prodigy is AdamW at a rate that follows an estimate of the distance to the solution (Mishchenko and Defazio, 2024).
type Prodigy struct {
	adam           *Adam
	epsilon, beta3 float64

	distance    float64
	numerator   float64 // of its estimate: a decaying sum of weighted gradient·(start − x)
	denominator float64 // the L1 norm of the decaying sum of weighted gradients

	isFirstStep          bool
	weight, proximalRate float64
}

// NewProdigy returns the rule that takes its steps by the given AdamW.
func NewProdigy(adam *Adam) *Prodigy {
	return &Prodigy{adam: adam, epsilon: adam.scalars.Epsilon, beta3: math.Sqrt(adam.scalars.Beta2)}
}

// Traits implements [Rule].
func (r *Prodigy) Traits() Traits {
	traits := r.adam.Traits()
	traits.State = append(traits.State, "start", "gradient_sum")
	traits.DefaultRate, traits.DefaultBatchRate, traits.Interleave = 1, 1, false
	traits.Proximal.B = &r.proximalRate
	return traits
}

// Ops implements [Rule].
func (r *Prodigy) Ops(group problem.Group) []device.Op {
	const start, gradientSum = afterMoments, afterMoments + 1
	return append([]device.Op{
		{Kind: device.Copy, Dst: start, Src: device.X, When: &r.isFirstStep},
		{Kind: device.Axpby, Dst: gradientSum, Src: device.Grad, A: &r.weight, B: &r.beta3},
		{Kind: device.DotDisplacement, Src: start, A: &r.weight, Sum: &r.numerator},
		{Kind: device.SumAbs, Src: gradientSum, A: new(1.0), Sum: &r.denominator},
	}, r.adam.Ops(group)...)
}

// BeginStep implements [Rule].
func (r *Prodigy) BeginStep(h *Hyperparameters) {
	r.isFirstStep = r.distance == 0
	r.distance = cmp.Or(r.distance, initialDistance)
	// Only ratios of distances matter in the sums, and these stay in float32's range.
	growth, rate := r.distance/initialDistance, h.Rate*r.distance
	r.weight, r.proximalRate = h.Rate*growth*growth, rate*growth
	r.numerator, r.denominator = r.numerator*r.beta3, 0
	r.adam.shrink = 1 - rate*h.WeightDecay
	r.adam.scalars.Rate, r.adam.scalars.GradScale, r.adam.scalars.Epsilon = rate, growth, growth*r.epsilon
}

// EndStep raises the estimate of the distance.
func (r *Prodigy) EndStep() {
	if r.denominator > 0 {
		r.distance = max(r.distance, r.numerator/r.denominator)
	}
}

// Slots visits the estimate.
func (r *Prodigy) Slots(s *slots.Scalars) {
	r.adam.Slots(s)
	s.Float("progress", &r.numerator)
	s.Float("distance", &r.distance)
}
