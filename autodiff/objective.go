package autodiff

import (
	"math"

	"github.com/descent/descent/internal/ir"
)

// An Objective computes a scalar loss, which is its Output(0), and the gradient
// with respect to all of the graph's parameters. It is an objective for
// descent.MinimizeObjective.
type Objective[T Float] struct {
	Program[T]
	err error
}

// NewObjective is [NewProgram] for a loss and its gradient.
func NewObjective[T Float](maxRows int, loss Value) (*Objective[T], error) {
	if !loss.shape().IsScalar() {
		loss = loss.Graph().Fail("NewObjective", "the loss has shape %v; take its Sum or Mean", loss.shape())
	}
	p, err := compile[T](maxRows, []Value{loss}, true)
	if err != nil {
		return nil, err
	}
	return &Objective[T]{Program: *p}, nil
}

// Clone is [Program.Clone] for an objective.
func (o *Objective[T]) Clone() *Objective[T] { return &Objective[T]{Program: *o.Program.Clone()} }

// Evaluate returns the loss at params and, unless grad is nil, overwrites grad
// with its gradient. If the buffers or the bound inputs do not fit the graph,
// the loss is NaN and [Objective.Err] says why.
func (o *Objective[T]) Evaluate(params, grad []T) float64 {
	o.err = o.run(params, grad)
	if o.err != nil {
		return math.NaN()
	}
	return float64(o.Output(0)[0])
}

// Value returns the loss alone.
func (o *Objective[T]) Value(params []T) float64 { return o.Evaluate(params, nil) }

// Err returns what kept the last evaluation from running, if anything.
func (o *Objective[T]) Err() error { return o.err }

// SetDropout chooses the masks of [Value.Dropout], which are a function of these
// two numbers. A negative step, as at the start, turns dropout off.
func (o *Objective[T]) SetDropout(seed uint64, step int) {
	o.arguments.Seed, o.arguments.Step = seed, step
}

// SetStep is [Objective.SetDropout] with the seed unchanged. A stochastic run calls it before each step.
func (o *Objective[T]) SetStep(step int) { o.arguments.Step = step }

// Deterministic reports whether the loss has no dropout.
func (o *Objective[T]) Deterministic() bool { return !o.plan.HasOp(ir.Dropout) }
