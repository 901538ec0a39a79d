package train

import (
	"fmt"
	"strconv"

	"github.com/descent/descent/dataset"
	"github.com/descent/descent/internal/advice"
	"github.com/descent/descent/internal/block"
	"github.com/descent/descent/internal/store"
)

// The settings that give rows the keys of their splits.
const (
	splitBySetting advice.Setting = "SplitBy"
	timeSetting    advice.Setting = "Time"
)

// describeKey names the column of a key.
func describeKey[T dataset.Float](data *store.Data[T], key block.Key) string {
	if name := data.Schema().KeyNames[key]; name != "" {
		return strconv.Quote(name)
	}
	return "the data"
}

// describeSplit says which rule the data's splits follow.
func describeSplit[T dataset.Float](data *store.Data[T]) string {
	switch {
	case data.HasKey(block.TimeKey):
		return "forward in time by " + describeKey(data, block.TimeKey)
	case data.HasKey(block.GroupKey):
		return "in whole groups of " + describeKey(data, block.GroupKey)
	case len(data.Schema().Classes) > 0:
		return "stratified by class"
	}
	return "at random"
}

// holdOut sets t.heldOut. If the target is numeric, labels are the values of its classes.
func (t *task[T]) holdOut(v Validation[T], labels []float64, seed uint64) (err error) {
	switch {
	case !(v.Fraction >= 0 && v.Fraction < 1):
		return advice.Invalid(advice.Validation, "the validation fraction is %v, and must be at least 0 and under 1", v.Fraction)
	case v.Patience < 0:
		return advice.Invalid(advice.Patience, "the patience is %d, and must not be negative", v.Patience)
	case v.Fraction > 0 && v.Data != nil:
		return advice.Invalid(advice.Validation, "validation takes a fraction or data of its own, not both")
	case v.Data != nil:
		t.heldOut, err = t.data.Conform(store.FromHandle[T](v.Data), labels)
		return err
	case v.Fraction == 0:
		return nil
	}
	return t.holdOutFraction(v.Fraction, seed)
}

func (t *task[T]) holdOutFraction(fraction float64, seed uint64) error {
	const minRows = 5
	kept, heldOut := t.data.Split(0, fraction, seed)
	if min(kept.Rows(), heldOut.Rows()) < minRows {
		t.notes.Addf("held out no rows for validation, since %d are too few to split", t.data.Rows())
		return nil
	}
	summary, err := kept.Reader(t.workers).Summary()
	if err != nil {
		return err
	}
	if t.loss.Kind.Classifies() && len(summary.Target.Values) < len(t.summary.Target.Values) {
		t.notes.Addf("held out no rows for validation, since that would leave a class without any to learn from")
		return nil
	}
	if t.data.HasKey(block.TimeKey) || t.data.HasKey(block.GroupKey) {
		t.notes.Addf("held out %d of %d rows, %s", heldOut.Rows(), t.data.Rows(), describeSplit(t.data))
	}
	t.data, t.heldOut, t.summary = kept, heldOut, summary
	return nil
}

// checkSplittable reports keys that conflict, or a key that has one value only and so cannot separate any rows.
func checkSplittable[T dataset.Float](data *store.Data[T]) error {
	if data.HasKey(block.TimeKey) && data.HasKey(block.GroupKey) {
		return advice.Invalid(splitBySetting, "%v and %v each decide which rows are held out; give one of them", splitBySetting, timeSetting)
	}
	maxFolds, err := data.MaxFolds()
	switch {
	case err != nil:
		return err
	case data.HasKey(block.TimeKey) && maxFolds < 1:
		return fmt.Errorf("%s has one time only, so no rows are later than others", describeKey(data, block.TimeKey))
	case data.HasKey(block.GroupKey) && maxFolds < 2:
		return fmt.Errorf("%s has one group only, so no group can be held out", describeKey(data, block.GroupKey))
	}
	return nil
}
