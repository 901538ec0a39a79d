package mlp

import (
	"math"
	"slices"

	"github.com/descent/descent/internal/block"
	"github.com/descent/descent/internal/fitted"
	"github.com/descent/descent/internal/kernel"
	"github.com/descent/descent/internal/linalg"
	"github.com/descent/descent/internal/loss"
	"github.com/descent/descent/internal/pool"
	"github.com/descent/descent/internal/store"
	"github.com/descent/descent/internal/trainer"
)

const (
	// maxMatchedOutputs bounds the Hessian of the output biases.
	maxMatchedOutputs = 256
	// maxExtrapolatedShift is the largest shift whose effect is taken from derivatives, without another pass.
	maxExtrapolatedShift = 0.01
	outputTileRows       = 128
)

// A TotalMatcher shifts a network's outputs so that its predicted total equals the actual one.
// Early stopping and averaging leave the output bias off its optimum, where a linear model's is exact.
type TotalMatcher[T kernel.Float] struct {
	Workers       *pool.Pool
	Loss          loss.Function
	Deadline      trainer.Deadline
	Data, HeldOut *store.Data[T] // HeldOut may be nil
	// IncludeHeldOut matches the total of both sets, rather than of Data.
	IncludeHeldOut bool
}

// A Match has the mean losses before and after the shift.
type Match struct {
	Measured                       bool // false if the deadline passed first, which leaves the network as it was
	InitialLoss, Loss, HeldOutLoss float64
}

// predictsMean reports whether a loss has a total to match.
func predictsMean(f loss.Function, outputs int) bool {
	return f.Family().Dispersion != loss.NoLikelihood && outputs <= maxMatchedOutputs
}

// Match changes the network. Under a loss that does not predict a mean, it only measures.
func (m *TotalMatcher[T]) Match(network *fitted.Network) (Match, error) {
	const maxPasses = 8
	match := Match{HeldOutLoss: math.NaN()}
	for pass := 0; pass < maxPasses && !m.Deadline.Exceeded(); pass++ {
		training, err := m.measure(network, m.Data)
		if err != nil {
			return Match{}, err
		}
		matched, heldOut := training, biasSums{}
		if m.HeldOut != nil {
			if heldOut, err = m.measure(network, m.HeldOut); err != nil {
				return Match{}, err
			}
			if m.IncludeHeldOut {
				matched.values = slices.Clone(training.values)
				kernel.Add(matched.values, matched.values, heldOut.values)
			}
		}
		if m.Deadline.Exceeded() {
			break
		}
		shifts := matched.solveShifts(m.Loss)
		if pass == 0 {
			match.InitialLoss = training.extrapolateLoss(make([]float64, len(shifts)))
		}
		network.ShiftOutputs(shifts)
		match.Measured, match.Loss = true, training.extrapolateLoss(shifts)
		if m.HeldOut != nil {
			match.HeldOutLoss = heldOut.extrapolateLoss(shifts)
		}
		if m.Loss.Family().Quadratic || kernel.MaxAbs(shifts) <= maxExtrapolatedShift {
			break
		}
	}
	return match, nil
}

// biasSums are weighted sums over rows: four scalars, then the gradient and the Hessian of the loss in the output biases.
type biasSums struct {
	outputs int
	values  []float64
}

const (
	weightSum = iota
	lossSum
	actualSum // this and the next only under a log link
	predictedSum
	scalarSums
)

func newBiasSums(outputs int) biasSums {
	side := outputs
	if outputs > maxMatchedOutputs {
		side = 0
	}
	return biasSums{outputs, make([]float64, scalarSums+outputs+side*side)}
}

func (s biasSums) gradient() []float64 { return s.values[scalarSums:][:s.outputs] }
func (s biasSums) hessian() []float64  { return s.values[scalarSums+s.outputs:] }

func (m *TotalMatcher[T]) measure(network *fitted.Network, data *store.Data[T]) (biasSums, error) {
	local, total := data.LocalData(), newBiasSums(m.Loss.Kind.Outputs(len(data.Schema().Classes)))
	partials := make([]biasSums, local.GroupCount(len(total.values)))
	for i := range partials {
		partials[i] = newBiasSums(total.outputs)
	}
	visitors := make([]store.Visitor[T], m.Workers.Size())
	err := local.Reader(m.Workers).Each(len(partials), outputTileRows, func(worker, group int, tile *block.Block[T]) {
		if visitors[worker] == nil {
			visitors[worker] = m.newAccumulator(network, partials)
		}
		if !m.Deadline.ExceededLocally() {
			visitors[worker](worker, group, tile)
		}
	})
	for _, partial := range partials {
		kernel.Add(total.values, total.values, partial.values)
	}
	data.Communicator().Sum(total.values)
	return total, err
}

// newAccumulator returns a visitor, for one goroutine, that adds each tile to the sums of its group.
func (m *TotalMatcher[T]) newAccumulator(network *fitted.Network, partials []biasSums) store.Visitor[T] {
	var sums biasSums
	var z, scratch []float64
	evaluate := network.NewEvaluator()
	visit := store.InUserUnits[T](m.Data.Transform(), func(rows *block.Block[float64]) {
		z, scratch = block.Resize(z, sums.outputs*rows.Rows), block.Resize(scratch, 2*sums.outputs*rows.Rows)
		evaluate(z, rows)
		sums.add(m.Loss, z, rows, scratch)
	})
	return func(worker, group int, tile *block.Block[T]) {
		sums = partials[group]
		visit(worker, group, tile)
	}
}

func (s biasSums) add(f loss.Function, z []float64, rows *block.Block[float64], scratch []float64) {
	n, family := rows.Rows, f.Family()
	h, weighted := scratch[:len(z)], scratch[len(z):]
	s.values[weightSum] += rows.TotalWeight()
	s.values[lossSum] += f.Evaluate(weighted, z, rows.Y, rows.Weights)
	if !predictsMean(f, s.outputs) {
		return
	}
	for c := range s.outputs {
		s.gradient()[c] += kernel.Sum(weighted[c*n:][:n])
	}
	f.Hessian(h, z, rows.Y)
	for c := range s.outputs {
		column := weighted[c*n:][:n]
		copy(column, h[c*n:])
		if len(rows.Weights) > 0 {
			kernel.MulZ(column, column, rows.Weights)
		}
		s.hessian()[c*s.outputs+c] += kernel.Sum(column)
		for other := 0; family.Coupled && other <= c; other++ { // the lower triangle
			s.hessian()[c*s.outputs+other] -= kernel.Dot(column, h[other*n:][:n])
		}
	}
	if family.Link != loss.LogLink {
		return
	}
	kernel.Exp(h, z)
	for r, y := range rows.Y {
		if weight := rows.Weight(r); weight > 0 {
			s.values[actualSum] += weight * y
			s.values[predictedSum] += weight * h[r]
		}
	}
}

// solveShifts is exact under a log link. The other links are canonical: the gradient is the
// predicted total less the actual one, and a Newton step approaches its zero.
func (s biasSums) solveShifts(f loss.Function) []float64 {
	const ridge, maxLogitShift = 1e-6, 1 // the ridge is relative to the total weight
	shifts, family := make([]float64, s.outputs), f.Family()
	factor := linalg.NewCholesky(min(s.outputs, maxMatchedOutputs))
	switch {
	case !predictsMean(f, s.outputs):
	case family.Link == loss.LogLink:
		shifts[0] = math.Log(s.values[actualSum] / s.values[predictedSum])
	case family.Quadratic:
		shifts[0] = -s.gradient()[0] / s.hessian()[0]
	case factor.Factorize(s.hessian(), s.outputs, ridge*s.values[weightSum]):
		kernel.ScaleTo(shifts, -1, s.gradient())
		factor.Solve(shifts)
		kernel.Scale(min(1, maxLogitShift/kernel.MaxAbs(shifts)), shifts)
	}
	if !(kernel.MaxAbs(shifts) < math.Inf(1)) {
		clear(shifts)
	}
	return shifts
}

// extrapolateLoss returns the mean loss after the shifts, to second order.
func (s biasSums) extrapolateLoss(shifts []float64) float64 {
	sum := s.values[lossSum]
	for c, shift := range shifts {
		if shift != 0 {
			row := s.hessian()[c*s.outputs:]
			sum += shift * (s.gradient()[c] + kernel.Dot(row[:c], shifts[:c]) + row[c]*shift/2)
		}
	}
	return sum / s.values[weightSum]
}

// Predictions are a model's outputs for some rows, laid out by output and then by row. Offsets may be empty.
type Predictions struct{ Z, Y, Weights, Offsets []float64 }

// Predict applies a model to the rows that have weight. Every rank gets all of them, so the data should be a sample.
func Predict[T kernel.Float](body fitted.Body, outputs int, data *store.Data[T]) (p Predictions, err error) {
	columns, evaluate := make([][]float64, outputs), body.NewEvaluator()
	var z []float64
	err = data.Reader(nil).Each(1, outputTileRows, store.InUserUnits[T](data.Transform(), func(rows *block.Block[float64]) {
		z = block.Resize(z, outputs*rows.Rows)
		evaluate(z, rows)
		for r, y := range rows.Y {
			if rows.Weight(r) == 0 {
				continue
			}
			p.Y, p.Weights = append(p.Y, y), append(p.Weights, rows.Weight(r))
			if len(rows.Offsets) > 0 {
				p.Offsets = append(p.Offsets, rows.Offsets[r])
			}
			for c := range columns {
				columns[c] = append(columns[c], z[c*rows.Rows+r])
			}
		}
	}))
	p.Z = slices.Concat(columns...)
	return p, err
}

// EstimateAlpha returns the negative binomial dispersion of the targets about the predictions.
func (p Predictions) EstimateAlpha() float64 {
	return trainer.EstimateAlpha(0, func(alpha float64) (score, curvature float64) {
		return loss.AlphaDerivatives(alpha, p.Z, p.Y, p.Weights)
	})
}
