package fitted

import (
	"errors"
	"math"

	"github.com/descent/descent/autodiff"
	"github.com/descent/descent/internal/block"
	"github.com/descent/descent/internal/num"
	"github.com/descent/descent/internal/tensorfile"
)

const (
	// MaxKnots is the limit for one feature.
	MaxKnots = math.MaxUint8
	// knotGridCells is the size of the uniform grid that replaces a binary search of the knots.
	knotGridCells = 512
)

// Knots define a basis of linear B-splines on scaled dense features. A value between two knots has
// two non-zero basis functions, which sum to 1. A value outside a feature's knots counts as the nearest.
type Knots struct {
	Positions []float32 // ascending within each feature
	Counts    []int32   // for each dense feature: 0, or from 2 to MaxKnots

	inverseWidths []float32 // of the interval that starts at each knot
	features      []featureKnots
}

type featureKnots struct {
	column, first, last     int32 // the latter two are indices in Positions
	low, high, cellsPerUnit float32
	// grid has, for each cell, the number of inner knots in lower cells.
	grid [knotGridCells + 1]uint8
}

func (f *featureKnots) gridCell(z float32) int { return int((z - f.low) * f.cellsPerUnit) }

var errInvalidKnots = errors.New("the knots of its splines do not ascend, or do not match their counts")

// NewKnots checks and retains its arguments. At least one feature must have knots.
func NewKnots(positions []float32, counts []int32) (*Knots, error) {
	k := &Knots{Positions: positions, Counts: counts, inverseWidths: make([]float32, len(positions))}
	var first int32
	for column, count := range counts {
		if count == 0 {
			continue
		}
		if count < 2 || count > MaxKnots || int(first+count) > len(positions) {
			return nil, errInvalidKnots
		}
		f := featureKnots{column: int32(column), first: first, last: first + count - 1, low: positions[first], high: positions[first+count-1]}
		f.cellsPerUnit = knotGridCells / (f.high - f.low)
		for i := f.first; i < f.last; i++ {
			k.inverseWidths[i] = 1 / (positions[i+1] - positions[i])
			if !(k.inverseWidths[i] > 0 && f.cellsPerUnit > 0) || !num.Finite(float64(k.inverseWidths[i]+f.cellsPerUnit)) {
				return nil, errInvalidKnots
			}
		}
		inner, below := positions[f.first+1:f.last], 0
		for cell := range f.grid {
			for below < len(inner) && f.gridCell(inner[below]) < cell {
				below++
			}
			f.grid[cell] = uint8(below)
		}
		k.features, first = append(k.features, f), first+count
	}
	if first == 0 || int(first) != len(positions) {
		return nil, errInvalidKnots
	}
	return k, nil
}

// Count returns the number of basis functions.
func (k *Knots) Count() int { return len(k.Positions) }

// basisRows are the non-zero basis functions of some rows, in CSR form.
type basisRows struct {
	starts  []int
	indices []int32
	values  []float32
}

func (k *Knots) evaluateBasis(b *basisRows, rows *block.Block[float32]) {
	stride := 2 * len(k.features)
	for len(b.starts) <= rows.Rows {
		b.starts = append(b.starts, stride*len(b.starts))
	}
	b.starts, b.indices, b.values = b.starts[:rows.Rows+1], block.Resize(b.indices, rows.Rows*stride), block.Resize(b.values, rows.Rows*stride)
	positions, inverseWidths, indices, values := k.Positions, k.inverseWidths, b.indices, b.values
	for j := range k.features {
		f := &k.features[j]
		for cell, entry := int(f.column), 2*j; cell < len(rows.Dense); cell, entry = cell+rows.Columns, entry+stride {
			z := rows.Dense[cell]
			if !(z >= f.low) { // NaN too, which the dense weights propagate
				z = f.low
			} else if z > f.high {
				z = f.high
			}
			i := f.first + int32(f.grid[f.gridCell(z)])
			for z > positions[i+1] {
				i++
			}
			fraction := (z - positions[i]) * inverseWidths[i]
			indices[entry], indices[entry+1] = i, i+1
			values[entry], values[entry+1] = 1-fraction, fraction
		}
	}
}

// traceBasis computes all basis functions by dense operations, as the lesser of a rising and a falling line.
func (k *Knots) traceBasis(dense autodiff.Value) autodiff.Value {
	g, count := dense.Graph(), k.Count()
	selection, negatedPositions := make([]float64, len(k.Counts)*count), make([]float64, count)
	risingSlopes, fallingSlopes := make([]float64, count), make([]float64, count)
	for _, f := range k.features {
		for i := f.first; i <= f.last; i++ {
			selection[int(f.column)*count+int(i)], negatedPositions[i] = 1, -float64(k.Positions[i])
			if i < f.last {
				risingSlopes[i+1], fallingSlopes[i] = float64(k.inverseWidths[i]), -float64(k.inverseWidths[i])
			}
		}
	}
	distances := dense.Affine(g.Data(selection, len(k.Counts), count), g.Data(negatedPositions))
	return distances.Mul(g.Data(risingSlopes)).Min(distances.Mul(g.Data(fallingSlopes))).Shift(1).ReLU()
}

func (k *Knots) store(f *tensorfile.File) {
	tensorfile.Put(f, "input.knots", k.Positions)
	tensorfile.Put(f, "input.knot_counts", k.Counts)
}

// loadKnots returns nil for a network without splines.
func loadKnots(f *tensorfile.File, d *Description) (knots *Knots, err error) {
	if !d.Network.hasSplines() {
		return knots, nil
	}
	positions, positionsErr := tensorfile.Get[float32](f, "input.knots", -1)
	counts, countsErr := tensorfile.Get[int32](f, "input.knot_counts", d.Schema.DenseCount())
	if err := errors.Join(positionsErr, countsErr); err != nil {
		return nil, err
	}
	return NewKnots(positions, counts)
}
