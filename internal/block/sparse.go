package block

import "github.com/descent/descent/internal/kernel"

// These loops wait on cache misses more than on arithmetic, so they are unrolled
// to keep more loads in flight, and gain nothing from vector gathers.

// maxCachedWidth is the number of coefficients that stay in the cache, where short plain loops are the fastest.
const maxCachedWidth = 1 << 12

func (b *Block[T]) addSparseProducts(out, w []T) {
	starts := b.RowStart[:len(out)+1]
	if len(b.Values) > 0 && len(w) <= maxCachedWidth {
		addCachedProducts(out, w, starts, b.Indices, b.Values)
		return
	}
	for r := range out {
		from, to := starts[r], starts[r+1]
		if len(b.Values) == 0 {
			out[r] += gatherSum(b.Indices[from:to], w)
		} else {
			kernel.PrefetchAt(w, b.PrefetchIndices(r))
			out[r] += gatherDot(b.Indices[from:to], b.Values[from:to], w)
		}
	}
}

func addCachedProducts[T kernel.Float](out, w []T, starts, indices []int32, values []T) {
	i := int(starts[0])
	indices, values = indices[:starts[len(starts)-1]], values[:starts[len(starts)-1]]
	for r, end := range starts[1:] {
		var sum T
		for ; i < int(end); i++ {
			sum += values[i] * w[indices[i]]
		}
		out[r] += sum
	}
}

func addCachedRows[T kernel.Float](sum, factors []T, starts, indices []int32, values []T) {
	i := int(starts[0])
	indices, values = indices[:starts[len(starts)-1]], values[:starts[len(starts)-1]]
	for r, end := range starts[1:] {
		for factor := factors[r]; i < int(end); i++ {
			sum[indices[i]] += factor * values[i]
		}
	}
}

func gatherSum[T kernel.Float](indices []int32, w []T) (sum T) {
	for _, j := range indices {
		sum += w[j]
	}
	return sum
}

func gatherDot[T kernel.Float](indices []int32, values, w []T) T {
	var s0, s1, s2, s3 T
	i := 0
	for values = values[:len(indices)]; i < len(indices)-3; i += 4 {
		s0 += values[i] * w[indices[i]]
		s1 += values[i+1] * w[indices[i+1]]
		s2 += values[i+2] * w[indices[i+2]]
		s3 += values[i+3] * w[indices[i+3]]
	}
	for ; i < len(indices); i++ {
		s0 += values[i] * w[indices[i]]
	}
	return (s0 + s1) + (s2 + s3)
}

// addSparseRows adds to sum each row's sparse features times its factor.
func (b *Block[T]) addSparseRows(sum, factors []T) {
	starts := b.RowStart[:len(factors)+1]
	if len(b.Values) > 0 && len(sum) <= maxCachedWidth {
		addCachedRows(sum, factors, starts, b.Indices, b.Values)
		return
	}
	for r, factor := range factors {
		from, to := starts[r], starts[r+1]
		if len(b.Values) == 0 {
			for _, j := range b.Indices[from:to] {
				sum[j] += factor
			}
		} else {
			kernel.PrefetchAt(sum, b.PrefetchIndices(r))
			scatterAxpy(factor, b.Indices[from:to], b.Values[from:to], sum)
		}
	}
}

func scatterAxpy[T kernel.Float](factor T, indices []int32, values, sum []T) {
	i := 0
	for values = values[:len(indices)]; i < len(indices)-3; i += 4 {
		sum[indices[i]] += factor * values[i]
		sum[indices[i+1]] += factor * values[i+1]
		sum[indices[i+2]] += factor * values[i+2]
		sum[indices[i+3]] += factor * values[i+3]
	}
	for ; i < len(indices); i++ {
		sum[indices[i]] += factor * values[i]
	}
}

// PrefetchIndices returns the sparse indices of the row to prefetch for while row r is worked on.
func (b *Block[T]) PrefetchIndices(r int) []int32 {
	const prefetchRows = 2
	if r+prefetchRows >= b.Rows {
		return nil
	}
	return b.Indices[b.RowStart[r+prefetchRows]:b.RowStart[r+prefetchRows+1]]
}

// Moments are a sparse feature's weighted sums, padded so that they never straddle two cache lines.
type Moments[T kernel.Float] struct{ Weight, Sum, Squares, _ T }

// AddSparseMoments adds each row's sparse features to their sums, weighted by the row's factor.
func (b *Block[T]) AddSparseMoments(sums []Moments[T], factors []float64) {
	for r, factor := range factors {
		indices, values := b.SparseRow(r)
		kernel.PrefetchAt(sums, b.PrefetchIndices(r))
		addMoments(sums, T(factor), indices, values)
	}
}

func addMoments[T kernel.Float](sums []Moments[T], weight T, indices []int32, values []T) {
	for i, j := range indices {
		m, v := &sums[j], T(1)
		if i < len(values) {
			v = values[i]
		}
		m.Weight += weight
		m.Sum += weight * v
		m.Squares += weight * v * v
	}
}
