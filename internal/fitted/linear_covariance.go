package fitted

import (
	"errors"
	"slices"

	"github.com/descent/descent/internal/block"
	"github.com/descent/descent/internal/kernel"
	"github.com/descent/descent/internal/pool"
	"github.com/descent/descent/internal/schema"
	"github.com/descent/descent/internal/tensorfile"
)

// MaxCovarianceValues bounds the covariance that a model stores for its prediction intervals to 2 MiB.
const MaxCovarianceValues = 1 << 18

// A Covariance is that of the coefficients of a design row: 1, then (x − Centres)·Scales for the dense
// features, then the sparse ones. No row has two levels of one column, so for the column with the
// most levels it omits their covariances with each other.
type Covariance struct {
	Centres, Scales []float64

	width, firstLevel, levelCount int
	rows                          []float64 // the full row of each coordinate outside that column
	levelVariances                []float64
}

// NewCovariance allocates for a schema, or returns nil if that would exceed [MaxCovarianceValues].
func NewCovariance(s *schema.Schema) *Covariance {
	c := newCovarianceLayout(s)
	if c.countRowValues()+c.levelCount > MaxCovarianceValues {
		return nil
	}
	c.Centres, c.Scales = make([]float64, s.DenseCount()), make([]float64, s.DenseCount())
	c.rows, c.levelVariances = make([]float64, c.countRowValues()), make([]float64, c.levelCount)
	return c
}

func newCovarianceLayout(s *schema.Schema) *Covariance {
	width := 1 + s.DenseCount() + s.SparseCount()
	c := &Covariance{width: width, firstLevel: width}
	for _, span := range s.LevelSpans() {
		if count := span.Unseen + 1 - span.First; count > c.levelCount {
			c.firstLevel, c.levelCount = 1+s.DenseCount()+span.First, count
		}
	}
	return c
}

func (c *Covariance) countRowValues() int { return (c.width - c.levelCount) * c.width }

// findRow returns the row of a coordinate, or nil for a level of the column that has none.
func (c *Covariance) findRow(j int) []float64 {
	switch {
	case j < c.firstLevel:
		return c.rows[j*c.width:][:c.width]
	case j < c.firstLevel+c.levelCount:
		return nil
	}
	return c.rows[(j-c.levelCount)*c.width:][:c.width]
}

// Fill sets the covariance to factor·left·rightᵀ plus a diagonal.
func (c *Covariance) Fill(left, right []float64, factor float64, diagonal []float64, workers *pool.Pool) {
	n := c.width
	var workspace kernel.Workspace[float64]
	for _, bounds := range [][2]int{{0, c.firstLevel}, {c.firstLevel + c.levelCount, n}} {
		if first, count := bounds[0], bounds[1]-bounds[0]; count > 0 {
			kernel.Gemm(&kernel.Product[float64]{
				M: count, N: n, K: n, A: kernel.Matrix[float64]{Data: left[first*n:], Stride: n}, B: kernel.Matrix[float64]{Data: right, Stride: n, Trans: true},
				C: kernel.Matrix[float64]{Data: c.findRow(first)[:count*n], Stride: n},
			}, &workspace, workers)
		}
	}
	kernel.Scale(factor, c.rows)
	for j, added := range diagonal {
		if row := c.findRow(j); row != nil {
			row[j] += added
		} else {
			c.levelVariances[j-c.firstLevel] = factor*kernel.Dot(left[j*n:][:n], right[j*n:]) + added
		}
	}
}

// newVarianceEvaluator returns a function for one goroutine, which sets the variance of each row's output.
func (c *Covariance) newVarianceEvaluator() Evaluator {
	u := make([]float64, 1+len(c.Centres))
	u[0] = 1
	return func(variances []float64, rows *block.Block[float64]) {
		for r := range rows.Rows {
			kernel.Sub(u[1:], rows.Row(r), c.Centres)
			kernel.Mul(u[1:], u[1:], c.Scales)
			indices, values := rows.SparseRow(r)
			variances[r] = c.computeVariance(u, indices, values)
		}
	}
}

// computeVariance is the quadratic form of a design row with the dense part u.
func (c *Covariance) computeVariance(u []float64, indices []int32, values []float64) (variance float64) {
	for j, v := range u {
		variance += v * kernel.Dot(u, c.findRow(j))
	}
	for a, feature := range indices {
		j := len(u) + int(feature)
		var crossTerms float64 // with the dense features and the earlier entries
		for k, v := range u {
			crossTerms += v * c.rows[k*c.width+j]
		}
		for b, other := range indices[:a] {
			crossTerms += block.ValueAt(values, b) * c.at(j, len(u)+int(other))
		}
		v := block.ValueAt(values, a)
		variance += v * (2*crossTerms + v*c.at(j, j))
	}
	return variance
}

func (c *Covariance) at(i, j int) float64 {
	if row := c.findRow(i); row != nil {
		return row[j]
	}
	if row := c.findRow(j); row != nil {
		return row[i]
	}
	return c.levelVariances[i-c.firstLevel]
}

func (c *Covariance) store(f *tensorfile.File) {
	tensorfile.Put(f, "covariance.centre", c.Centres)
	tensorfile.Put(f, "covariance.scale", c.Scales)
	tensorfile.Put(f, "covariance.rows", c.rows, c.width-c.levelCount, c.width)
	tensorfile.Put(f, "covariance.levels", c.levelVariances)
}

// loadCovariance returns nil if the file has none.
func loadCovariance(f *tensorfile.File, s *schema.Schema) (c *Covariance, err error) {
	if slices.Contains(f.Names(), "covariance.rows") {
		var errs [4]error
		c = newCovarianceLayout(s)
		c.Centres, errs[0] = tensorfile.Get[float64](f, "covariance.centre", s.DenseCount())
		c.Scales, errs[1] = tensorfile.Get[float64](f, "covariance.scale", s.DenseCount())
		c.rows, errs[2] = tensorfile.Get[float64](f, "covariance.rows", c.countRowValues())
		c.levelVariances, errs[3] = tensorfile.Get[float64](f, "covariance.levels", c.levelCount)
		err = errors.Join(errs[:]...)
	}
	return c, err
}

// getOptional is [tensorfile.Get] for a tensor that may be absent.
func getOptional[E tensorfile.Element](f *tensorfile.File, name string, count int) (values []E, err error) {
	if slices.Contains(f.Names(), name) {
		values, err = tensorfile.Get[E](f, name, count)
	}
	return values, err
}

// putOptional omits an empty tensor.
func putOptional[E tensorfile.Element](f *tensorfile.File, name string, values []E) {
	if len(values) > 0 {
		tensorfile.Put(f, name, values)
	}
}
