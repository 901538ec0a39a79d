package kernel

import (
	"fmt"
	"testing"

	"github.com/descent/descent/internal/pool"
)

func ramp[T Float](n int) []T {
	x := Aligned[T](n)
	for i := range x {
		x[i] = T(i%251-125) / 256
	}
	return x
}

func reportRate(b *testing.B, amount int, unit string) {
	b.ReportMetric(float64(amount)*float64(b.N)/float64(b.Elapsed().Nanoseconds()), unit)
}

func dense[T Float](rows, cols int, trans bool) Matrix[T] {
	if trans {
		return dense[T](cols, rows, false).T()
	}
	return Matrix[T]{Data: ramp[T](rows * cols), Stride: cols}
}

type benchShape struct {
	m, k, n int
	layout  string // N or T, for A and for B
	threads int
}

func benchProduct[T Float](b *testing.B, multiply multiplier[T], shapes []benchShape) {
	for _, s := range shapes {
		b.Run(fmt.Sprintf("f%d/%dx%dx%d/%s/%d", 8*sizeOf[T](), s.m, s.k, s.n, s.layout, s.threads), func(b *testing.B) {
			workers := pool.New(s.threads)
			defer workers.Close()
			p := Product[T]{M: s.m, N: s.n, K: s.k, C: dense[T](s.m, s.n, false)}
			p.A, p.B = dense[T](s.m, s.k, s.layout[0] == 'T'), dense[T](s.k, s.n, s.layout[1] == 'T')
			var ws Workspace[T]
			multiply(&p, &ws, workers)
			for b.Loop() {
				multiply(&p, &ws, workers)
			}
			reportRate(b, 2*s.m*s.n*s.k, "GFLOP/s")
		})
	}
}

func BenchmarkGemm(b *testing.B) {
	benchProduct(b, Gemm[float32], []benchShape{
		{1024, 1024, 1024, "NN", 1}, {1024, 1024, 1024, "NN", 2}, {1024, 1024, 1024, "NT", 2}, {1024, 1024, 1024, "TN", 2},
		{128, 784, 256, "NN", 1}, {128, 784, 256, "NN", 2}, {128, 784, 256, "NT", 2}, {784, 128, 256, "TN", 2}, {128, 128, 10, "NN", 2},
		{768, 128, 512, "NN", 2}, {768, 512, 128, "NT", 2}, {128, 768, 512, "TN", 2}, {512, 768, 128, "TN", 2}, {768, 128, 65, "NN", 2},
		{32, 64, 64, "NN", 1}, {32, 64, 64, "NT", 1}, {64, 32, 64, "TN", 1}, {64, 32, 64, "NT", 1}, {64, 64, 32, "NN", 1},
		{32, 64, 1, "NN", 1}, {64, 32, 1, "TN", 1}, {32, 1, 64, "NT", 1}, {1, 64, 64, "NN", 1}, {1, 128, 512, "NT", 1}, {2, 2, 2, "NN", 1},
	})
	benchProduct(b, Gemm[float64], []benchShape{{1024, 1024, 1024, "NN", 2}, {128, 784, 256, "NN", 2}})
}

// The rate counts the half that is not computed.
func BenchmarkSyrk(b *testing.B) {
	benchProduct(b, Syrk[float32], []benchShape{{100, 20000, 100, "TN", 2}, {785, 10000, 785, "TN", 2}, {128, 512, 128, "NT", 1}, {128, 128, 128, "NN", 1}})
}

// BenchmarkSweep is one pass of a linear classifier over data that no cache holds.
func BenchmarkSweep(b *testing.B) {
	workers := pool.New(0)
	defer workers.Close()
	x, y := ramp[float32](100e6), make([]float32, 1024)
	for _, s := range [][3]int{{1e6, 100, 1}, {1e6, 50, 1}, {4e6, 20, 1}, {4e6, 3, 1}, {2e4, 5000, 1}, {6e4, 784, 10}, {1e6, 20, 3}, {1e6, 100, 3}, {1e5, 100, 100}} {
		rows, cols, k := s[0], s[1], s[2]
		b.Run(fmt.Sprintf("%dx%d/%d", rows, cols, k), func(b *testing.B) {
			const blocks = 16
			height, w := TileRows[float32](cols, k), ramp[float32](k*cols)
			var scores, grads [][]float32
			for range workers.Size() {
				scores, grads = append(scores, ramp[float32](k*height)), append(grads, ramp[float32](k*cols))
			}
			for b.Loop() {
				workers.Run(blocks, func(worker, block int) {
					for r, end := block*rows/blocks, (block+1)*rows/blocks; r < end; r += height {
						n := min(height, end-r)
						z := scores[worker][:k*n]
						clear(z)
						Margins(z, x[r*cols:], w, n, cols, k)
						if k == 1 {
							Logistic(z, z, y, nil)
						} else {
							Softmax(z, z, y, nil, n, k)
						}
						Accumulate(grads[worker], x[r*cols:], z, n, cols, k)
					}
				})
			}
			reportRate(b, 4*rows*cols, "GB/s")
			reportRate(b, 4*rows*cols*k, "GFLOP/s")
		})
	}
	b.Run("read", func(b *testing.B) {
		for b.Loop() {
			workers.Run(2, func(_, half int) { MaxAbs(row(x, half, len(x)/2)) })
		}
		reportRate(b, 4*len(x), "GB/s")
	})
}

func BenchmarkVector(b *testing.B) {
	for _, n := range []int{2, 4, 8, 16, 1000} {
		x, y, small, history := ramp[float64](n), ramp[float64](n), ramp[float64](10), ramp[float64](10*n)
		benchEach(b, n, []namedCall{
			{"Dot", func() { Dot(x, y) }},
			{"Axpy", func() { Axpy(1e-9, x, y) }},
			{"Margins", func() { Margins(small, history, x, len(small), n, 1) }},
			{"Accumulate", func() { Accumulate(y, history, small, len(small), n, 1) }},
			{"Exp", func() { Exp(y, x) }},
			{"Log", func() { Log(y, x) }},
		})
	}
}

func BenchmarkNetwork(b *testing.B) {
	const rows, cols, n = 64, 64, 64 * 64
	x, y, z, v, small := ramp[float32](n), ramp[float32](n), ramp[float32](n), make([]float32, n), ramp[float32](4*rows)
	benchEach(b, n, []namedCall{
		{"AdamW", func() { AdamW(z, x, y, v, &AdamStep{1, 0.9, 0.99, 0.99, 1e-3, 1, 1e-8}) }},
		{"GELU", func() { GELU(z, x) }},
		{"GELUBackward", func() { GELUBackward(z, y, x) }},
		{"Tanh", func() { Tanh(z, x) }},
		{"Logistic", func() { Logistic(z, x, v, nil) }},
		{"Dropout", func() { Dropout(z, x, 0.1, 1, 0) }},
		{"ColumnSums", func() { ColumnSums(z, x, rows, cols) }},
		{"SoftmaxRows", func() { SoftmaxRows(z, nil, x, rows, cols, 1) }},
		{"SoftmaxRowsBackward", func() { SoftmaxRowsBackward(z, y, x, rows, cols) }},
		{"LayerNorm", func() { LayerNorm(z, small, small[rows:], x, y, y, rows/2, 2*cols, 1e-5) }},
		{"LayerNormBackward", func() { LayerNormBackward(z, small, small[2*cols:], y, x, y, y, y, rows/2, 2*cols) }},
	})
}

type namedCall struct {
	name string
	run  func()
}

func benchEach(b *testing.B, n int, calls []namedCall) {
	for _, c := range calls {
		b.Run(fmt.Sprintf("%s/%d", c.name, n), func(b *testing.B) {
			for b.Loop() {
				c.run()
			}
		})
	}
}
