package dynamics

import (
	"cmp"
	"context"
	"math"
	"time"

	"github.com/descent/descent"
)

// A sampledSurface is a surface that is cheap to evaluate: if the
// objective has more rows than that allows, it sees a fixed sample of them.
type sampledSurface[T descent.Float] struct {
	*Surface[T]
	batched descent.Batched // may be nil
	sample  []int           // nil for all rows

	model CostModel
	cost  time.Duration // of an evaluation on the sample
}

// A CostModel estimates the duration of an evaluation on a nominal machine from the numbers of rows
// and parameters. Budgets follow from it, never from a clock, so that findings are reproducible.
type CostModel struct {
	Fixed  time.Duration // the part that does not grow with the rows
	PerRow float64       // nanoseconds
	Rows   float64
}

// Estimate returns the cost of a batch of so many rows, or of all rows if batch is 0.
func (c CostModel) Estimate(batch int) time.Duration {
	if batch > 0 {
		return c.Fixed + time.Duration(2*float64(batch)*c.PerRow) // the rows have to be gathered
	}
	const cachedRows, uncachedRowNanoseconds = 20_000, 40
	return c.Fixed + time.Duration(c.Rows*c.PerRow+max(c.Rows-cachedRows, 0)*uncachedRowNanoseconds)
}

// Sized is an objective over rows that is not [descent.Batched], and tells the [CostModel] its size.
// parametersPerRow is capped at the number of parameters.
type Sized interface {
	PassSize() (rows, parametersPerRow int)
}

// newCostModel leaves a batched objective on one row.
func newCostModel[T descent.Float](objective descent.Objective[T], x []T) CostModel {
	const callNanoseconds, rowNanoseconds, parametersPerNanosecond = 200, 5, 8
	rows, nonzero := 1.0, len(x)
	if batched, ok := objective.(descent.Batched); ok {
		// One row's gradient shows how many parameters a row involves.
		grad := make([]T, len(x))
		batched.SetBatch([]int{0})
		objective.Evaluate(x, grad)
		rows, nonzero = float64(batched.Rows()), countNonzero(grad)
	} else if sized, ok := objective.(Sized); ok {
		rowCount, parametersPerRow := sized.PassSize()
		rows, nonzero = float64(rowCount), min(parametersPerRow, len(x))
	} else if weighted, ok := objective.(descent.Weighted); ok {
		rows = weighted.BatchWeight()
	}
	return CostModel{Fixed: time.Duration(callNanoseconds + len(x)), PerRow: rowNanoseconds + float64(nonzero)/parametersPerNanosecond, Rows: rows}
}

// newSampledSurface limits the cost of an evaluation to about maxCost. A run on all rows is measured on all rows.
func newSampledSurface[T descent.Float](e *descent.Ending[T], m *Monitor, maxCost time.Duration) *sampledSurface[T] {
	if !e.Stochastic {
		maxCost = math.MaxInt64
	}
	s := &sampledSurface[T]{}
	s.chooseSample(e.Objective, e.Start, maxCost)
	if s.model.Rows <= 1 {
		// An opaque function may be arbitrarily slow, so only the length of its run can bound a trial.
		const minEvaluations = 2000
		s.cost = max(s.cost, cmp.Or(m.EvaluationCost, trialBudget/time.Duration(max(e.Evaluations, minEvaluations))))
	}
	return s
}

// open evaluates the objective at the start of the run.
func (s *sampledSurface[T]) open(ctx context.Context, e *descent.Ending[T]) {
	s.Surface, _ = At(ctx, e.Objective, e.Start, e.Problem) // the run has accepted these
}

// runCost estimates the duration of the run.
func (s *sampledSurface[T]) runCost(e *descent.Ending[T]) time.Duration {
	return time.Duration(e.Evaluations) * s.batchCost(e.Batch)
}

// chooseSample estimates the cost of an evaluation, and samples the rows if it exceeds maxCost.
func (s *sampledSurface[T]) chooseSample(objective descent.Objective[T], x []T, maxCost time.Duration) {
	s.batched, _ = objective.(descent.Batched)
	s.model = newCostModel(objective, x)
	sampled := s.model
	if affordable := max(1, float64(maxCost)/sampled.PerRow); s.batched != nil && 2*affordable < sampled.Rows {
		s.sample = make([]int, int(affordable))
		for i := range s.sample {
			s.sample[i] = (2*i + 1) * int(sampled.Rows) / (2 * len(s.sample))
		}
		sampled.Rows = float64(len(s.sample))
	}
	s.selectSample()
	s.cost = sampled.Estimate(0)
}

func countNonzero[T descent.Float](grad []T) (nonzero int) {
	for _, g := range grad {
		nonzero += boolToInt(g != 0)
	}
	return nonzero
}

// selectSample restores the sample, after a run or a measurement chose other rows.
func (s *sampledSurface[T]) selectSample() {
	if s.batched != nil {
		s.batched.SetBatch(s.sample)
	}
}

func (s *sampledSurface[T]) selectAllRows() {
	if s.batched != nil {
		s.batched.SetBatch(nil)
	}
}

// batchSharpness is the largest sharpness of a few batches.
func (s *sampledSurface[T]) batchSharpness(batch int) (largest float64) {
	const totalRows, maxBatches, budget = 256, 32, 5 * time.Millisecond
	defer s.selectSample()
	sampler := newRowSampler(s.batched.Rows())
	for range min(max(totalRows/batch, 2), maxBatches, max(1, int(budget/s.batchCost(batch)))) {
		s.batched.SetBatch(sampler.draw(batch))
		largest = max(largest, s.Sharpness())
	}
	return largest
}

// sharpnessAt measures on batches of the given size, or on the sample if it is 0.
func (s *sampledSurface[T]) sharpnessAt(x []T, batch int) float64 {
	s.Move(x)
	if batch > 0 {
		return s.batchSharpness(batch)
	}
	return s.Sharpness()
}

func (s *sampledSurface[T]) trialEvaluations(batch int) int {
	return max(minTrialEvaluations, int(trialBudget/s.batchCost(batch)))
}

// batchCost estimates the duration of a step on batch rows, or on the sample if it is 0.
func (s *sampledSurface[T]) batchCost(batch int) time.Duration {
	if s.batched == nil || batch == 0 {
		return s.cost
	}
	return s.model.Estimate(batch)
}
