package glm

import (
	"math"
	"slices"

	"github.com/descent/descent/internal/fitted"
	"github.com/descent/descent/internal/kernel"
	"github.com/descent/descent/internal/pool"
)

// A covariance is that of θ, as factor·left·rightᵀ. right is the upper-triangular root of the inverse Hessian.
// Without a sandwich, left is the same matrix, so a variance is a sum of squares and does not cancel.
type covariance struct {
	*coordinates
	factor      float64
	left, right []float64
}

func (c *covariance) row(matrix []float64, i int) []float64 { return matrix[i*c.size():][:c.size()] }

// variance is that of coordinate i.
func (c *covariance) variance(i int) float64 {
	return c.factor * max(0, kernel.Dot(c.row(c.left, i), c.row(c.right, i)))
}

// applyMeat turns R·Rᵀ into the sandwich R·(Rᵀ·B·R)·Rᵀ, and overwrites B.
func (c *covariance) applyMeat(meat []float64, workers *pool.Pool, isTruncated func() bool) {
	const panelRows = 256
	n := c.size()
	c.left = make([]float64, n*n)
	root, middle, result := kernel.Matrix[float64]{Data: c.right, Stride: n}, kernel.Matrix[float64]{Data: meat, Stride: n}, kernel.Matrix[float64]{Data: c.left, Stride: n}
	var workspace kernel.Workspace[float64]
	for _, step := range [][3]kernel.Matrix[float64]{{middle, root, result}, {root.T(), result, middle}, {root, middle, result}} {
		for first := 0; first < n && !isTruncated(); first += panelRows {
			a, product := step[0], step[2]
			if a.Trans {
				a.Data = a.Data[first:]
			} else {
				a.Data = a.Data[first*n:]
			}
			product.Data = product.Data[first*n:]
			kernel.Gemm(&kernel.Product[float64]{M: min(panelRows, n-first), N: n, K: n, A: a, B: step[1], C: product}, &workspace, workers)
		}
	}
}

// combineRows returns the rows of left and right for the linear combination of the coordinates from first on.
func (c *covariance) combineRows(first int, weights []float64) (left, right []float64) {
	left, right = make([]float64, c.size()), make([]float64, c.size())
	for i, weight := range weights {
		kernel.Axpy(weight, c.row(c.left, first+i), left)
		kernel.Axpy(weight, c.row(c.right, first+i), right)
	}
	return left, right
}

// computeStdErrors returns those of the coefficients in the user's units. They are NaN for one that is pinned or separates.
func (c *covariance) computeStdErrors(separating []int32) []float64 {
	stdErrors, interceptForm := slices.Repeat([]float64{math.NaN()}, c.size()), make([]float64, 1+c.dense)
	c.setCoefficientForm(interceptForm, 0)
	magnitude := kernel.MaxAbs(interceptForm) // factored out, so that extreme units do not overflow when squared
	kernel.Scale(1/magnitude, interceptForm)
	for i := range stdErrors {
		j := i % c.width
		_, separates := slices.BinarySearch(separating, int32(j))
		switch {
		case separates || c.row(c.right, i)[i] == 0:
		case j == 0:
			stdErrors[i] = magnitude * math.Sqrt(c.factor*max(0, kernel.Dot(c.combineRows(i, interceptForm))))
		default:
			stdErrors[i] = c.userScale(j) * math.Sqrt(c.variance(i))
		}
	}
	return stdErrors
}

// exportCovariance returns what the model stores for prediction intervals, or nil if it can have none. It changes c.
func (f *fitter[T]) exportCovariance(c *covariance, body *fitted.Linear) *fitted.Covariance {
	p, spans := f.all, f.all.data.Schema().LevelSpans()
	denseSeparates := len(body.Separating) > 0 && int(body.Separating[0]) <= p.dense
	if !fitted.SupportsIntervals(f.Loss) || f.identification.illConditioned || denseSeparates {
		return nil
	}
	stored := fitted.NewCovariance(p.data.Schema())
	if stored == nil {
		return nil
	}
	for feature := range p.dense {
		stored.Centres[feature] = (p.centre[feature] - p.rawZero(feature)) / p.transform.Scale[feature]
		stored.Scales[feature] = p.userScale(1 + feature)
	}
	// A level that training never saw has the mean effect, and is as uncertain as the levels are spread.
	addedVariances := make([]float64, p.width)
	for _, span := range spans {
		first, shares := 1+p.dense+span.First, p.sparseMean[span.First:span.Unseen]
		left, right := c.combineRows(first, shares)
		var spread float64
		for level, share := range shares {
			deviation := body.Map.Sparse[span.First+level] - body.Map.Sparse[span.Unseen]
			spread += share * deviation * deviation
		}
		for level := range len(shares) + 1 {
			if level == len(shares) || shares[level] == 0 {
				copy(c.row(c.left, first+level), left)
				copy(c.row(c.right, first+level), right)
				addedVariances[first+level] = spread
			}
		}
	}
	for _, j := range body.Separating {
		addedVariances[j] = math.NaN()
	}
	stored.Fill(c.left, c.right, c.factor, addedVariances, p.workers)
	return stored
}
