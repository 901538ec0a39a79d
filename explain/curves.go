package explain

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"github.com/descent/descent/internal/num"
)

const (
	binCount = 10
	// minCutoffDistance is the change in recall plus selected fraction between two cutoffs that are kept.
	minCutoffDistance = 1.0 / 250
)

// Predictions are a model's predictions beside the actual values. For a class, Actual is 1 or 0 and Predicted is its probability.
type Predictions struct {
	Actual, Predicted []float64
	Weights           []float64 // nil for all 1
	// Quantile is the quantile of the target that is predicted, or 0 for its mean.
	Quantile float64
}

// Curves compare predictions with actual values.
type Curves struct {
	Class string  // empty for a numeric target
	Mean  float64 // of the actual values, weighted
	// Cutoffs are the points of the ROC, precision-recall and lift curves, in descending order of
	// threshold: at most 501 of the distinct predictions, with the first and the last.
	// It is nil if an actual value is negative, or all are 0.
	Cutoffs []Cutoff
	// Bins are the calibration curve: up to 10 groups of about equal weight, in ascending
	// order of prediction. Equal predictions are in one bin.
	Bins []Bin
}

// A Cutoff describes the rows whose prediction is at least a threshold. All its ratios are weighted.
type Cutoff struct {
	Threshold         float64
	Selected          float64 // their fraction of all rows
	Recall            float64 // their fraction of the total of the actual values
	Precision         float64 // the mean of their actual values
	FalsePositiveRate float64 // their fraction of the rows whose actual value is 0; NaN if there are none
}

// Lift is the factor by which the selected rows' mean exceeds that of all rows.
func (c Cutoff) Lift() float64 { return c.Recall / c.Selected }

// A Bin is a group of rows with similar predictions.
type Bin struct {
	Rows     int
	Weight   float64
	Expected float64 // the mean prediction
	Actual   float64 // the mean of the actual values, or their Predictions.Quantile
}

type observation struct{ actual, predicted, weight float64 }

// NewCurves sorts the predictions once. It leaves out rows with no weight, or with a value that is not finite.
func NewCurves(p Predictions) (Curves, error) {
	if len(p.Predicted) != len(p.Actual) || p.Weights != nil && len(p.Weights) != len(p.Actual) {
		return Curves{}, fmt.Errorf("explain: Actual has %d values, Predicted %d and Weights %d", len(p.Actual), len(p.Predicted), len(p.Weights))
	}
	if !(p.Quantile >= 0 && p.Quantile < 1) {
		return Curves{}, fmt.Errorf("explain: Quantile is %v, and must be at least 0 and under 1", p.Quantile)
	}
	rows := make([]observation, 0, len(p.Actual))
	for i, actual := range p.Actual {
		row := observation{actual, p.Predicted[i], 1}
		if p.Weights != nil {
			row.weight = p.Weights[i]
		}
		if row.weight < 0 || !num.Finite(row.weight) {
			return Curves{}, fmt.Errorf("explain: Weights[%d] is %v, and must be finite and at least 0", i, row.weight)
		}
		if row.weight > 0 && num.Finite(row.actual) && num.Finite(row.predicted) {
			rows = append(rows, row)
		}
	}
	slices.SortFunc(rows, func(a, b observation) int { return cmp.Compare(a.predicted, b.predicted) })
	total := sumRows(rows)
	curves := Curves{Mean: total.actual / total.weight}
	if total.actual > 0 && !slices.ContainsFunc(rows, func(row observation) bool { return row.actual < 0 }) {
		curves.Cutoffs = computeCutoffs(rows, total)
	}
	curves.Bins = computeBins(rows, total.weight, p.Quantile)
	return curves, nil
}

// FindCutoff returns the cutoff that selects the fraction of rows nearest to the given one. There must be cutoffs.
func (c *Curves) FindCutoff(selected float64) Cutoff {
	return slices.MinFunc(c.Cutoffs, func(a, b Cutoff) int {
		return cmp.Compare(math.Abs(a.Selected-selected), math.Abs(b.Selected-selected))
	})
}

// FindBestF1 returns the cutoff with the highest harmonic mean of precision and recall. There must be cutoffs.
func (c *Curves) FindBestF1() Cutoff {
	return slices.MinFunc(c.Cutoffs, func(a, b Cutoff) int { return cmp.Compare(1/a.Precision+1/a.Recall, 1/b.Precision+1/b.Recall) })
}

// sums are weighted sums over rows.
type sums struct{ weight, actual, predicted, zeros float64 }

func (s *sums) add(row observation) {
	s.weight += row.weight
	s.actual += row.weight * row.actual
	s.predicted += row.weight * row.predicted
	if row.actual == 0 {
		s.zeros += row.weight
	}
}

func sumRows(rows []observation) (s sums) {
	for _, row := range slices.Backward(rows) { // in the order of computeCutoffs, whose last ratios are then exactly 1
		s.add(row)
	}
	return s
}

func computeCutoffs(rows []observation, total sums) (cutoffs []Cutoff) {
	var selected sums
	lastPosition := math.Inf(-1)
	for i, row := range slices.Backward(rows) {
		selected.add(row)
		if i > 0 && rows[i-1].predicted == row.predicted {
			continue
		}
		c := Cutoff{
			Threshold: row.predicted, Selected: selected.weight / total.weight, Recall: selected.actual / total.actual,
			Precision: selected.actual / selected.weight, FalsePositiveRate: selected.zeros / total.zeros,
		}
		if position := c.Selected + c.Recall; i == 0 || position-lastPosition >= minCutoffDistance {
			cutoffs, lastPosition = append(cutoffs, c), position
		}
	}
	return cutoffs
}

// computeBins assigns each run of equal predictions to the bin that holds its midpoint. It reorders rows within bins.
func computeBins(rows []observation, totalWeight, quantile float64) (bins []Bin) {
	first, lastIndex, cumulative := 0, 0, 0.0
	for from := 0; from < len(rows); {
		to, runWeight := from, 0.0
		for ; to < len(rows) && rows[to].predicted == rows[from].predicted; to++ {
			runWeight += rows[to].weight
		}
		index := min(int(binCount*(cumulative+runWeight/2)/totalWeight), binCount-1)
		if index != lastIndex && from > first {
			bins, first = append(bins, summarizeBin(rows[first:from], quantile)), from
		}
		from, lastIndex, cumulative = to, index, cumulative+runWeight
	}
	if first < len(rows) {
		bins = append(bins, summarizeBin(rows[first:], quantile))
	}
	return bins
}

func summarizeBin(rows []observation, quantile float64) Bin {
	total := sumRows(rows)
	bin := Bin{Rows: len(rows), Weight: total.weight, Expected: total.predicted / total.weight, Actual: total.actual / total.weight}
	if quantile == 0 {
		return bin
	}
	slices.SortFunc(rows, func(a, b observation) int { return cmp.Compare(a.actual, b.actual) })
	cumulative := 0.0
	for _, row := range rows {
		bin.Actual, cumulative = row.actual, cumulative+row.weight
		if cumulative >= quantile*total.weight {
			break
		}
	}
	return bin
}
