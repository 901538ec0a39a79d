package dataset

import (
	"github.com/descent/descent/internal/advice"
	"github.com/descent/descent/internal/store"
)

const positiveSetting advice.Setting = "Positive"

// WithPositive returns a view of data with two classes, or two target values, in which the given one is the
// second class. A classifier's output is its logit, and precision and recall refer to it.
func (d *Data[T]) WithPositive(label string) (*Data[T], error) {
	data := store.FromHandle[T](d)
	if len(data.Schema().Classes) == 0 {
		summary, err := data.Reader(nil).Summary()
		if err != nil {
			return nil, err
		}
		if len(summary.Target.Values) == 2 {
			data = data.AsClasses(summary)
		}
	}
	class, err := data.Schema().FindPositiveClass(label)
	if err != nil {
		return nil, advice.Invalid(positiveSetting, "%v: %w", positiveSetting, err)
	}
	if class == 0 {
		data = data.WithSwappedClasses()
	}
	return store.NewHandle[Data[T]](data), nil
}
