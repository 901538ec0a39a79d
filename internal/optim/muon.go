package optim

import (
	"cmp"

	"github.com/descent/descent/internal/device"
	"github.com/descent/descent/internal/problem"
	"github.com/descent/descent/internal/slots"
)

const (
	defaultMuonRate = 0.005
	// adamUpdateRMS is the typical size of an element of AdamW's update, which Muon's is scaled to (Liu et al., 2025).
	adamUpdateRMS = 0.2
)

// Muon moves matrices along their orthogonalized Nesterov momentum (Jordan et al., 2024), and other parameters by AdamW.
type Muon struct {
	adam       *Adam // its first moment holds the momentum of the matrices
	adamFactor float64
	decay      float64
	iterations int

	scale, shrink  float64
	shrinks, flush bool
}

// NewMuon returns the rule. adamRate is AdamW's learning rate when Muon's is rate; either may be 0 for its default.
func NewMuon(rate, decay float64, iterations int, adam *Adam, adamRate float64) *Muon {
	return &Muon{adam: adam, adamFactor: cmp.Or(adamRate/cmp.Or(rate, defaultMuonRate), 1), decay: decay, iterations: iterations}
}

// Traits implements [Rule].
func (r *Muon) Traits() Traits {
	traits := r.adam.Traits()
	traits.DefaultRate, traits.DefaultBatchRate, traits.Proximal = defaultMuonRate, defaultMuonRate, nil
	traits.Orthogonalization = &device.Orthogonalization{Iterations: r.iterations, Scale: &r.scale}
	return traits
}

// Ops implements [Rule]. They leave a matrix's look-ahead momentum in its gradient.
func (r *Muon) Ops(group problem.Group) []device.Op {
	if group&problem.InMatrix == 0 {
		return r.adam.Ops(group)
	}
	ops := []device.Op{
		{Kind: device.Axpby, Dst: firstMoment, Src: device.Grad, A: new(1.0), B: &r.decay},
		{Kind: device.Axpy, Dst: device.Grad, Src: firstMoment, A: &r.decay},
		{Kind: device.FlushTiny, Dst: firstMoment, When: &r.flush},
	}
	if group&problem.Decayed != 0 {
		ops = append(ops, device.Op{Kind: device.Scale, Dst: device.X, A: &r.shrink, When: &r.shrinks})
	}
	return ops
}

// BeginStep implements [Rule].
func (r *Muon) BeginStep(h *Hyperparameters) {
	r.adam.advance(h.Rate*r.adamFactor, h.WeightDecay)
	r.scale, r.shrink = -h.Rate*adamUpdateRMS, 1-h.Rate*h.WeightDecay
	r.shrinks, r.flush = r.shrink != 1, h.flushesTiny()
}

// Slots visits the state of AdamW.
func (r *Muon) Slots(s *slots.Scalars) { r.adam.Slots(s) }
