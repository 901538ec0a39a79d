package descent

import (
	"context"
	"math"

	"github.com/descent/descent/internal/converge"
)

// A Probe measures an objective around one point as a run would see it: with its
// penalties, and without leaving its bounds. Package dynamics is built on it.
type Probe[T Float] struct {
	// Step is the width of differences, relative to the size of the parameters.
	// A quadratic is measured best with 1.
	Step float64

	state   runState[T]
	hessian *converge.HessianProbe[T]
}

// contextDeadline ends evaluations with a context.
type contextDeadline struct{ ctx context.Context }

func (d contextDeadline) CheckDeadline() error { return d.ctx.Err() }

// NewProbe returns a probe at x. Of the options it uses those that define the problem: [Bounds], [L1],
// [WeightDecay], [Noise] and [LossUnit]. Once ctx has ended, every measurement is NaN.
func NewProbe[T Float](ctx context.Context, objective Objective[T], x []T, opts ...Option) (*Probe[T], error) {
	p := &Probe[T]{}
	s := &p.state
	if err := s.init(ctx, objective, x, append(opts[:len(opts):len(opts)], Threads(1))); err != nil {
		return nil, err
	}
	if s.weightDecay.Rate > 0 {
		if err := s.eval.AddWeightDecay(s.weightDecay.Rate, s.cutSegments(nil)); err != nil {
			return nil, err
		}
	}
	p.Move(s.it.X)
	s.eval.Deadline = contextDeadline{ctx}
	p.Step, p.hessian = math.Cbrt(s.it.RelativeNoise)/3, converge.NewHessianProbe(&s.eval, &s.it, x)
	return p, nil
}

// Move takes the probe to the point nearest x within the bounds, and returns the loss there.
func (p *Probe[T]) Move(x []T) float64 {
	s := &p.state
	copy(s.it.X, x)
	s.eval.Constraints.Project(s.it.X)
	_, _ = s.eval.EvaluateCandidate(&s.it.Point) // an error makes the loss NaN
	s.eval.UpdateGradNorm(&s.it)
	return s.it.Loss * s.lossUnit
}

// State is the probe's point with its loss and gradient, valid until the next Move.
func (p *Probe[T]) State() *State[T] { return p.state.publicState(p.state.lossUnit) }

// Resolution is the fraction of the largest eigenvalue below which [Probe.Multiply] shows only rounding error.
func (p *Probe[T]) Resolution() float64 { return p.state.it.RelativeNoise / p.Step }

// Multiply overwrites dst with the Hessian times v, by a central difference of
// gradients. It leaves out the parameters that a bound or the L1 penalty holds,
// and reports whether the objective was defined.
func (p *Probe[T]) Multiply(dst, v []T) bool { return p.hessian.Multiply(dst, v, p.Step) }

// Signs counts the positive, negative and zero eigenvalues of the Hessian, whatever the units of the
// parameters. A parameter that a bound holds counts as up. All three are 0 if the objective is
// undefined nearby, or has too many parameters (over 48) for its whole Hessian to be measured.
func (p *Probe[T]) Signs() (up, down, flat int) { return p.hessian.Inertia() }

// Eigenvalues returns those of the Hessian that are not zero, in ascending order. Small ones
// stay accurate however unequal the units of the parameters are. The limits are those of [Probe.Signs].
func (p *Probe[T]) Eigenvalues() []float64 { return p.hessian.Eigenvalues() }
