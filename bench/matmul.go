package main

import (
	"fmt"
	"math"
	"strconv"

	"github.com/descent/descent/internal/kernel"
	"github.com/descent/descent/internal/pool"
)

func init() {
	register("matmul", 12, func(s *suite) (rows []comparison, err error) {
		for _, shape := range [][3]int{{1024, 1024, 1024}, {128, 784, 256}} {
			row, err := s.raceProduct(shape[0], shape[1], shape[2])
			if err != nil {
				return nil, err
			}
			rows = append(rows, row)
		}
		return rows, nil
	})
}

// operand is the matrix of the same name in matmul.py.
func operand(rows, cols int) kernel.Matrix[float32] {
	data := make([]float32, rows*cols)
	for i := range data {
		data[i] = float32(math.Sin(float64(i) * float64(i%1009)))
	}
	return kernel.Matrix[float32]{Data: data, Stride: cols}
}

// raceProduct times one m×k by k×n product, as the mean of a run of them.
func (s *suite) raceProduct(m, k, n int) (comparison, error) {
	repeats := 1e10 / (int64(m) * int64(k) * int64(n))
	workers := pool.New(0)
	defer workers.Close()
	var workspace kernel.Workspace[float32]
	p := kernel.Product[float32]{M: m, N: n, K: k, A: operand(m, k), B: operand(k, n), C: operand(m, n)}
	run := timed("descent", func() (float64, error) {
		for range repeats {
			kernel.Gemm(&p, &workspace, workers)
		}
		return math.Sqrt(kernel.Dot(p.C.Data, p.C.Data)), nil
	})
	script := s.peer("matmul.py", strconv.Itoa(m), strconv.Itoa(k), strconv.Itoa(n), strconv.FormatInt(repeats, 10))
	each := func(c contender) contender {
		return contender{c.name, func() (sample, error) {
			got, err := c.run()
			got.Seconds /= float64(repeats)
			return got, err
		}}
	}
	return s.race(comparison{title: fmt.Sprintf("Matrix product, float32, %d × %d × %d", m, k, n), target: 0.95, quality: "norm"},
		each(run), each(script.call("torch", "with_torch")), each(script.call("NumPy", "with_numpy")),
		each(script.call("JAX", "with_jax", "each")), each(script.call("JAX, queued", "with_jax", "last")))
}
