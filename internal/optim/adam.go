package optim

import (
	"math"

	"github.com/descent/descent/internal/device"
	"github.com/descent/descent/internal/kernel"
	"github.com/descent/descent/internal/problem"
	"github.com/descent/descent/internal/slots"
)

// The state of Adam, and of the rules that are built on it.
const (
	firstMoment = device.FirstState + iota
	secondMoment
	afterMoments
)

// Adam is the rule of Kingma and Ba (2015), or with decoupled weight decay that of Loshchilov and Hutter (2019).
type Adam struct {
	decoupled    bool
	scalars      kernel.AdamStep
	rate         float64 // before bias correction
	shrink       float64 // what weight decay leaves of a parameter
	bias1, bias2 float64 // 1 − βᵗ
}

// NewAdam returns Adam, or AdamW if its weight decay is decoupled.
func NewAdam(beta1, beta2, epsilon float64, decoupled bool) *Adam {
	return &Adam{decoupled: decoupled, scalars: kernel.AdamStep{GradScale: 1, RootScale: 1, Shrink: 1, Beta1: beta1, Beta2: beta2, Epsilon: epsilon}}
}

// Traits implements [Rule].
func (r *Adam) Traits() Traits {
	return Traits{
		State: []string{"mean", "squares"}, DefaultRate: 0.1, DefaultBatchRate: 0.001, DecoupledDecay: r.decoupled, Interleave: true,
		Proximal: &device.Op{B: &r.rate, Adam: &r.scalars, Src: secondMoment},
	}
}

// Ops implements [Rule].
func (r *Adam) Ops(group problem.Group) []device.Op {
	op := device.Op{Kind: device.Adam, Src: firstMoment, Dst: secondMoment, Adam: &r.scalars}
	if group&problem.Decayed != 0 {
		op.A = &r.shrink
	}
	return []device.Op{op}
}

// BeginStep implements [Rule].
func (r *Adam) BeginStep(h *Hyperparameters) { r.advance(h.Rate, h.WeightDecay) }

func (r *Adam) advance(rate, weightDecay float64) {
	c := &r.scalars
	r.bias1 += (1 - c.Beta1) * (1 - r.bias1)
	r.bias2 += (1 - c.Beta2) * (1 - r.bias2)
	r.rate, r.shrink = rate, 1-rate*weightDecay
	c.Rate, c.RootScale = rate/r.bias1, 1/math.Sqrt(r.bias2)
}

// Slots visits the bias corrections.
func (r *Adam) Slots(s *slots.Scalars) {
	s.Float("bias1", &r.bias1)
	s.Float("bias2", &r.bias2)
}
