package train

import (
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/descent/descent/dataset"
	"github.com/descent/descent/internal/advice"
	"github.com/descent/descent/internal/fitted"
	"github.com/descent/descent/internal/loss"
	"github.com/descent/descent/internal/metric"
	"github.com/descent/descent/internal/pool"
	"github.com/descent/descent/internal/store"
	"github.com/descent/descent/internal/trainer"
)

// A task is data prepared for any kind of model: the loss is settled, classes
// are numbered, and validation rows are held out.
type task[T dataset.Float] struct {
	workers       *pool.Pool
	all           *store.Data[T] // before any rows were held out
	data, heldOut *store.Data[T] // heldOut may be nil
	summary       *store.Summary // of data
	loss          loss.Function
	threshold     float64 // of the scores
	notes         trainer.Notes
}

var errNilData = errors.New("train: the data is nil")

func newTask[T dataset.Float](workers *pool.Pool, data *dataset.Data[T], function loss.Function, validation Validation[T], seed uint64) (*task[T], error) {
	if data == nil {
		return nil, errNilData
	}
	t := &task[T]{workers: workers, data: store.FromHandle[T](data), loss: function, threshold: validation.Threshold}
	if !validation.inFold { // whose training rows may be one group or one time, and are then split at random
		if err := checkSplittable(t.data); err != nil {
			return nil, err
		}
	}
	summary, err := t.data.Reader(workers).Summary()
	if err != nil {
		return nil, err
	}
	t.summary = summary
	if t.loss.Kind == "" {
		t.loss.Kind = t.inferLoss()
	}
	if t.loss.Kind, err = adaptLoss(t.loss.Kind, t.data.Schema(), t.summary, &t.notes); err != nil {
		return nil, err
	}
	labels := t.summary.Target.Values
	if err := t.checkTarget(); err != nil {
		return nil, err
	}
	if err := metric.CheckThreshold(t.threshold, len(t.data.Schema().Classes)); err != nil {
		return nil, err
	}
	t.all = t.data
	return t, t.holdOut(validation, labels, seed)
}

func (t *task[T]) inferLoss() loss.Kind {
	const maxCodes, maxIndexedLabels, minRepeats = 12, 1000, 4
	s, values := t.data.Schema(), t.summary.Target.Values
	classes := len(s.Classes)
	integral := len(values) > 0 && !slices.ContainsFunc(values, func(v float64) bool { return v != math.Trunc(v) })
	repeated := minRepeats*len(values) <= t.data.Rows()
	switch {
	case classes > 0:
	case integral && len(values) <= 2 && values[0] >= -1 && values[len(values)-1] <= 1 && !slices.Equal(values, []float64{-1, 0}):
		classes = 2
	case integral && s.Indexed && (len(values) <= maxCodes || repeated && len(values) <= maxIndexedLabels && values[len(values)-1]-values[0] < float64(len(values))):
		classes = max(2, len(values))
	case integral && len(values) > 1 && len(values) <= maxCodes && repeated:
		t.notes.Addf("fitted %q as a number; if its %d values are class codes, use %v", s.Target.Name, len(values), advice.Loss.To(loss.Softmax))
	}
	switch classes {
	case 0:
		return loss.Squared
	case 1, 2:
		return loss.Logistic
	default:
		return loss.Softmax
	}
}

// checkTarget makes sure that the target suits the loss, and numbers its classes.
func (t *task[T]) checkTarget() error {
	const minIdentifierValues, minIdentifierFraction = 20, 0.9 // of a column that identifies rows
	s, target, kind := t.data.Schema(), t.summary.Target, t.loss.Kind
	switch {
	case !kind.Classifies() && len(s.Classes) > 0:
		return fmt.Errorf("the %s loss needs a numeric target, and %q holds labels such as %q", kind, s.Target.Name, s.Classes[0])
	case !kind.Classifies():
		return kind.Family().CheckTarget(s.Target.Name, target.Min, target.Max)
	case target.Values == nil || kind.Family().Domain == loss.TwoClasses && max(len(target.Values), len(s.Classes)) > 2:
		return fmt.Errorf("the target %q has too many different values for the %s loss; use softmax for up to %d classes, or squared for a quantity", s.Target.Name, kind, store.MaxClasses)
	case len(target.Values) >= minIdentifierValues && float64(len(target.Values)) > minIdentifierFraction*float64(t.data.Rows()):
		return fmt.Errorf("the target %q differs in nearly every row, so it holds no classes to learn; is it the right column?", s.Target.Name)
	}
	if len(s.Classes) == 0 {
		t.data = t.data.AsClasses(t.summary)
		t.summary, _ = t.data.Reader(t.workers).Summary() // AsClasses has set it
	}
	target = t.summary.Target
	if len(target.Values) < 2 {
		return fmt.Errorf("the target %q has one class only (%s); a classifier needs rows of at least two", s.Target.Name, t.data.Schema().Classes[int(target.Min)])
	}
	return nil
}

func (t *task[T]) description(function loss.Function) fitted.Description {
	return fitted.Description{Schema: t.data.SchemaWithMeanFill(t.summary), Loss: function}
}
