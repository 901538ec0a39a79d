package linalg

import (
	"math"
	"math/rand/v2"
	"testing"

	"github.com/descent/descent/internal/kernel"
)

func TestInverseRootAgreesWithSolve(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	for _, n := range []int{1, 5, 70, 330} {
		rowCount := n + 20
		design, gram := make([]float64, n*rowCount), make([]float64, n*n)
		for i := range design {
			design[i] = random.NormFloat64()
		}
		if n > 2 {
			copy(design[2*rowCount:], design[:rowCount]) // a dependent coordinate
		}
		for i := range gram {
			gram[i] = kernel.Dot(design[i/n*rowCount:][:rowCount], design[i%n*rowCount:])
		}
		factor := FactorizeInPlace(gram, n, 1e-10, nil)
		root := factor.InverseRoot(nil)
		for i := range n {
			expected := make([]float64, n)
			expected[i] = 1
			factor.Solve(expected)
			for j := range n {
				if actual := kernel.Dot(root[i*n:][:n], root[j*n:]); !(math.Abs(actual-expected[j]) < 1e-10) {
					t.Fatalf("size %d: entry (%d, %d) is %v, expected %v", n, i, j, actual, expected[j])
				}
			}
		}
	}
}
