package glm

import (
	"math"

	"github.com/descent/descent/internal/block"
	"github.com/descent/descent/internal/cluster"
	"github.com/descent/descent/internal/kernel"
	"github.com/descent/descent/internal/linalg"
)

// qrTolerance is the share of a column's length that must lie outside the span
// of the earlier columns for it to count as independent.
func qrTolerance[T kernel.Float]() float64 { return max(1e-11, 30*epsilon[T]()) }

// factorizeQR factors the weighted design of a model with one output, without
// forming its Gram matrix. It returns the factor of the least-squares Hessian, and the
// coefficients that solve the least-squares problem.
func factorizeQR[T kernel.Float](p *problem[T], tolerance float64) (*linalg.Cholesky, []float64) {
	const tileRows = 128
	n := p.width + 1 // the target is the last column
	factors := make([]*linalg.QR, p.local.GroupCount(n*n))
	for i := range factors {
		factors[i] = linalg.NewQR(n)
	}
	p.forEachTileUntilStop(len(factors), tileRows, func(worker, group int, tile *block.Block[T]) {
		s := &p.scratch[worker]
		s.z, s.gradients = block.Resize(s.z, n*tile.Rows), block.Resize(s.gradients, n)
		for r := range tile.Rows {
			designRow(p.coordinates, s.gradients[:p.width], tile, r)
			s.gradients[p.width] = tile.Y[r]
			if len(tile.Offsets) > 0 {
				s.gradients[p.width] -= tile.Offsets[r]
			}
			root := math.Sqrt(tile.Weight(r))
			for j, v := range s.gradients {
				s.z[j*tile.Rows+r] = root * v
			}
		}
		factors[group].AddRows(s.z, tile.Rows, tile.Rows)
	})
	total := factors[0]
	for _, other := range factors[1:] {
		total.Merge(other)
	}
	total.MergeRanks(cluster.Gather(p.communicator, total.Entries()))
	row := make([]float64, n)
	for j, ridge := range p.ridge {
		if ridge > 0 {
			clear(row)
			row[j] = math.Sqrt(ridge * p.weight)
			total.AddRows(row, 1, 1)
		}
	}
	f, solution := total.SolveLeastSquares(tolerance)
	f.Scale(1 / math.Sqrt(p.weight))
	return f, solution
}
