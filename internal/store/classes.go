package store

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"unsafe"

	"github.com/descent/descent/internal/block"
	"github.com/descent/descent/internal/schema"
)

// AsClasses returns a view in which the values of a numeric target are classes,
// and rows hold class indices. The summary must be this data's, and list the values.
func (d *Data[T]) AsClasses(summary *Summary) *Data[T] {
	s, encoded := *d.schema, *summary
	labels := summary.Target.Values
	encoded.Target = Target{Max: float64(len(labels) - 1), Weights: summary.Target.Weights}
	for class, label := range labels {
		s.Classes = append(s.Classes, schema.NumberLabel(label))
		encoded.Target.Values = append(encoded.Target.Values, float64(class))
		encoded.Target.Mean += float64(class) * summary.Target.Weights[class] / summary.Weight
	}
	if slices.Equal(labels, encoded.Target.Values) {
		labels = nil
	}
	view := d.withLabels(&s, labels)
	view.summary = &encoded
	return view
}

func (d *Data[T]) withLabels(s *schema.Schema, labels []float64) *Data[T] {
	view := newData(s, d.transform, d.LocalData().parts, d.storage)
	view.labels = labels
	return view.Distribute(d.comm)
}

// encodeClasses sets dst to the index of each target in labels. A target that
// is absent, which only a row of weight 0 can have, gets an arbitrary value.
func encodeClasses(dst, y, labels []float64) {
	if len(labels) == 2 {
		for r, v := range y {
			dst[r] = (v - labels[0]) / (labels[1] - labels[0]) // exact, and free of branches
		}
		return
	}
	for r, v := range y {
		class, _ := slices.BinarySearch(labels[:len(labels)-1], v)
		dst[r] = float64(class)
	}
}

// Conform returns validation data with this data's transform and classes, copying it if the
// transforms differ. If its target is numeric and this one's is not, labels are the classes' values.
func (d *Data[T]) Conform(other *Data[T], labels []float64) (_ *Data[T], err error) {
	if other.dense != d.dense || other.sparse != d.sparse || other.rows == 0 || other.hasOffsets != d.hasOffsets {
		return nil, errors.New("the validation data must have rows, and the columns of the training data")
	}
	isLearned := func(s *schema.Schema) bool { return s.Design != nil || s.HasDocuments() } // equal names may have other knots or weights
	if (isLearned(d.schema) || isLearned(other.schema)) && !slices.EqualFunc(d.schema.Inputs, other.schema.Inputs, haveSameLevels) || d.schema.Design != other.schema.Design {
		return nil, errors.New("validation data with model terms or text must be encoded with the schema of the training data")
	}
	hasClasses := len(other.schema.Classes) > 0
	if hasClasses && !slices.Equal(other.schema.Classes, d.schema.Classes) {
		return nil, errors.New("the validation data must have the classes of the training data")
	}
	if !slices.Equal(other.transform.Shift, d.transform.Shift) || !slices.Equal(other.transform.Scale, d.transform.Scale) {
		if other, err = other.withTransform(d.transform); err != nil {
			return nil, err
		}
	}
	if hasClasses || len(d.schema.Classes) == 0 {
		return other, nil
	}
	if stored := d.LocalData().labels; stored != nil {
		labels = stored
	}
	if err := other.checkLabels(slices.Sorted(slices.Values(labels))); err != nil {
		return nil, err
	}
	return other.withLabels(d.schema, labels), nil
}

// haveSameLevels reports whether two inputs share the storage of their levels, and so are copies of one.
func haveSameLevels(a, b schema.Input) bool {
	return unsafe.SliceData(a.Levels) == unsafe.SliceData(b.Levels)
}

func (d *Data[T]) checkLabels(labels []float64) error {
	var unknown error
	err := d.LocalData().Reader(nil).Each(1, d.rowsIn(loadBytes), func(_, _ int, tile *block.Block[T]) {
		for _, y := range tile.Y {
			if _, known := slices.BinarySearch(labels, y); !known && unknown == nil {
				unknown = fmt.Errorf("the validation data has the label %v, which the training data lacks", y)
			}
		}
	})
	return cmp.Or(err, unknown)
}

// WithSwappedClasses returns a view of data with two classes in which they are in the other order.
func (d *Data[T]) WithSwappedClasses() *Data[T] {
	s, labels := *d.schema, []float64{1, 0}
	s.Classes, s.ClassAliases = []string{s.Classes[1], s.Classes[0]}, maps.Clone(s.ClassAliases)
	for alias, class := range s.ClassAliases {
		s.ClassAliases[alias] = 1 - class
	}
	if stored := d.LocalData().labels; stored != nil {
		labels = []float64{stored[1], stored[0]}
	}
	return d.withLabels(&s, labels)
}
