package inference

import (
	"slices"

	"github.com/descent/descent/internal/block"
	"github.com/descent/descent/internal/cluster"
	"github.com/descent/descent/internal/kernel"
	"github.com/descent/descent/internal/linalg"
	"github.com/descent/descent/internal/machine"
	"github.com/descent/descent/internal/num"
	"github.com/descent/descent/internal/pool"
	"github.com/descent/descent/internal/store"
)

// Clusters are the distinct cluster keys of the rows of all ranks, in ascending order.
type Clusters []float64

// panelClusters are multiplied at a time. A sweep sums a multiple of them, so the result does not depend on the memory limit.
const panelClusters = 128

func findClusters[T kernel.Float](data *store.Data[T]) (Clusters, error) {
	const tileRows, minUnsorted = 4096, 1 << 14
	var keys []float64
	sortedCount := 0
	compact := func() {
		slices.Sort(keys)
		keys = slices.Compact(keys)
		sortedCount = len(keys)
	}
	err := data.LocalData().Reader(nil).Each(1, tileRows, func(_, _ int, tile *block.Block[T]) {
		for r, key := range tile.Keys[block.ClusterKey] {
			if _, found := slices.BinarySearch(keys[:sortedCount], key); !found && tile.Weight(r) > 0 {
				keys = append(keys, key)
			}
		}
		if len(keys) > 2*sortedCount || len(keys) > sortedCount+max(minUnsorted, sortedCount/2) {
			compact()
		}
	})
	compact()
	for rank, other := range cluster.Gather(data.Communicator(), keys) {
		if rank != data.Communicator().Rank() {
			keys = append(keys, other...)
			compact()
		}
	}
	return keys, err
}

// ClusterScores holds the sums of the scores of some of the clusters, during one sweep.
type ClusterScores struct {
	keys []float64
	sums []float64
	size int
}

// Find returns the sum of the cluster with the given key, to add to, or nil if another sweep has it.
func (s *ClusterScores) Find(key float64) []float64 {
	if key < s.keys[0] || key > s.keys[len(s.keys)-1] {
		return nil
	}
	index, found := slices.BinarySearch(s.keys, key)
	if !found {
		return nil
	}
	return s.sums[index*s.size:][:s.size]
}

// A ClusterSweep is what [SumClusterProducts] needs of a trainer.
type ClusterSweep struct {
	Size          int   // of a score
	ReservedBytes int64 // by the trainer, apart from the rows
	Workers       *pool.Pool
	// AddScores adds the score of each of this rank's rows to its cluster's sum, in row order.
	AddScores func(*ClusterScores)
	// ShouldStop is agreed among the ranks, and IsTruncated is local. After either, the result is incomplete.
	ShouldStop, IsTruncated func() bool
}

// SumClusterProducts returns the matrix B of the type [Clustered]. If the clusters' sums
// take much memory, it sweeps the rows once for each range of them.
func SumClusterProducts[T kernel.Float](clusters Clusters, data *store.Data[T], sweep ClusterSweep) ([]float64, error) {
	n, communicator := sweep.Size, data.Communicator()
	reserved := sweep.ReservedBytes + 8*int64(cap(clusters))
	perSweep := int(communicator.Reduce(float64(countClustersPerSweep(len(clusters), n, reserved)), func(a, b float64) float64 { return min(a, b) }))
	if err := store.ReserveMemory(reserved+8*int64(perSweep*n), data); err != nil {
		communicator.FailIfError(err)
		return nil, err
	}
	products := productSum{size: n, matrix: make([]float64, n*n), workers: sweep.Workers}
	buffer := make([]float64, perSweep*n)
	for keys := range slices.Chunk(clusters, perSweep) {
		scores := ClusterScores{keys, buffer[:len(keys)*n], n}
		clear(scores.sums)
		sweep.AddScores(&scores)
		cluster.SumVector(communicator, scores.sums)
		for panel := range slices.Chunk(scores.sums, panelClusters*n) {
			if !sweep.IsTruncated() {
				products.addPanel(panel)
			}
		}
		if sweep.ShouldStop() {
			break
		}
	}
	linalg.Symmetrize(products.matrix, n)
	return products.matrix, nil
}

func countClustersPerSweep(clusterCount, size int, reservedBytes int64) int {
	const minBytes, maxBytes, preferredSweeps = 32 << 20, 256 << 20, 8
	clusterBytes := 8 * int64(size)
	bytes := min(max(int64(clusterCount)*clusterBytes/preferredSweeps, minBytes), maxBytes, (machine.HeapLimit()-reservedBytes)/2)
	return min(clusterCount, panelClusters*max(1, num.CeilDiv(int(bytes/clusterBytes), panelClusters)))
}

// A productSum holds the lower triangle of Σ s·sᵀ.
type productSum struct {
	size      int
	matrix    []float64
	workers   *pool.Pool
	workspace kernel.Workspace[float64]
	nonzeros  []int
}

// addPanel adds the products of consecutive vectors. Small clusters of sparse rows have sparse sums.
func (p *productSum) addPanel(vectors []float64) {
	const maxSparseDensity = 0.1
	n, nonzeroCount := p.size, 0
	for _, v := range vectors {
		if v != 0 {
			nonzeroCount++
		}
	}
	if float64(nonzeroCount) > maxSparseDensity*float64(len(vectors)) {
		panel := kernel.Matrix[float64]{Data: vectors, Stride: n}
		kernel.Syrk(&kernel.Product[float64]{
			M: n, N: n, K: len(vectors) / n, A: panel.T(), B: panel, C: kernel.Matrix[float64]{Data: p.matrix, Stride: n}, Add: true,
		}, &p.workspace, p.workers)
		return
	}
	for vector := range slices.Chunk(vectors, n) {
		p.nonzeros = p.nonzeros[:0]
		for i, v := range vector {
			if v == 0 {
				continue
			}
			p.nonzeros = append(p.nonzeros, i)
			for _, j := range p.nonzeros {
				p.matrix[i*n+j] += v * vector[j]
			}
		}
	}
}
