// Package dataset presents Go slices as training data.
//
// The slices are not copied, and must not change while the data is in use. The
// exception is dense data with a column whose offset or size would cost its type
// digits, such as timestamps in float32: that is copied and centred.
package dataset

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"

	"github.com/descent/descent/internal/block"
	"github.com/descent/descent/internal/kernel"
	"github.com/descent/descent/internal/num"
	"github.com/descent/descent/internal/schema"
	"github.com/descent/descent/internal/store"
)

// Float is the type of the features.
type Float interface{ float32 | float64 }

// Data is a set of rows with a target for each. Any number of fits may share it.
type Data[T Float] struct{ handle[T] } //nolint:unused // reached through store.FromHandle

type handle[T Float] = store.Handle[T] //nolint:unused // keeps the embedded field unexported

// Rows counts the rows.
func (d *Data[T]) Rows() int { return store.FromHandle[T](d).Rows() }

// An Option adds per-row values or names to the data.
type Option func(*options)

type options struct {
	weights, offsets, exposures []float64
	keys                        block.Keys
	names, classes              []string
}

// Weights gives each row a weight of 0 or more. A weight of 2 counts as two copies.
func Weights(weights []float64) Option { return func(o *options) { o.weights = weights } }

// Offsets gives each row a term that is added to the model's output.
func Offsets(offsets []float64) Option { return func(o *options) { o.offsets = offsets } }

// Exposures gives each row a positive exposure, whose logarithm is added to the model's output.
func Exposures(exposures []float64) Option { return func(o *options) { o.exposures = exposures } }

// An ID identifies a cluster or a group of rows.
type ID interface {
	~string | ~int | ~int32 | ~int64 | ~uint32 | ~uint64
}

// Clusters gives each row a cluster. Standard errors then allow for correlation within clusters.
func Clusters[K ID](ids []K) Option {
	return func(o *options) { o.keys[block.ClusterKey] = hashIDs(ids) }
}

// SplitBy gives each row a group. Validation and cross-validation then hold out whole groups.
func SplitBy[K ID](ids []K) Option { return func(o *options) { o.keys[block.GroupKey] = hashIDs(ids) } }

// Times gives each row a time, in any unit. Validation and cross-validation then hold out the latest rows.
func Times(times []float64) Option { return func(o *options) { o.keys[block.TimeKey] = times } }

func hashIDs[K ID](ids []K) []float64 {
	keys := make([]float64, len(ids))
	for i, id := range ids {
		keys[i] = schema.GroupID(fmt.Sprint(id))
	}
	return keys
}

// Names names the columns of dense data. Without it they are x1, x2, and so on.
func Names(names ...string) Option { return func(o *options) { o.names = names } }

// Classes declares each target to be an index into labels.
func Classes(labels ...string) Option { return func(o *options) { o.classes = labels } }

// Dense returns the data whose row i has the features x[i*columns:(i+1)*columns]
// and the target y[i]. A fit fails if a feature is not finite.
func Dense[T Float](x []T, columns int, y []float64, opts ...Option) (*Data[T], error) {
	if columns < 0 || len(x) != len(y)*columns {
		return nil, fmt.Errorf("dataset: %d values do not make %d rows of %d columns", len(x), len(y), columns)
	}
	rows := &block.Block[T]{Rows: len(y), Columns: columns, Dense: x, Y: y}
	s, names, err := applyOptions(rows, opts)
	if err != nil {
		return nil, err
	}
	if names != nil && len(names) != columns {
		return nil, fmt.Errorf("dataset: %d names for %d columns", len(names), columns)
	}
	for j := range columns {
		name := "x" + strconv.Itoa(j+1)
		if names != nil {
			name = names[j]
		}
		s.Inputs = append(s.Inputs, schema.Input{Name: name, Position: j, Kind: schema.Number, Fill: []float64{0}})
	}
	s.Width, s.Target.Position = columns+1, columns
	return store.NewHandle[Data[T]](store.Wrap(s, transformColumns(rows), rows)), nil
}

// transformColumns centres and scales a copy of the features if any needs it.
func transformColumns[T Float](rows *block.Block[T]) store.ColumnTransform {
	const sampleSize = 64
	transform, sample := store.IdentityTransform(rows.Columns), make([][]T, min(sampleSize, rows.Rows))
	for i := range sample {
		sample[i] = rows.Row(i * rows.Rows / len(sample))
	}
	if !needsTransform(sample) {
		return transform
	}
	values := make([]float64, len(sample))
	for j := range rows.Columns {
		for i, row := range sample {
			values[i] = float64(row[j])
		}
		transform.Shift[j], transform.Scale[j] = store.ChooseShiftScale[T](values)
	}
	transformed, row := make([]T, len(rows.Dense)), make([]float64, rows.Columns)
	for r := range rows.Rows {
		kernel.Convert(row, rows.Row(r))
		kernel.CentreRows(transformed[r*len(row):][:len(row)], row, transform.Shift, transform.Scale, 1, len(row))
	}
	rows.Dense = transformed
	return transform
}

// needsTransform reports whether a column's offset or size is worth the cost of a copy.
func needsTransform[T Float](sample [][]T) bool {
	maxOffsetRatio := 256.0 // of the magnitude to the range
	if store.IsFloat32[T]() {
		maxOffsetRatio = 4
	}
	low, high := slices.Clone(sample[0]), slices.Clone(sample[0])
	for _, row := range sample {
		kernel.Min(low, low, row)
		kernel.Max(high, high, row)
	}
	for j := range low {
		magnitude := float64(max(-low[j], high[j]))
		if magnitude > maxOffsetRatio*float64(high[j]-low[j]) || store.ScaleFor(magnitude) != 1 {
			return true
		}
	}
	return false
}

// CSR is a matrix in compressed sparse rows, as SciPy lays it out: row i has the
// entries from RowStart[i] up to RowStart[i+1].
type CSR[T Float] struct {
	Columns  int
	RowStart []int32
	Indices  []int32 // from 0, and none twice in a row
	Values   []T     // nil if every entry is 1
}

// Sparse returns the data whose row i has the features of row i of x and the
// target y[i]. Penalties apply to its raw coefficients.
func Sparse[T Float](x CSR[T], y []float64, opts ...Option) (*Data[T], error) {
	if err := x.validate(len(y)); err != nil {
		return nil, err
	}
	rows := &block.Block[T]{Rows: len(y), RowStart: x.RowStart, Indices: x.Indices, Values: x.Values, Y: y}
	s, _, err := applyOptions(rows, opts)
	if err != nil {
		return nil, err
	}
	s.Indexed, s.Indices = true, make([]int32, x.Columns)
	for j := range s.Indices {
		s.Indices[j] = int32(j)
	}
	return store.NewHandle[Data[T]](store.Wrap(s, store.ColumnTransform{}, rows)), nil
}

// MaxSparseColumns is the maximum number of columns of a CSR.
const MaxSparseColumns = 1 << 26

func (x *CSR[T]) validate(rowCount int) error {
	switch {
	case x.Columns < 0 || x.Columns > MaxSparseColumns:
		return fmt.Errorf("dataset: %d columns; the limit is %d", x.Columns, MaxSparseColumns)
	case len(x.RowStart) != rowCount+1:
		return fmt.Errorf("dataset: RowStart has %d entries, and %d rows need %d", len(x.RowStart), rowCount, rowCount+1)
	case x.RowStart[0] < 0 || !slices.IsSorted(x.RowStart) || int(x.RowStart[rowCount]) > len(x.Indices):
		return errors.New("dataset: RowStart must ascend, within the length of Indices")
	case x.Values != nil && len(x.Values) != len(x.Indices):
		return fmt.Errorf("dataset: %d values for %d indices", len(x.Values), len(x.Indices))
	}
	for _, index := range x.Indices[x.RowStart[0]:x.RowStart[rowCount]] {
		if uint(index) >= uint(x.Columns) {
			return fmt.Errorf("dataset: the index %d is outside the %d columns", index, x.Columns)
		}
	}
	return nil
}

// applyOptions checks the targets and options, gives the rows their weights and offsets, and starts a schema.
func applyOptions[T Float](rows *block.Block[T], opts []Option) (s *schema.Schema, names []string, err error) {
	var o options
	for _, opt := range opts {
		opt(&o)
	}
	if rows.Rows == 0 {
		return nil, nil, errors.New("dataset: no rows")
	}
	rows.Weights, rows.Offsets = o.weights, o.offsets
	s = &schema.Schema{Target: schema.Column{Name: "y"}, Classes: o.classes}
	if o.offsets != nil {
		s.Offset = &schema.Column{Name: "offset"}
	}
	err = cmp.Or(checkFinite("y", rows.Y, rows.Rows), checkFinite("weights", o.weights, rows.Rows), checkFinite("offsets", o.offsets, rows.Rows))
	if err != nil {
		return nil, nil, err
	}
	if err := cmp.Or(o.applyExposures(rows, s), o.applyKeys(rows, s)); err != nil {
		return nil, nil, err
	}
	if o.weights != nil && (slices.Min(o.weights) < 0 || slices.Max(o.weights) == 0) {
		return nil, nil, errors.New("dataset: weights must be 0 or more, and not all 0")
	}
	for i := 0; o.classes != nil && i < len(rows.Y); i++ {
		if v := rows.Y[i]; v != math.Trunc(v) || v < 0 || v >= float64(len(o.classes)) {
			return nil, nil, fmt.Errorf("dataset: y[%d] is %v, which is no index among %d classes", i, v, len(o.classes))
		}
	}
	return s, o.names, nil
}

func (o *options) applyExposures[T Float](rows *block.Block[T], s *schema.Schema) error {
	if err := checkFinite("exposures", o.exposures, rows.Rows); err != nil || o.exposures == nil {
		return err
	}
	s.Exposure, rows.Offsets = &schema.Column{Name: "exposure"}, make([]float64, rows.Rows)
	copy(rows.Offsets, o.offsets)
	for i, exposure := range o.exposures {
		if exposure <= 0 {
			return fmt.Errorf("dataset: exposures[%d] is %v; it must be positive", i, exposure)
		}
		rows.Offsets[i] += math.Log(exposure)
	}
	return nil
}

func (o *options) applyKeys[T Float](rows *block.Block[T], s *schema.Schema) error {
	for key, name := range [...]string{block.ClusterKey: "clusters", block.GroupKey: "groups", block.TimeKey: "times"} {
		if err := checkFinite(name, o.keys[key], rows.Rows); err != nil {
			return err
		}
		if o.keys[key] != nil {
			rows.Keys[key], s.KeyNames[key] = o.keys[key], name
		}
	}
	return nil
}

func checkFinite(name string, values []float64, rowCount int) error {
	if values == nil {
		return nil
	}
	if len(values) != rowCount {
		return fmt.Errorf("dataset: %d %s for %d rows", len(values), name, rowCount)
	}
	if !num.Finite(kernel.MaxAbs(values)) {
		i := slices.IndexFunc(values, func(v float64) bool { return !num.Finite(v) })
		return fmt.Errorf("dataset: %s[%d] is %v", name, i, values[i])
	}
	return nil
}
