package dynamics

import (
	"cmp"
	"math"
	"slices"

	"github.com/descent/descent/internal/num"
)

// A LossGrid is the loss on a grid around the path of a run with one or two parameters.
type LossGrid struct {
	Low, High []float64 // of each parameter
	Side      int       // points along each
	// Loss goes through the first parameter fastest. It is NaN outside the bounds.
	Loss []float64
}

// sampleGrid evaluates the grid in at most the given evaluations. It returns nil if those are too few.
func (s *Surface[T]) sampleGrid(h History, evaluations int) *LossGrid {
	const minSide, maxSide1D, maxSide2D = 12, 400, 150
	if len(h) == 0 || h[0].X == nil {
		return nil
	}
	grid := newGridAroundPath(h)
	points := min(evaluations, maxSide1D)
	grid.Side = points
	if len(grid.Low) == 2 {
		grid.Side = min(int(math.Sqrt(float64(evaluations))), maxSide2D)
		points = grid.Side * grid.Side
	}
	if grid.Side < minSide {
		return nil
	}
	x := make([]T, len(grid.Low))
	for i := range points {
		for j, index := range []int{i % grid.Side, i / grid.Side}[:len(x)] {
			x[j] = T(grid.Low[j] + (grid.High[j]-grid.Low[j])*float64(index)/float64(grid.Side-1))
		}
		loss := s.Move(x)
		if !slices.Equal(x, s.probe.State().X) {
			loss = math.NaN()
		}
		grid.Loss = append(grid.Loss, loss)
	}
	return grid
}

// newGridAroundPath covers the path with a margin, up to where it diverges.
func newGridAroundPath(h History) *LossGrid {
	const divergenceFactor, marginFraction = 30, 0.4
	grid := &LossGrid{Low: slices.Clone(h[0].X), High: slices.Clone(h[0].X)}
	for i, s := range h {
		if !num.Finite(s.Loss) || i > 1 && s.Loss > h[0].Loss+divergenceFactor*math.Abs(h[0].Loss) && s.Loss > h[i-1].Loss {
			break
		}
		for j, v := range s.X {
			grid.Low[j], grid.High[j] = min(grid.Low[j], v), max(grid.High[j], v)
		}
	}
	var widest float64
	for j := range grid.Low {
		widest = max(widest, grid.High[j]-grid.Low[j])
	}
	for j := range grid.Low {
		margin := marginFraction * (grid.High[j] - grid.Low[j])
		if size := max(-grid.Low[j], grid.High[j]); !(margin > 1e-9*size) {
			margin = cmp.Or(0.9*max(widest, size/2), 1)
		}
		grid.Low[j], grid.High[j] = grid.Low[j]-margin, grid.High[j]+margin
	}
	return grid
}
