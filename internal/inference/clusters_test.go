package inference

import (
	"math"
	"math/rand/v2"
	"runtime/debug"
	"slices"
	"testing"

	"github.com/descent/descent/internal/block"
	"github.com/descent/descent/internal/machine"
	"github.com/descent/descent/internal/schema"
	"github.com/descent/descent/internal/store"
)

func TestClusterProductsMatchTheirDefinitionAtAnyMemoryLimit(t *testing.T) {
	const rowCount, clusterCount, size = 3000, 1000, 40
	defer debug.SetMemoryLimit(debug.SetMemoryLimit(1 << 30))
	for _, entriesPerRow := range []int{1, size} {
		random := rand.New(rand.NewPCG(1, 1))
		rows := &block.Block[float64]{Rows: rowCount, Y: make([]float64, rowCount)}
		scores, sums := make([]float64, rowCount*size), make([]float64, clusterCount*size)
		for r := range rowCount {
			rows.Keys[block.ClusterKey] = append(rows.Keys[block.ClusterKey], float64(r%clusterCount))
			for range entriesPerRow {
				j, v := random.IntN(size), random.NormFloat64()
				scores[r*size+j] += v
				sums[r%clusterCount*size+j] += v
			}
		}
		data := store.Wrap(&schema.Schema{}, store.IdentityTransform(0), rows)
		clusters, err := findClusters(data)
		if err != nil || len(clusters) != clusterCount {
			t.Fatalf("found %d clusters: %v", len(clusters), err)
		}
		sumProducts := func(freeBytes int64) (matrix []float64, sweepCount int) {
			never := func() bool { return false }
			matrix, err := SumClusterProducts(clusters, data, ClusterSweep{
				Size: size, ReservedBytes: machine.HeapLimit() - freeBytes, ShouldStop: never, IsTruncated: never,
				AddScores: func(s *ClusterScores) {
					sweepCount++
					for r, key := range rows.Keys[block.ClusterKey] {
						for j, sum := 0, s.Find(key); j < len(sum); j++ {
							sum[j] += scores[r*size+j]
						}
					}
				},
			})
			if err != nil {
				t.Fatal(err)
			}
			return matrix, sweepCount
		}
		whole, wholeSweeps := sumProducts(64 << 20)
		limited, limitedSweeps := sumProducts(256 << 10)
		if wholeSweeps != 1 || limitedSweeps < 2 || !slices.Equal(whole, limited) {
			t.Errorf("%d and %d sweeps, with equal results: %t", wholeSweeps, limitedSweeps, slices.Equal(whole, limited))
		}
		for i, actual := range whole {
			var expected float64
			for sum := range slices.Chunk(sums, size) {
				expected += sum[i/size] * sum[i%size]
			}
			if !(math.Abs(actual-expected) < 1e-9) {
				t.Fatalf("%d entries a row: entry %d is %v, expected %v", entriesPerRow, i, actual, expected)
			}
		}
	}
}
