package descent

import (
	"cmp"

	"github.com/descent/descent/internal/optim"
)

// A firstOrderMethod is an option for a method that moves at a learning rate.
type firstOrderMethod interface{ newRule() optim.Rule }

// GD is gradient descent: x ← x − Rate·∇f(x). With [Batch] it is stochastic or
// mini-batch descent.
//
// Without a Rate it searches along the gradient at each step. Where batches, a
// schedule or clipping rule that out, it takes the rate from the largest Hessian
// eigenvalue at the start.
type GD struct{ Rate float64 }

func (m GD) apply(s *settings) { s.setMethod(m, m.Rate) }
func (GD) newRule() optim.Rule { return &optim.GD{} }

// Momentum is the heavy-ball method: v ← Decay·v − Rate·∇f(x), x ← x + v.
type Momentum struct {
	Rate  float64 // default: from the largest Hessian eigenvalue at the start
	Decay float64 // default 0.9
}

const defaultMomentum = 0.9

func (m Momentum) apply(s *settings) {
	s.requireFraction("the momentum", m.Decay)
	s.setMethod(m, m.Rate)
}

func (m Momentum) newRule() optim.Rule {
	return &optim.Momentum{Decay: orDefault(m.Decay, defaultMomentum)}
}

// Nesterov is [Momentum] that looks ahead: x ← x + Decay·v − Rate·∇f(x), after
// the same update of v (Sutskever et al., 2013).
type Nesterov Momentum

func (m Nesterov) apply(s *settings) {
	Momentum(m).apply(s)
	s.method = m
}

func (m Nesterov) newRule() optim.Rule {
	return &optim.Momentum{Decay: orDefault(m.Decay, defaultMomentum), Nesterov: true}
}

// AdaGrad divides each gradient by the root of the sum of its squares so far
// (Duchi, Hazan and Singer, 2011).
type AdaGrad struct {
	Rate    float64 // default 0.5
	Epsilon float64 // default 1e-10
}

func (m AdaGrad) apply(s *settings) {
	s.requireNonNegative("epsilon", m.Epsilon)
	s.setMethod(m, m.Rate)
}

func (m AdaGrad) newRule() optim.Rule { return optim.NewAdaGrad(orDefault(m.Epsilon, 1e-10)) }

// RMSProp divides each gradient by the root of a moving mean of its square
// (Tieleman and Hinton, 2012).
type RMSProp struct {
	Rate    float64 // default 0.01
	Decay   float64 // default 0.99
	Epsilon float64 // default 1e-8
}

func (m RMSProp) apply(s *settings) {
	s.requireFraction("the decay", m.Decay)
	s.requireNonNegative("epsilon", m.Epsilon)
	s.setMethod(m, m.Rate)
}

func (m RMSProp) newRule() optim.Rule {
	return optim.NewRMSProp(orDefault(m.Decay, 0.99), orDefault(m.Epsilon, 1e-8))
}

// Adam divides a moving mean of the gradient by the root of a moving mean of
// its square (Kingma and Ba, 2015). [Zero] asks for 0 in a field.
type Adam struct {
	Rate    float64 // default 0.001 with batches, otherwise 0.1
	Beta1   float64 // default 0.9
	Beta2   float64 // default 0.999
	Epsilon float64 // default 1e-8
}

func (m Adam) apply(s *settings) {
	s.requireFraction("beta1", m.Beta1)
	s.requireFraction("beta2", m.Beta2)
	s.requireNonNegative("epsilon", m.Epsilon)
	s.setMethod(m, m.Rate)
}

func (m Adam) newRule() optim.Rule { return m.newAdam(false) }

func (m Adam) newAdam(decoupled bool) *optim.Adam {
	return optim.NewAdam(orDefault(m.Beta1, 0.9), orDefault(m.Beta2, 0.999), orDefault(m.Epsilon, 1e-8), decoupled)
}

// AdamW is [Adam] with [WeightDecay] kept out of the gradient (Loshchilov and
// Hutter, 2019). Without that option there is no decay, and the two are the same.
type AdamW Adam

func (m AdamW) apply(s *settings) {
	Adam(m).apply(s)
	s.method = m
}

func (m AdamW) newRule() optim.Rule { return Adam(m).newAdam(true) }

// Prodigy is [AdamW] that finds its own rate, from a growing estimate of the
// distance to the solution (Mishchenko and Defazio, 2024). Its Rate multiplies
// that estimate and defaults to 1. It does best with a decaying schedule.
type Prodigy Adam

func (m Prodigy) apply(s *settings) {
	Adam(m).apply(s)
	s.method = m
}

func (m Prodigy) newRule() optim.Rule { return optim.NewProdigy(Adam(m).newAdam(true)) }

// Muon moves each of the objective's [Matrices] along its Nesterov momentum
// with all singular values set near 1 (Jordan et al., 2024), and the other
// parameters by [AdamW]. A matrix's update is scaled by 0.2·√max(Rows, Cols),
// which gives it the size of AdamW's at the same rate (Liu et al., 2025).
type Muon struct {
	Rate  float64 // default 0.005
	Decay float64 // of the momentum; default 0.95
	AdamW AdamW   // its Rate defaults to Muon's
	// Iterations of Newton-Schulz; default 5. Fewer are cheaper, and raise small singular values less.
	Iterations int
}

func (m Muon) apply(s *settings) {
	m.AdamW.apply(s)
	s.requireFraction("the momentum", m.Decay)
	s.requireCount("the number of iterations", m.Iterations, 0)
	s.setMethod(m, m.Rate)
}

func (m Muon) newRule() optim.Rule {
	return optim.NewMuon(m.Rate, orDefault(m.Decay, 0.95), cmp.Or(m.Iterations, 5), Adam(m.AdamW).newAdam(true), m.AdamW.Rate)
}

// AdaptiveGD is gradient descent whose rate follows the curvature between its
// last two points, with no search and nothing to tune (Malitsky and Mishchenko,
// 2020).
type AdaptiveGD struct{}

func (m AdaptiveGD) apply(s *settings) { s.setMethod(m, 0) }

// FISTA is accelerated proximal gradient descent (Beck and Teboulle, 2009). It
// drops its momentum whenever that points uphill (O'Donoghue and Candès, 2015).
// A step takes two evaluations.
type FISTA struct {
	Rate float64 // default: found by backtracking at each step
}

func (m FISTA) apply(s *settings) { s.setMethod(m, m.Rate) }

// LBFGS is the limited-memory quasi-Newton method (Liu and Nocedal, 1989) with a
// Wolfe search. Under [Bounds] and [L1] it searches along a path that stops each
// parameter at its bound, or at zero. It is the default method.
type LBFGS struct {
	Memory int // steps remembered; default 10
}

func (m LBFGS) apply(s *settings) {
	const maxMemory = 1000
	s.require(m.Memory >= 0 && m.Memory <= maxMemory, "the memory of L-BFGS", float64(m.Memory), "between 1 and 1000")
	s.setMethod(m, 0)
}

// LevenbergMarquardt takes Gauss-Newton steps within a trust region that is
// scaled by the columns of the Jacobian (Moré, 1978). It needs a [LeastSquares]
// objective, for which it is the default method.
type LevenbergMarquardt struct{}

func (m LevenbergMarquardt) apply(s *settings) { s.setMethod(m, 0) }

// Sweep is the method whose step is one call to a [Sweeper]. Schedules,
// validation, averaging and checkpoints work as for any stochastic run. It keeps
// no state outside the parameters.
type Sweep struct {
	Rate float64 // default 0.5
}

const defaultSweepRate = 0.5

func (m Sweep) apply(s *settings) { s.setMethod(m, m.Rate) }

// A Method gives the direction of each step. One that remembers anything
// between steps should also be [Stateful].
type Method[T Float] interface {
	// Direction overwrites dst with the direction in which to move from s.X.
	Direction(dst []T, s *State[T])
}

// Custom runs a [Method] of your own. With a Rate, a step is the scheduled rate
// times the direction. Without one, a Wolfe search from length 1 sizes it.
type Custom[T Float] struct {
	Method Method[T]
	Rate   float64
}

func (m Custom[T]) apply(s *settings) { s.setMethod(m, m.Rate) }

// A Preconditioner approximates the inverse of the Hessian by a symmetric matrix
// without negative eigenvalues. It may also be a [Refresher] or a
// [ProximalPreconditioner].
type Preconditioner[T Float] interface {
	// Precondition overwrites dst with the matrix times v.
	Precondition(dst, v []T)
}

// A Refresher is a [Preconditioner] that changes with the iterate.
type Refresher[T Float] interface {
	// Refresh is called at each iterate before the stopping tests. If it reports
	// a change, [LBFGS] discards its history; doing so at every step with the
	// exact Hessian gives Newton's method.
	Refresh(*State[T]) (changed bool)
}

// A ProximalPreconditioner can minimise its quadratic model together with the
// run's [L1] penalty and [Bounds]. Under those, [LBFGS] then searches along that
// step alone, which is the proximal Newton method.
type ProximalPreconditioner[T Float] interface {
	// ProximalStep overwrites dst with the step from x to the model's minimum.
	// The gradient is that of the objective without the penalty.
	ProximalStep(dst, x, grad []T)
}

// Precondition makes p the initial matrix of [LBFGS], whose first trial is then
// the whole step −p·∇f. Other methods use p only for [DefaultTolerance].
func Precondition[T Float](p Preconditioner[T]) Option {
	return typedOption[T](func(s *typedSettings[T]) { s.preconditioner = p })
}
