package dynamics

import (
	"math"

	"github.com/descent/descent"
	"github.com/descent/descent/internal/kernel"
)

// Noise is how far the gradients of batches deviate from that of all rows.
type Noise struct {
	Rows int
	// RowVariance is the mean squared distance of one row's gradient from the full gradient.
	RowVariance float64
	// Scale is RowVariance over the squared gradient: the batch size at which noise
	// and signal are equal. A larger batch gains little. It grows as the run nears a minimum.
	Scale float64
	// Measured is the variance of batches drawn without replacement, by their size.
	Measured []BatchVariance
}

// A BatchVariance is the mean squared error of the gradient of a batch.
type BatchVariance struct {
	Batch    int
	Variance float64
}

// Predicted is the variance that theory gives for a batch drawn without replacement.
func (n Noise) Predicted(batch int) float64 {
	return n.RowVariance / float64(batch) * float64(n.Rows-batch) / float64(max(n.Rows-1, 1))
}

// maxNoiseWork bounds the rows times parameters that one variance is measured on.
const maxNoiseWork = 4_000_000

// Noise measures the rows one by one, or a sample of them if they are many, and
// then batches of the given sizes. It leaves the objective on all its rows. The
// variances are NaN unless the objective is [descent.Batched].
func (s *Surface[T]) Noise(batches ...int) Noise {
	batched, ok := s.objective.(descent.Batched)
	if !ok {
		return Noise{RowVariance: math.NaN(), Scale: math.NaN()}
	}
	defer batched.SetBatch(nil)
	x := s.probe.State().X
	fullGrad, grad := make([]T, len(x)), make([]T, len(x))
	batched.SetBatch(nil)
	s.objective.Evaluate(x, fullGrad)
	sampler := newRowSampler(batched.Rows())
	variance := func(batch, draws int) (sum float64) {
		for range draws {
			batched.SetBatch(sampler.draw(batch))
			s.objective.Evaluate(x, grad)
			kernel.Sub(grad, grad, fullGrad)
			sum += kernel.Dot(grad, grad)
		}
		return sum / float64(draws)
	}
	rows := max(128, maxNoiseWork/len(x))
	noise := Noise{Rows: batched.Rows(), RowVariance: variance(1, min(rows, batched.Rows()))}
	noise.Scale = noise.RowVariance / kernel.Dot(fullGrad, fullGrad)
	for _, batch := range batches {
		if batch >= 1 && batch <= noise.Rows {
			noise.Measured = append(noise.Measured, BatchVariance{batch, variance(batch, min(max(rows/2/batch, 8), 4000))})
		}
	}
	return noise
}

// A rowSampler draws rows without replacement, and starts afresh when too few are left.
// It is a Fisher-Yates shuffle that stores only the positions that it has swapped.
type rowSampler struct {
	rowCount, drawn int
	swapped         map[int]int
	batch           []int
	intN            func(int) int
}

func newRowSampler(rowCount int) *rowSampler {
	return &rowSampler{rowCount: rowCount, swapped: map[int]int{}, intN: newRandom().IntN}
}

func (s *rowSampler) at(position int) int {
	if row, ok := s.swapped[position]; ok {
		return row
	}
	return position
}

// draw returns rows that are valid until the next call.
func (s *rowSampler) draw(n int) []int {
	if s.drawn+n > s.rowCount {
		s.drawn = 0
	}
	s.batch = s.batch[:0]
	for range n {
		other := s.drawn + s.intN(s.rowCount-s.drawn)
		row, displaced := s.at(other), s.at(s.drawn)
		s.swapped[other], s.swapped[s.drawn] = displaced, row
		s.batch = append(s.batch, row)
		s.drawn++
	}
	return s.batch
}
