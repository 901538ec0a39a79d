package optim

import (
	"github.com/descent/descent/internal/device"
	"github.com/descent/descent/internal/problem"
)

// gradientStabilityLimit is the [Traits.StabilityLimit] of a plain gradient step.
const gradientStabilityLimit = 2

// GD is the rule x ← x − rate·∇f.
type GD struct{ rate, negativeRate float64 }

// Traits implements [Rule].
func (r *GD) Traits() Traits {
	return Traits{StabilityLimit: gradientStabilityLimit, Proximal: &device.Op{B: &r.rate}}
}

// Ops implements [Rule].
func (r *GD) Ops(problem.Group) []device.Op {
	return []device.Op{{Kind: device.Axpy, Dst: device.X, Src: device.Grad, A: &r.negativeRate}}
}

// BeginStep implements [Rule].
func (r *GD) BeginStep(h *Hyperparameters) { r.rate, r.negativeRate = h.Rate, -h.Rate }

// DirectionOperand is the buffer that holds the direction of a [Directed] rule.
const DirectionOperand = device.FirstState

// Directed is the rule x ← x + rate·direction, for a direction from outside.
type Directed struct {
	// FillDirection overwrites the buffer of [DirectionOperand], once a step.
	FillDirection func()

	rate, clippedRate float64
}

// Traits implements [Rule].
func (r *Directed) Traits() Traits {
	return Traits{State: []string{""}, StabilityLimit: gradientStabilityLimit, Proximal: &device.Op{B: &r.rate}}
}

// Ops implements [Rule].
func (r *Directed) Ops(problem.Group) []device.Op {
	return []device.Op{{Kind: device.Axpy, Dst: device.X, Src: DirectionOperand, A: &r.clippedRate}}
}

// BeginStep implements [Rule].
func (r *Directed) BeginStep(h *Hyperparameters) {
	r.rate, r.clippedRate = h.Rate, h.Rate*h.ClipScale
	r.FillDirection()
}
