package descent

import (
	"cmp"
	"errors"
	"fmt"
)

// Observe calls f at the start and after every step. It does not change the result.
func Observe[T Float](f func(*State[T])) Option {
	return typedOption[T](func(s *typedSettings[T]) { s.observers = append(s.observers, f) })
}

// A StepHook does work of its own at each step, such as updating parameters that
// lie outside x. If it is also [Stateful], checkpoints hold its state.
type StepHook[T Float] interface {
	// OnStep is called once for each step, after the loss and gradient have passed the
	// divergence and stopping tests and before x is updated. An error ends the run as [Failed].
	OnStep(*State[T]) error
}

// Hook adds a [StepHook] to the run.
func Hook[T Float](hook StepHook[T]) Option {
	state, _ := hook.(Stateful[T])
	return typedOption[T](func(s *typedSettings[T]) { s.hooks, s.extraState = append(s.hooks, hook), append(s.extraState, state) })
}

// SaveState makes checkpoints hold state that lies outside the run, and [Resume] restore it.
func SaveState[T Float](state Stateful[T]) Option {
	return typedOption[T](func(s *typedSettings[T]) { s.extraState = append(s.extraState, state) })
}

// typedSettings is what the options that depend on the element type asked for.
type typedSettings[T Float] struct {
	observers      []func(*State[T])
	rules, guards  []Rule[T]
	hooks          []StepHook[T]
	extraState     []Stateful[T] // of each guard, hook and saved state, in order; nil for one that has none
	reviews        []func(*Ending[T])
	preconditioner Preconditioner[T]
	validation     Validation[T]
	checkpoint     Checkpoint[T]
	resumeFrom     *Snapshot[T]
}

type typedOption[T Float] func(*typedSettings[T])

func (o typedOption[T]) apply(s *settings) { s.typed = append(s.typed, o) }

func typeMismatch[T Float](o Option) error {
	return optionError("an option of type %T does not match parameters of type %T", o, []T{})
}

// callbacks runs the caller's code. Nothing else needs the iterate on the host at every step.
type callbacks[T Float] struct {
	typedSettings[T]
	state         *runState[T]
	tracers       []*tracer[T]
	runsEachStep  bool // there is something for runForStep to do
	observedSteps int
}

func (c *callbacks[T]) init(s *runState[T]) error {
	c.state = s
	for _, option := range s.typed {
		switch o := option.(type) {
		case typedOption[T]:
			o(&c.typedSettings)
		case traceOption:
			t := newTracer[T](o, len(s.start), s.eval.Precision.Bits)
			c.tracers, c.observers = append(c.tracers, t), append(c.observers, t.observe)
		case threshold:
			c.rules = append(c.rules, &thresholdRule[T]{threshold: o, space: &s.eval.Space})
		default:
			return typeMismatch[T](o)
		}
	}
	c.runsEachStep = len(c.observers) > 0 || len(c.guards) > 0 || len(c.rules) > 0 && !s.eval.Stochastic
	return nil
}

// runForStep notifies the observers, and checks the rules unless stop has already ended the run.
func (c *callbacks[T]) runForStep(stop error) error {
	err := cmp.Or(c.notifyObservers(), stop)
	if err == nil {
		err = c.checkRules(c.guards)
	}
	if err == nil && !c.state.eval.Stochastic {
		err = c.checkRules(c.rules)
	}
	return err
}

// currentState returns the state in the units that the caller sees.
func (c *callbacks[T]) currentState() (*State[T], error) {
	return c.state.publicState(c.state.lossUnit), c.state.download()
}

func (c *callbacks[T]) notifyObservers() error {
	if len(c.observers) == 0 {
		return nil
	}
	c.observedSteps = c.state.it.Step + 1
	state, err := c.currentState()
	if err != nil {
		return err
	}
	for _, observe := range c.observers {
		observe(state)
	}
	return nil
}

func (c *callbacks[T]) checkRules(rules []Rule[T]) error {
	for _, rule := range rules {
		state, err := c.currentState()
		if err != nil {
			return err
		}
		if status, reason := rule.Check(state); status != Running {
			return &ruleStop{status, reason}
		}
	}
	return nil
}

func (c *callbacks[T]) runHooks() error {
	state, err := c.currentState()
	if err != nil {
		return err
	}
	for _, hook := range c.hooks {
		if err := hook.OnStep(state); err != nil {
			return fmt.Errorf("step %d: %w", state.Step, err)
		}
	}
	return nil
}

func (c *callbacks[T]) flushTraces() (err error) {
	for _, t := range c.tracers {
		err = errors.Join(err, t.flush())
	}
	return err
}
