package descent

import (
	"cmp"
	"fmt"
	"hash/crc32"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/descent/descent/internal/slots"
)

// A Snapshot is the whole state of a run between two steps.
type Snapshot[T Float] struct {
	Step     int
	Vectors  map[string][]T       // "x" holds the parameters
	Numbers  map[string][]float64 // these may be infinite or NaN
	Settings map[string]string    // what must be the same for the run to continue
	Notes    []string
}

// Checkpoint hands Save a snapshot of its own at intervals, and when the run is
// interrupted or out of steps or time. An error from Save ends the run.
type Checkpoint[T Float] struct {
	Save     func(*Snapshot[T]) error
	Steps    int           // steps between snapshots, or 0
	Interval time.Duration // time between snapshots, or 0
}

func (c Checkpoint[T]) apply(s *settings) {
	s.requireCount("the checkpoint interval", c.Steps, 0)
	typedOption[T](func(s *typedSettings[T]) { s.checkpoint = c }).apply(s)
}

// Resume continues from a snapshot, with the bitwise result of an uninterrupted
// run. The objective and options must be the same, apart from budgets, observers and
// threads. A nil snapshot starts from the beginning.
func Resume[T Float](snapshot *Snapshot[T]) Option {
	return typedOption[T](func(s *typedSettings[T]) { s.resumeFrom = snapshot })
}

// Stateful is a method or rule whose state survives a [Checkpoint].
type Stateful[T Float] interface {
	// Slots names every variable of the state.
	Slots(*Slots[T])
}

// Slots visits named variables, to save them, load them or set them to zero.
type Slots[T Float] struct{ visitor slots.Visitor[T] }

// Vector names a vector. One that is nil may later get the length of the parameters.
func (s *Slots[T]) Vector(name string, v *[]T) { s.visitor.Vector(name, v) }

// Floats names a list of numbers of fixed length.
func (s *Slots[T]) Floats(name string, v []float64) { s.visitor.Floats(name, v) }

// Float names a number.
func (s *Slots[T]) Float(name string, v *float64) { s.visitor.Float(name, v) }

// Int names a count, which must not be negative.
func (s *Slots[T]) Int(name string, v *int) { s.visitor.Int(name, v) }

// withPrefix returns the visitor, whose following names belong to the given part of the run.
func (s *Slots[T]) withPrefix(part string) *Slots[T] {
	s.visitor.Prefix = part + "."
	return s
}

// visitSlots saves or loads the whole state, with the given count of evaluations.
func (r *run[T]) visitSlots(action slots.Action, snapshot *Snapshot[T], evaluations *int) *slots.Visitor[T] {
	s := &Slots[T]{slots.Visitor[T]{Scalars: slots.Scalars{Action: action, Numbers: snapshot.Numbers}, Vectors: snapshot.Vectors, Len: len(r.start)}}
	s.visitor.Require("step", snapshot.Step >= 0)
	s.Int("evaluations", evaluations)
	s.visitor.Buffer("x", r.eval.Vectors, r.x)
	r.eval.Slots(&s.visitor)
	s.Float("rate", &r.it.Rate)
	s.Float("gain", &r.it.Gain)
	s.Float("rate_cut", &r.active.rateCut)
	r.monitor.history.Slots(&s.withPrefix("watch").visitor.Scalars)
	r.active.Slots(s.withPrefix("method"))
	if r.active.hasLearningRate() {
		s.Float("base_rate", &r.active.baseRate)
	}
	r.terminator.tester.Slots(&s.withPrefix("test").visitor)
	if r.differences != nil {
		r.differences.Slots(&s.withPrefix("differences").visitor)
	}
	if r.sampler != nil {
		r.sampler.Slots(s.withPrefix("epoch"))
	}
	if r.validator != nil {
		r.validator.Slots(s.withPrefix("validation"))
	}
	if r.average != nil {
		r.average.Slots(s.withPrefix("average"))
	}
	states := make([]Stateful[T], len(r.callbacks.rules))
	for i, rule := range r.callbacks.rules {
		states[i], _ = rule.(Stateful[T])
	}
	for i, state := range append(states, r.callbacks.extraState...) {
		if state != nil {
			state.Slots(s.withPrefix("rule" + strconv.Itoa(i)))
		}
	}
	return &s.visitor
}

func (r *run[T]) saveIfDue(limit Status) error {
	c := r.callbacks.checkpoint
	endsEarly := limit != Running && limit != Completed
	if !endsEarly && !r.checkpointTimer.fired.Load() && (c.Steps == 0 || r.it.Step%c.Steps != 0) {
		return nil
	}
	snapshot := &Snapshot[T]{
		Step: r.it.Step, Vectors: map[string][]T{}, Numbers: map[string][]float64{},
		Settings: r.describeSettings(r.horizon), Notes: slices.Clone(r.notes),
	}
	evaluations := r.eval.Count
	if r.gradientValid && r.sampler == nil {
		evaluations-- // a resumed run evaluates this point again
	}
	err := r.visitSlots(slots.Save, snapshot, &evaluations).Err
	if err == nil {
		err = c.Save(snapshot)
	}
	if err != nil {
		return fmt.Errorf("saving a checkpoint: %w", err)
	}
	if wasDue := r.checkpointTimer.fired.Swap(false); wasDue {
		r.checkpointTimer.timer.Reset(c.Interval)
	}
	return nil
}

func (r *run[T]) restore(snapshot *Snapshot[T]) error {
	if snapshot == nil {
		return nil
	}
	var differences []string
	current := r.describeSettings(r.savedHorizon(snapshot))
	delete(current, horizonSourceKey)
	for _, key := range slices.Sorted(maps.Keys(current)) {
		if saved := snapshot.Settings[key]; saved != current[key] {
			differences = append(differences, fmt.Sprintf("%s was %s and is now %s", key, saved, current[key]))
		}
	}
	if differences != nil {
		return optionError("the checkpoint is of another run: %s", strings.Join(differences, "; "))
	}
	visitor := r.visitSlots(slots.Load, snapshot, &r.eval.Count)
	if visitor.Invalid != "" {
		return optionError("the checkpoint has no valid %q", visitor.Invalid)
	}
	r.it.Step, r.notes = snapshot.Step, slices.Clone(snapshot.Notes)
	return visitor.Err
}

// The setting that says where the length of the schedule came from, and its values.
const horizonSourceKey, horizonFromPlan, horizonFromBudget = "length", "plan", "budget"

func (s *settings) horizonSource() string {
	if s.steps > 0 || s.epochs > 0 {
		return horizonFromPlan
	}
	return horizonFromBudget
}

// savedHorizon returns the length at which to compare the schedule with a snapshot's.
// That is the snapshot's own if it came from a budget, which a resumed run may change.
func (r *run[T]) savedHorizon(snapshot *Snapshot[T]) int {
	var name string
	var horizon int
	_, err := fmt.Sscanf(snapshot.Settings["schedule"], "%s over %d steps", &name, &horizon)
	if err != nil || horizon < 0 || cmp.Or(snapshot.Settings[horizonSourceKey], r.horizonSource()) == horizonFromPlan {
		return r.horizon
	}
	return horizon
}

// describeSettings lists the settings that determine the iterates. Its keys and formats are stored in checkpoint files.
func (r *run[T]) describeSettings(horizon int) map[string]string {
	method := methodName(r.method)
	if _, custom := r.method.(Custom[T]); !custom {
		method += shortenNumbers(fmt.Sprintf("%+v", r.method))
	}
	schedule := "none"
	if r.schedule != nil {
		// A schedule may be a function, which only its values can identify.
		factorAt := func(percent int) float64 { return r.schedule.Factor(horizon/100*percent, horizon) }
		schedule = fmt.Sprintf("%T over %d steps (%.4g, %.4g, %.4g, %.4g)", r.schedule, horizon, factorAt(0), factorAt(3), factorAt(50), factorAt(90))
	}
	digest := crc32.NewIEEE()
	fmt.Fprintf(digest, "%v %.4g %v", r.bounds, r.l1.Weights, r.weightDecay.Exempt)
	return map[string]string{
		"parameters":        fmt.Sprintf("%d of %T", len(r.start), T(0)),
		horizonSourceKey:    r.horizonSource(),
		"method":            method,
		"schedule":          strings.TrimPrefix(schedule, "descent."),
		"batch":             fmt.Sprintf("%d × %d, in epochs of %d steps", r.batch, r.accumulate, r.sampler.stepsPerEpoch()),
		"seed":              fmt.Sprint(r.seed),
		"clipping":          fmt.Sprint(r.clip),
		"weight decay":      fmt.Sprint(r.weightDecay.Rate),
		"L1":                fmt.Sprint(r.l1.Strength),
		"averaging":         fmt.Sprintf("tail %v, moving %v", r.tailFraction, r.averageDecay),
		"bounds or weights": fmt.Sprintf("%08x", digest.Sum32()),
	}
}

// shortenNumbers drops the last digits of settings. One that was measured from
// data has others there when the same rows are summed in another order.
func shortenNumbers(text string) string {
	const maxLen, digits = 12, 4
	for _, word := range strings.FieldsFunc(text, func(r rune) bool { return strings.ContainsRune(" :{}", r) }) {
		if v, err := strconv.ParseFloat(word, 64); err == nil && len(word) > maxLen {
			text = strings.Replace(text, word, strconv.FormatFloat(v, 'g', digits, 64), 1)
		}
	}
	return text
}
