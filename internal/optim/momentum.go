package optim

import (
	"github.com/descent/descent/internal/device"
	"github.com/descent/descent/internal/problem"
)

// Momentum is the heavy-ball rule v ← Decay·v − rate·∇f, x ← x + v,
// or Nesterov's x ← x + Decay·v − rate·∇f (Sutskever et al., 2013).
type Momentum struct {
	Decay    float64
	Nesterov bool

	negativeRate, effectiveRate float64
	flush                       bool
}

// Traits implements [Rule].
func (r *Momentum) Traits() Traits {
	limit := gradientStabilityLimit * (1 + r.Decay)
	if r.Nesterov {
		limit /= 1 + 2*r.Decay
	}
	return Traits{State: []string{"velocity"}, StabilityLimit: limit, Momentum: r.Decay, Proximal: &device.Op{B: &r.effectiveRate}}
}

// Ops implements [Rule].
func (r *Momentum) Ops(problem.Group) []device.Op {
	const velocity = device.FirstState
	ops := []device.Op{{Kind: device.Axpby, Dst: velocity, Src: device.Grad, A: &r.negativeRate, B: &r.Decay}}
	if r.Nesterov {
		ops = append(ops,
			device.Op{Kind: device.Axpy, Dst: device.X, Src: velocity, A: &r.Decay},
			device.Op{Kind: device.Axpy, Dst: device.X, Src: device.Grad, A: &r.negativeRate})
	} else {
		ops = append(ops, device.Op{Kind: device.Axpy, Dst: device.X, Src: velocity, A: new(1.0)})
	}
	return append(ops, device.Op{Kind: device.FlushTiny, Dst: velocity, When: &r.flush})
}

// BeginStep implements [Rule].
func (r *Momentum) BeginStep(h *Hyperparameters) {
	r.negativeRate, r.effectiveRate, r.flush = -h.Rate, h.Rate/(1-r.Decay), h.flushesTiny()
}
