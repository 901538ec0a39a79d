package store

import (
	"fmt"
	"maps"
	"math"
	"slices"

	"github.com/descent/descent/internal/block"
	"github.com/descent/descent/internal/cluster"
	"github.com/descent/descent/internal/kernel"
	"github.com/descent/descent/internal/num"
	"github.com/descent/descent/internal/schema"
)

// MaxClasses is the maximum number of classes of a target.
const MaxClasses = 10_000

const (
	maxFractionalClasses  = 64    // if a label is not a whole number
	relativeVarianceFloor = 1e-14 // of the mean square; a variance below it is rounding error
)

// Summary holds weighted statistics of the stored values.
type Summary struct {
	Weight          float64   // of all rows
	Mean, Variance  []float64 // dense features, then sparse ones
	SparseFrequency []float64 // the fraction of the weight in the rows that have each sparse feature
	Target          Target
}

// Target summarises the target over the rows that have weight.
type Target struct {
	Min, Max, Mean float64
	// If the target holds few values, these are they, ascending, and the weight of each.
	Values, Weights []float64
}

// Summary sweeps the data on first use. It fails on a feature that is not finite.
func (r *Reader[T]) Summary() (*Summary, error) {
	d := r.data
	d.summaryMutex.Lock()
	defer d.summaryMutex.Unlock()
	if d.summary != nil {
		return d.summary, nil
	}
	features := d.dense + d.sparse
	accumulators := make([]accumulator[T], d.LocalData().GroupCount(features))
	err := d.LocalData().Reader(r.workers).Each(len(accumulators), kernel.TileRows[T](d.dense, 1), func(_, group int, tile *block.Block[T]) {
		accumulators[group].add(tile, d.sparse)
	})
	if err != nil {
		return nil, err
	}
	total := &accumulators[0]
	if total.sum == nil { // this rank has no rows
		total.allocate(d.dense, d.sparse)
	}
	total.flush()
	for i := 1; i < len(accumulators); i++ {
		accumulators[i].flush()
		total.merge(&accumulators[i])
	}
	total.weight, total.target = d.comm.SumScalar(total.weight), total.target.allReduce(d.comm)
	s := &Summary{
		Weight: total.weight, Mean: make([]float64, features), Variance: make([]float64, features), SparseFrequency: make([]float64, d.sparse),
		Target: total.target.result(total.weight),
	}
	copy(s.Mean, total.sum)
	copy(s.Variance, total.squares)
	r.workers.ParallelFor(d.sparse, func(from, to int) {
		for j := from; j < to; j++ {
			var sum, squares, weight float64
			for i := range accumulators {
				sums := &accumulators[i].sparse[j]
				sum, squares, weight = sum+float64(sums.Sum), squares+float64(sums.Squares), weight+float64(sums.Weight)/s.Weight
			}
			s.Mean[d.dense+j], s.Variance[d.dense+j], s.SparseFrequency[j] = sum, squares, weight
		}
	})
	d.comm.Sum(s.Mean, s.Variance, s.SparseFrequency)
	if j := slices.IndexFunc(s.Variance, func(squares float64) bool { return !num.Finite(squares) }); j >= 0 {
		return nil, fmt.Errorf("feature %q holds a value that is NaN, infinite or too large beside the others to square", d.schema.FeatureNames()[j])
	}
	r.workers.ParallelFor(features, func(from, to int) {
		for j := from; j < to; j++ {
			s.Mean[j] /= s.Weight
			square := s.Variance[j] / s.Weight
			s.Variance[j] = square - s.Mean[j]*s.Mean[j]
			if s.Variance[j] <= relativeVarianceFloor*square {
				s.Variance[j] = 0
			}
		}
	})
	if err := d.comm.Err(); err != nil {
		return nil, err
	}
	d.summary = s
	return s, nil
}

// An accumulator sums over one group of rows.
type accumulator[T kernel.Float] struct {
	weight       float64
	sum, squares []float64
	sparse       []block.Moments[T]
	target       targetAccumulator

	pending     []T // sums and squares that have not been flushed
	pendingRows int
	ones        []float64
}

func (t *accumulator[T]) allocate(dense, sparse int) {
	t.sum, t.squares = make([]float64, dense), make([]float64, dense)
	t.sparse = block.Zeros[block.Moments[T]](sparse)
	t.pending = make([]T, 2*dense, 2*dense+16)
	t.target = targetAccumulator{min: math.Inf(1), max: math.Inf(-1), otherValues: map[float64]float64{}}
}

func (t *accumulator[T]) add(tile *block.Block[T], sparse int) {
	if t.sum == nil {
		t.allocate(tile.Columns, sparse)
	}
	t.weight += tile.TotalWeight()
	weights := tile.Weights
	if len(weights) == 0 {
		for len(t.ones) < tile.Rows {
			t.ones = append(t.ones, 1)
		}
		weights = t.ones[:tile.Rows]
		t.addDense(tile)
	} else {
		t.addWeightedDense(tile)
	}
	if sparse > 0 {
		tile.AddSparseMoments(t.sparse, weights)
	}
	t.target.add(tile.Y, weights)
}

func (t *accumulator[T]) addDense(tile *block.Block[T]) {
	const flushRows = 256 // few enough for float32 to keep its digits
	kernel.Moments(t.pending[:tile.Columns], t.pending[tile.Columns:], tile.Dense, tile.Rows, tile.Columns)
	t.pendingRows += tile.Rows
	if t.pendingRows >= flushRows {
		t.flush()
	}
}

func (t *accumulator[T]) flush() {
	for j := range t.sum {
		t.sum[j] += float64(t.pending[j])
		t.squares[j] += float64(t.pending[len(t.sum)+j])
	}
	clear(t.pending)
	t.pendingRows = 0
}

func (t *accumulator[T]) addWeightedDense(tile *block.Block[T]) {
	sum, squares := t.sum[:tile.Columns], t.squares[:tile.Columns]
	for r, weight := range tile.Weights {
		for j, v := range tile.Row(r)[:len(sum)] {
			weighted := weight * float64(v)
			sum[j] += weighted
			squares[j] += weighted * float64(v)
		}
	}
}

func (t *accumulator[T]) merge(other *accumulator[T]) {
	t.weight += other.weight
	kernel.Add(t.sum, t.sum, other.sum)
	kernel.Add(t.squares, t.squares, other.squares)
	t.target.merge(&other.target)
}

// targetAccumulator sums the weight of each target value, until there are too many values to be classes.
type targetAccumulator struct {
	min, max, sum float64
	smallIntegers [32]float64         // the weights of the integers from -1 up
	otherValues   map[float64]float64 // nil once there are too many
}

func (t *targetAccumulator) add(y, weights []float64) {
	if len(y) == 0 {
		return
	}
	t.sum += kernel.Dot(y, weights)
	low, high := t.min, t.max
	for r, v := range y {
		if (v < low || v > high) && weights[r] != 0 {
			low, high = min(low, v), max(high, v)
		}
	}
	t.min, t.max = low, high
	for r := 0; r < len(y) && t.otherValues != nil; r++ {
		v, weight := y[r], weights[r]
		if i := int(v) + 1; uint(i) < uint(len(t.smallIntegers)) && float64(i-1) == v {
			t.smallIntegers[i] += weight
		} else if weight != 0 {
			t.otherValues[v] += weight
			if len(t.otherValues) > MaxClasses || len(t.otherValues) > maxFractionalClasses && v != math.Trunc(v) {
				t.otherValues = nil
			}
		}
	}
}

func (t *targetAccumulator) merge(other *targetAccumulator) {
	t.min, t.max, t.sum = min(t.min, other.min), max(t.max, other.max), t.sum+other.sum
	if t.otherValues == nil || other.otherValues == nil {
		t.otherValues = nil
		return
	}
	kernel.Add(t.smallIntegers[:], t.smallIntegers[:], other.smallIntegers[:])
	for v, weight := range other.otherValues {
		t.otherValues[v] += weight
	}
}

// allReduce returns the sums over all ranks.
func (t *targetAccumulator) allReduce(comm *cluster.Communicator) (all targetAccumulator) {
	type message struct {
		Min, Max, Sum float64
		Small         [len(t.smallIntegers)]float64
		Others        map[float64]float64
		Enumerable    bool
	}
	all = targetAccumulator{min: math.Inf(1), max: math.Inf(-1), otherValues: map[float64]float64{}}
	for _, v := range cluster.Gather(comm, message{t.min, t.max, t.sum, t.smallIntegers, t.otherValues, t.otherValues != nil}) {
		if v.Enumerable && v.Others == nil {
			v.Others = map[float64]float64{}
		}
		all.merge(&targetAccumulator{v.Min, v.Max, v.Sum, v.Small, v.Others})
	}
	return all
}

func (t *targetAccumulator) result(weight float64) Target {
	target := Target{Min: t.min, Max: t.max, Mean: t.sum / weight}
	if t.otherValues == nil {
		return target
	}
	for i, weight := range t.smallIntegers {
		if weight > 0 {
			t.otherValues[float64(i-1)] = weight
		}
	}
	if len(t.otherValues) <= MaxClasses {
		target.Values = slices.Sorted(maps.Keys(t.otherValues))
	}
	for _, v := range target.Values {
		target.Weights = append(target.Weights, t.otherValues[v])
	}
	return target
}

// SchemaWithMeanFill returns the data's schema with each feature's mean as its fill.
func (d *Data[T]) SchemaWithMeanFill(summary *Summary) *schema.Schema {
	if d.schema.Design != nil { // its inputs are not its features, and have their fills
		return d.schema
	}
	s := *d.schema
	s.Inputs = slices.Clone(s.Inputs)
	j := 0
	for i := range s.Inputs {
		in := &s.Inputs[i]
		if !in.Indicator { // which keeps the value that was imputed in training
			in.Fill = make([]float64, in.DenseCount())
			for part := range in.Fill {
				in.Fill[part] = d.transform.Raw(j+part, summary.Mean[j+part])
			}
		}
		j += in.DenseCount()
	}
	return &s
}

// Extremes returns the range of each stored dense feature over the rows that have weight.
func (r *Reader[T]) Extremes() (low, high []T, err error) {
	d := r.data.LocalData()
	type bounds struct{ Low, High []T }
	perWorker := make([]bounds, r.workers.Size())
	for i := range perWorker {
		perWorker[i] = bounds{slices.Repeat([]T{T(math.Inf(1))}, d.dense), slices.Repeat([]T{T(math.Inf(-1))}, d.dense)}
	}
	widen := func(b bounds, low, high []T) {
		kernel.Min(b.Low, b.Low, low)
		kernel.Max(b.High, b.High, high)
	}
	err = d.Reader(r.workers).Each(d.GroupCount(0), kernel.TileRows[T](d.dense, 1), func(worker, _ int, tile *block.Block[T]) {
		for row := range tile.Rows {
			if tile.Weight(row) > 0 {
				widen(perWorker[worker], tile.Row(row), tile.Row(row))
			}
		}
	})
	total := perWorker[0]
	for _, other := range perWorker[1:] {
		widen(total, other.Low, other.High)
	}
	for _, other := range cluster.Gather(r.data.comm, total) {
		widen(total, other.Low, other.High)
	}
	return total.Low, total.High, err
}
