package glm

import (
	"math"
	"slices"

	"github.com/descent/descent/internal/kernel"
	"github.com/descent/descent/internal/linalg"
)

// proximalStep sets step to the minimiser of gᵀs + ½sᵀHs + Σ l1·|θ+s|, by coordinate descent, and returns
// the decrease. It stops once a sweep adds less than tolerance times that. residual is a buffer.
func proximalStep(matrix *linalg.Arrowhead, step, residual, theta, grad, l1 []float64, tolerance float64) (decrease float64) {
	const maxWork = 2e8
	n, border := len(theta), matrix.Border
	copy(step, theta) // the point itself until the end, so that zeros are exact
	copy(residual, grad)
	activeOnly, sweeps := false, 0
	for work := 0; work < maxWork; work += 10 * n {
		var sweepDecrease float64
		active := 0
		for j, old := range step {
			curvature := *matrix.Diagonal(j)
			if curvature <= 0 || activeOnly && old == 0 {
				continue
			}
			target := old - residual[j]/curvature
			moved := math.Copysign(max(0, math.Abs(target)-l1[j]/curvature), target)
			if change := moved - old; math.Abs(change) > 0x1p-51*math.Abs(old) {
				step[j] = moved
				matrix.AddColumn(residual, change, j)
				sweepDecrease += curvature * change * change / 2
				work, active = work+border, active+1
			}
		}
		// Coordinate descent is slow on collinear features, so it runs only for the cost of a factorisation.
		sweeps++
		activeBorder := min(active, border)
		if sweeps > 10+activeBorder*activeBorder/(10*border+1) {
			sweepDecrease += minimizeOnFace(matrix, step, residual, l1)
			sweeps, work = 0, work+active*activeBorder*activeBorder/10
		}
		decrease += sweepDecrease
		converged := !(sweepDecrease > tolerance*decrease)
		if converged && !activeOnly {
			break
		}
		activeOnly = !converged
	}
	kernel.Sub(step, step, theta)
	return decrease
}

// minimizeOnFace moves x towards the minimum of the same model among points with its signs, and returns the decrease.
// A coordinate that reaches zero stays there.
func minimizeOnFace(matrix *linalg.Arrowhead, x, residual, l1 []float64) (decrease float64) {
	const damping = 1e-11 // turns a flat direction into a long step, which ends where a coordinate reaches zero
	var face []int
	for j, v := range x {
		if *matrix.Diagonal(j) > 0 && (v != 0 || l1[j] == 0) {
			face = append(face, j)
		}
	}
	submatrix, point, weights, direction := matrix.Submatrix(face), gatherValues(x, face), gatherValues(l1, face), make([]float64, len(face))
	for i, j := range face {
		*submatrix.Diagonal(i) *= 1 + damping
		direction[i] = -residual[j] - math.Copysign(l1[j], x[j])
	}
	stepWithSignConstraints(submatrix.FactorizeInPlace(pivotTolerance, nil), point, direction, weights)
	moved := slices.Clone(residual)
	for i, j := range face {
		matrix.AddColumn(moved, point[i]-x[j], j)
	}
	for i, j := range face {
		decrease -= (point[i]-x[j])*(residual[j]+moved[j])/2 + l1[j]*(math.Abs(point[i])-math.Abs(x[j]))
	}
	if !(decrease > 0) { // rounding error dominates
		return 0
	}
	copy(residual, moved)
	for i, j := range face {
		x[j] = point[i]
	}
	return decrease
}

// stepWithSignConstraints takes the Newton step for the negative gradient d. Wherever a penalised
// coordinate reaches zero, it continues with that coordinate fixed.
func stepWithSignConstraints(f *linalg.ArrowheadFactor, x, d, l1 []float64) {
	var zeros []int
	var responses [][]float64 // each zero's column of the inverse, with the earlier zeros fixed
	f.Solve(d)
	for {
		length, blocked := 1.0, -1
		for i, v := range x {
			if l1[i] > 0 && v*d[i] < 0 && -v/d[i] < length {
				length, blocked = -v/d[i], i
			}
		}
		kernel.Axpy(length, d, x)
		if blocked < 0 {
			return
		}
		response := make([]float64, len(x))
		response[blocked] = 1
		f.Solve(response)
		for k, i := range zeros {
			kernel.Axpy(-response[i]/responses[k][i], responses[k], response)
			response[i] = 0
		}
		kernel.Scale(1-length, d)
		kernel.Axpy(-d[blocked]/response[blocked], response, d)
		x[blocked], d[blocked] = 0, 0
		zeros, responses = append(zeros, blocked), append(responses, response)
	}
}

// l1Weights is the L1 penalty on each coordinate.
func (p *problem[T]) l1Weights() []float64 {
	weights := make([]float64, p.size())
	for c := range p.outputs {
		kernel.ScaleTo(p.output(weights, c), p.l1, p.penaltyScale)
	}
	return weights
}

// minNormSubgradient sets dst to the subgradient of least norm of the objective with its L1 penalty.
func minNormSubgradient(dst, theta, grad, l1 []float64) {
	for j, g := range grad {
		if theta[j] != 0 {
			dst[j] = g + math.Copysign(l1[j], theta[j])
		} else {
			dst[j] = math.Copysign(max(0, math.Abs(g)-l1[j]), g)
		}
	}
}
