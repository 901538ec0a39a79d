package glm

import (
	"math"
	"slices"

	"github.com/descent/descent/internal/block"
	"github.com/descent/descent/internal/cluster"
	"github.com/descent/descent/internal/kernel"
	"github.com/descent/descent/internal/store"
)

// gramRows is how many rows of n entries are multiplied at a time.
func gramRows(n int) int { return min(max(4*n, 128), 512) }

// gramGroups is the number of partial sums of the given size.
func gramGroups[T kernel.Float](data *store.Data[T], size int) int {
	const maxGroups = 16
	return min(data.GroupCount(size), maxGroups)
}

// A gramAccumulator computes Σ h·u·uᵀ over the first n entries of design rows u. It
// multiplies in the type P, and serves one goroutine.
type gramAccumulator[P, T kernel.Float] struct {
	*coordinates
	n      int
	packed int // how many leading entries go through the matrix product; the rest stay sparse

	*gramBuffers[P]
}

// gramBuffers are reused across Hessians.
type gramBuffers[P kernel.Float] struct {
	design, weighted, product []P
	centreP, scaleP           []P
	row64                     []float64
	workspace                 kernel.Workspace[P]
}

func newGramAccumulator[P, T kernel.Float](s *coordinates, data *store.Data[T], n int, buffers *gramBuffers[P]) *gramAccumulator[P, T] {
	g := &gramAccumulator[P, T]{coordinates: s, n: n, packed: packedWidth(s, data, n), gramBuffers: buffers}
	g.product, g.row64 = block.Resize(g.product, g.packed*g.packed), block.Resize(g.row64, g.packed)
	g.centreP, g.scaleP = block.Resize(g.centreP, s.dense), block.Resize(g.scaleP, s.dense)
	kernel.Convert(g.centreP, s.centre)
	kernel.Convert(g.scaleP, s.scale[1:])
	return g
}

// packedWidth leaves sparse features out of the matrix product unless they are dense enough to gain from it.
func packedWidth[T kernel.Float](s *coordinates, data *store.Data[T], n int) int {
	entries := float64(data.Entries()) / float64(data.Rows())
	if n < s.width || float64(n*n)/64+float64(n) < entries*(entries/2+float64(s.dense)+3) {
		return n
	}
	return 1 + s.dense
}

// load computes the design rows of a tile.
func (g *gramAccumulator[P, T]) load(tile *block.Block[T]) {
	g.design = block.Resize(g.design, tile.Rows*g.packed)
	g.weighted = block.Resize(g.weighted, len(g.design))
	for r := range tile.Rows {
		u := g.design[r*g.packed:][:g.packed]
		if g.packed != 1+g.dense || g.dense < 16 {
			designRow(g.coordinates, u, tile, r)
			continue
		}
		u[0], u = P(g.scale[0]), u[1:]
		kernel.Convert(u, tile.Row(r))
		kernel.Sub(u, u, g.centreP)
		kernel.Mul(u, u, g.scaleP)
	}
}

// add adds the loaded tile, weighted by h, to the lower triangle of the n × n matrix sum.
func (g *gramAccumulator[P, T]) add(sum []float64, tile *block.Block[T], h []float64) {
	const minWeight = 1e-30 // keeps products clear of denormal numbers, which are slow
	weighted := g.design
	if g.packed < g.n || slices.ContainsFunc(h, func(v float64) bool { return v != 1 }) {
		weighted = g.weighted
		for r, weight := range h {
			if math.Abs(weight) < minWeight {
				weight = 0
			}
			kernel.ScaleTo(weighted[r*g.packed:][:g.packed], P(weight), g.design[r*g.packed:])
		}
	}
	kernel.Syrk(&kernel.Product[P]{
		M: g.packed, N: g.packed, K: tile.Rows,
		A: kernel.Matrix[P]{Data: weighted, Stride: g.packed, Trans: true},
		B: kernel.Matrix[P]{Data: g.design, Stride: g.packed},
		C: kernel.Matrix[P]{Data: g.product, Stride: g.packed},
	}, &g.workspace, nil)
	for i := range g.packed {
		row := sum[i*g.n:][:i+1]
		kernel.Convert(g.row64[:i+1], g.product[i*g.packed:])
		kernel.Add(row, row, g.row64)
	}
	if g.packed < g.n {
		g.addSparse(sum, tile, h)
	}
}

func (g *gramAccumulator[P, T]) addSparse(sum []float64, tile *block.Block[T], h []float64) {
	for r, weight := range h {
		weighted := g.weighted[r*g.packed:][:g.packed]
		indices, values := tile.SparseRow(r)
		for a, i := range indices {
			row, v := sum[(g.packed+int(i))*g.n:][:g.n], block.ValueAt(values, a)
			for j, u := range weighted {
				row[:len(weighted)][j] += v * float64(u)
			}
			// A pair may be stored on either side of the diagonal; symmetrize adds the two.
			row, v = row[g.packed:], v*weight
			if values == nil {
				for _, j := range indices[:a+1] {
					row[j] += v
				}
				continue
			}
			for b, j := range indices[:a+1] {
				row[j] += v * float64(values[b])
			}
		}
	}
}

// symmetrize converts a sum to a symmetric mean, with zeros for pinned coordinates.
func (s *coordinates) symmetrize(sum []float64, n int, weight float64) {
	for i := range n {
		for j := range i + 1 {
			v := sum[i*n+j]
			if j < i {
				v += sum[j*n+i]
			}
			if s.scale[i] == 0 || s.scale[j] == 0 {
				v = 0
			}
			sum[i*n+j], sum[j*n+i] = v/weight, v/weight
		}
	}
}

// A rowWeightFunc sets h to count unweighted factors for each row of a tile, factor by factor.
type rowWeightFunc[T kernel.Float] func(s *scratch[T], tile *block.Block[T], h []float64)

// gramMatrices returns count weighted means of u·uᵀ over all of the problem's rows, one
// after another. It multiplies in the data's own type if native is set.
func (p *problem[T]) gramMatrices(native bool, count int, rowWeights rowWeightFunc[T]) []float64 {
	if native {
		return gramMatricesIn(p, count, rowWeights, func(s *scratch[T]) *gramBuffers[T] { return &s.nativeGram })
	}
	return gramMatricesIn(p, count, rowWeights, func(s *scratch[T]) *gramBuffers[float64] { return &s.gram64 })
}

func gramMatricesIn[P, T kernel.Float](p *problem[T], count int, rowWeights rowWeightFunc[T], buffers func(*scratch[T]) *gramBuffers[P]) []float64 {
	size := p.width * p.width
	sums := make([][]float64, gramGroups(p.local, count*size))
	accumulators := make([]*gramAccumulator[P, T], p.workers.Size())
	// Weights of the order of 1 stay within the range of P.
	meanWeight := p.weight / float64(p.data.Rows())
	p.forEachTileUntilStop(len(sums), gramRows(p.width), func(worker, group int, tile *block.Block[T]) {
		if accumulators[worker] == nil {
			accumulators[worker] = newGramAccumulator(p.coordinates, p.data, p.width, buffers(&p.scratch[worker]))
		}
		if sums[group] == nil {
			sums[group] = block.Zeros[float64](count * size)
		}
		s, g := &p.scratch[worker], accumulators[worker]
		s.h = block.Resize(s.h, count*tile.Rows)
		rowWeights(s, tile, s.h)
		g.load(tile)
		for i := range count {
			h := s.h[i*tile.Rows:][:tile.Rows]
			if len(tile.Weights) > 0 {
				kernel.Mul(h, h, tile.Weights)
				kernel.Scale(1/meanWeight, h)
			}
			g.add(sums[group][i*size:], tile, h)
		}
	})
	if p.err != nil || sums[0] == nil { // or this rank has no rows
		sums = [][]float64{make([]float64, count*size)}
	}
	total := sums[0]
	for _, sum := range sums[1:] {
		kernel.Add(total, total, sum)
	}
	cluster.SumVector(p.communicator, total)
	for i := range count {
		p.symmetrize(total[i*size:], p.width, math.Round(p.weight/meanWeight))
	}
	return total
}

// unitWeights makes gramMatrices return the plain second moments.
func unitWeights[T kernel.Float](_ *scratch[T], _ *block.Block[T], h []float64) {
	for r := range h {
		h[r] = 1
	}
}
