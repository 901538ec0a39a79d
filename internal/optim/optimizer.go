// Package optim holds the methods, without any access to the loop.
//
// A first-order method is a [Rule]: a few elementwise ops on device buffers, which an [Optimizer]
// runs at a given learning rate. A method that chooses its own step length is a [Stepper] on the host.
package optim

import (
	"github.com/descent/descent/internal/constraint"
	"github.com/descent/descent/internal/device"
	"github.com/descent/descent/internal/problem"
	"github.com/descent/descent/internal/slots"
)

// Float is the element type of a parameter vector.
type Float = device.Float

// A Rule is the update formula of a first-order method. It may also have the
// methods EndStep(), and Slots(*slots.Scalars) for numbers that a checkpoint must hold.
type Rule interface {
	Traits() Traits
	// Ops returns the update of one parameter group. Its scalars point into the rule.
	Ops(problem.Group) []device.Op
	// BeginStep sets those scalars for the next update.
	BeginStep(*Hyperparameters)
}

// Traits describe a [Rule].
type Traits struct {
	// State names the checkpoint slot of each buffer from [device.FirstState] on. One without a name is not saved.
	State []string
	// DefaultRate and DefaultBatchRate are the learning rates without and with batches, or 0 to derive them from the curvature.
	DefaultRate, DefaultBatchRate float64
	// StabilityLimit is the product of learning rate and curvature above which
	// the method diverges, or 0 if its steps are not proportional to the gradient.
	StabilityLimit float64
	Momentum       float64 // of a heavy-ball method
	DecoupledDecay bool    // weight decay shrinks the parameters, and is no part of the objective
	Interleave     bool    // see [problem.InterleaveSegments]
	// Proximal has the step size of the proximal operator in B, Adam and Src: how far a unit
	// of steady gradient moves a parameter. It is nil if the rule takes no constraints.
	Proximal *device.Op
	// Orthogonalization is not nil if the rule updates matrices as such. The optimizer fills in its Matrices.
	Orthogonalization *device.Orthogonalization
}

// Hyperparameters are the inputs of one update.
type Hyperparameters struct {
	Step        int
	Rate        float64
	WeightDecay float64 // decoupled; 0 for a rule without DecoupledDecay
	GradNorm    float64 // needed only for clipping without constraints
	ClipScale   float64 // the factor that clipping applies to the gradient; the optimizer sets it
}

// flushesTiny reports whether to zero the tiny values of a decaying buffer. Doing so now and then is enough.
func (h *Hyperparameters) flushesTiny() bool {
	const interval = 64
	return h.Step%interval == interval-1
}

// Config is the problem that an [Optimizer] works on.
type Config[T Float] struct {
	Vectors     device.Vectors[T]
	Segments    []device.Segment
	Matrices    []device.Matrix
	Constraints *constraint.Set[T]      // may be nil
	Clip        float64                 // the largest gradient norm, or 0
	Decay       *problem.WeightDecay[T] // the part of the gradient that is not clipped; may be nil
}

// An Optimizer clips, updates and projects in one fused kernel, and owns the state of its rule.
type Optimizer[T Float] struct {
	Hyperparameters // of the next step

	config     Config[T]
	rule       Rule
	finisher   interface{ EndStep() }
	stateNames []string
	state      []device.Buffer[T]
	kernel     device.Kernel[T]
	clipped    bool
}

// NewOptimizer allocates the state of a rule, and compiles its update.
func NewOptimizer[T Float](rule Rule, config Config[T]) (*Optimizer[T], error) {
	traits := rule.Traits()
	o := &Optimizer[T]{config: config, rule: rule, stateNames: traits.State}
	o.ClipScale = 1
	o.finisher, _ = rule.(interface{ EndStep() })
	for range traits.State {
		buffer, err := config.Vectors.Allocate()
		if err != nil {
			return nil, err
		}
		o.state = append(o.state, buffer)
	}
	groups := make([][]device.Op, problem.GroupCount)
	for _, segment := range config.Segments {
		if groups[segment.Group] == nil {
			groups[segment.Group] = o.groupOps(problem.Group(segment.Group), traits.Proximal)
		}
	}
	if traits.Orthogonalization != nil {
		traits.Orthogonalization.Matrices = config.Matrices
	}
	var err error
	o.kernel, err = config.Vectors.CompileUpdate(device.Update[T]{
		Segments: config.Segments, Groups: groups, State: o.state,
		Constraints: config.Constraints, Orthogonalization: traits.Orthogonalization,
	})
	return o, err
}

func (o *Optimizer[T]) groupOps(group problem.Group, proximal *device.Op) (ops []device.Op) {
	if o.config.Clip > 0 {
		ops = append(ops, device.Op{Kind: device.Scale, Dst: device.Grad, A: &o.ClipScale, When: &o.clipped})
	}
	ops = append(ops, o.rule.Ops(group)...)
	if o.config.Constraints != nil {
		ops = append(ops, device.Op{Kind: device.Proximal, A: &o.ClipScale, B: proximal.B, Adam: proximal.Adam, Src: proximal.Src})
	}
	return ops
}

// Update moves x by its gradient with the current hyperparameters. It may overwrite grad, and allocates nothing.
func (o *Optimizer[T]) Update(x, grad device.Buffer[T]) error {
	if o.config.Clip > 0 {
		if err := o.clip(x, grad); err != nil {
			return err
		}
	}
	o.rule.BeginStep(&o.Hyperparameters)
	if err := o.kernel.Run(x, grad); err != nil {
		return err
	}
	if o.finisher != nil {
		o.finisher.EndStep()
	}
	return nil
}

// clip sets the scale that the kernel applies to the gradient.
func (o *Optimizer[T]) clip(x, grad device.Buffer[T]) (err error) {
	if o.config.Decay != nil {
		return o.clipWithoutDecay(x, grad)
	}
	norm := o.GradNorm
	if o.config.Constraints != nil {
		norm, err = o.config.Vectors.Norm(grad)
	}
	o.ClipScale = min(1, o.config.Clip/norm)
	o.clipped = o.ClipScale < 1
	return err
}

// clipWithoutDecay clips the gradient apart from its weight decay term, as torch.optim does.
func (o *Optimizer[T]) clipWithoutDecay(x, grad device.Buffer[T]) error {
	if _, err := o.config.Decay.Add(-1, x, grad); err != nil {
		return err
	}
	norm, err := o.config.Vectors.Norm(grad)
	if err != nil {
		return err
	}
	o.config.Vectors.Scale(T(min(1, o.config.Clip/norm)), grad)
	_, err = o.config.Decay.Add(1, x, grad)
	return err
}

// State returns the buffer of an operand of the rule.
func (o *Optimizer[T]) State(operand device.Operand) device.Buffer[T] {
	return o.state[operand-device.FirstState]
}

// Slots visits the state. With all of it zero, the optimizer starts afresh.
func (o *Optimizer[T]) Slots(s *slots.Visitor[T]) {
	for i, name := range o.stateNames {
		if name != "" {
			s.Buffer(name, o.config.Vectors, o.state[i])
		}
	}
	if stateful, ok := o.rule.(interface{ Slots(*slots.Scalars) }); ok {
		stateful.Slots(&s.Scalars)
	}
}
