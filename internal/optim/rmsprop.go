package optim

import (
	"math"

	"github.com/descent/descent/internal/device"
	"github.com/descent/descent/internal/kernel"
	"github.com/descent/descent/internal/problem"
	"github.com/descent/descent/internal/slots"
)

// RMSProp is Adam without momentum or bias correction (Tieleman and Hinton, 2012). It also runs
// AdaGrad (Duchi et al., 2011), whose sum of squares it keeps as their mean, times the step count.
type RMSProp struct {
	scalars     kernel.AdamStep
	defaultRate float64
	cumulative  bool
	stepCount   int
}

// NewRMSProp returns the rule whose mean square keeps the fraction decay of itself at each step.
func NewRMSProp(decay, epsilon float64) *RMSProp {
	return &RMSProp{defaultRate: 0.01, scalars: kernel.AdamStep{GradScale: 1, Beta2: decay, Shrink: 1, RootScale: 1, Epsilon: epsilon}}
}

// NewAdaGrad returns the rule that sums all squares so far.
func NewAdaGrad(epsilon float64) *RMSProp {
	r := NewRMSProp(0, epsilon)
	r.defaultRate, r.cumulative = 0.5, true
	return r
}

// Traits implements [Rule].
func (r *RMSProp) Traits() Traits {
	return Traits{
		State: []string{"squares"}, DefaultRate: r.defaultRate, DefaultBatchRate: r.defaultRate,
		Proximal: &device.Op{B: &r.scalars.Rate, Adam: &r.scalars, Src: device.FirstState},
	}
}

// Ops implements [Rule]. At Beta1 = 0 the gradient serves as its own first moment.
func (r *RMSProp) Ops(problem.Group) []device.Op {
	return []device.Op{{Kind: device.Adam, Src: device.Grad, Dst: device.FirstState, Adam: &r.scalars}}
}

// BeginStep implements [Rule].
func (r *RMSProp) BeginStep(h *Hyperparameters) {
	r.scalars.Rate = h.Rate
	r.stepCount++
	if r.cumulative {
		r.scalars.Beta2, r.scalars.RootScale = 1-1/float64(r.stepCount), math.Sqrt(float64(r.stepCount))
	}
}

// Slots visits the step count.
func (r *RMSProp) Slots(s *slots.Scalars) { s.Int("steps", &r.stepCount) }
