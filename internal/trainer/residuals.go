package trainer

import (
	"cmp"
	"math"
	"slices"

	"github.com/descent/descent/internal/cluster"
)

// NormalMAD is the median absolute value of a standard normal variable.
const NormalMAD = 0.6744897501960817

// Residuals holds the residuals of a sample of rows. Its fields are exported so that ranks can exchange it.
type Residuals struct {
	Rows                          []weightedResidual
	Weight, SumAbs, SumAbsTargets float64 // weighted sums
}

type weightedResidual struct{ Value, Weight float64 }

// Add takes outputs z and targets y. Empty weights are ones.
func (r *Residuals) Add(z, y, weights []float64) {
	for i, target := range y {
		row := weightedResidual{target - z[i], weightAt(weights, i)}
		r.Rows = append(r.Rows, row)
		r.Weight += row.Weight
		r.SumAbs += row.Weight * math.Abs(row.Value)
		r.SumAbsTargets += row.Weight * math.Abs(target)
	}
}

func weightAt(weights []float64, row int) float64 {
	if len(weights) == 0 {
		return 1
	}
	return weights[row]
}

// AllGather returns the residuals of all ranks. communicator may be nil.
func (r *Residuals) AllGather(communicator *cluster.Communicator) *Residuals {
	var all Residuals
	for _, part := range cluster.Gather(communicator, *r) {
		all = Residuals{append(all.Rows, part.Rows...), all.Weight + part.Weight, all.SumAbs + part.SumAbs, all.SumAbsTargets + part.SumAbsTargets}
	}
	return &all
}

// Scale estimates the standard deviation from the weighted median absolute
// residual. It is positive even where most residuals are zero.
func (r *Residuals) Scale() float64 {
	const minOfMeanResidual, minOfMeanTarget, minScale = 1e-6, 1e-9, 1e-150
	slices.SortFunc(r.Rows, func(a, b weightedResidual) int { return cmp.Compare(math.Abs(a.Value), math.Abs(b.Value)) })
	var cumulative, median float64
	for _, row := range r.Rows {
		median = math.Abs(row.Value)
		cumulative += row.Weight
		if cumulative >= r.Weight/2 {
			break
		}
	}
	return max(median/NormalMAD, minOfMeanResidual*r.SumAbs/r.Weight, minOfMeanTarget*r.SumAbsTargets/r.Weight, minScale)
}
