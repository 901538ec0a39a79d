package glm

import (
	"math"

	"github.com/descent/descent"
	"github.com/descent/descent/internal/block"
	"github.com/descent/descent/internal/kernel"
)

// fastDecayRows is for how many rows a coordinate's rate falls as 1/n, which is best
// for independent features. It then falls as 1/√n, which correlated ones need.
const fastDecayRows = 30

// priorRows is how many rows' worth of curvature a coordinate starts with.
const priorRows = 1

// A rowUpdater makes one update for each row, at a cost in proportion to the row's
// non-zeros. Each coordinate's rate is the inverse of the curvature that it has
// accumulated, which needs no tuning and does not depend on units. A row also
// takes its share of its own features' penalties, so no other coordinate is touched.
type rowUpdater[T kernel.Float] struct {
	*problem[T]
	seed           uint64
	epoch          int
	typicalHessian float64 // curvature of a row's loss

	states     []coordinateState[T]
	intercepts []float64 // when the sweep began; their states hold only the change, which T has digits for

	denseIndices []int32 // the states of the intercept and dense features

	// The entries of the current row, dense first, and then their coordinates, output by output.
	u, w, curvature, ridges, direction []T
	z, gradients, sensitivity          []float64

	seenOutputs   []float64 // the outputs that a block's rows had before their updates
	rate, lossSum float64
}

// A coordinateState holds all that an update reads, within one cache line.
type coordinateState[T kernel.Float] struct {
	value        T
	curvature    T // the penalty's curvature, and the data's so far; infinite if pinned
	ridge, lasso T // times u², a row's share of each penalty
}

func (f namedRun[T]) runRowUpdates(start []float64) (result, error) {
	p, k := f.all, f.all.outputs
	s := &rowUpdater[T]{
		problem: p, seed: f.Recipe.Seed, typicalHessian: f.hessianBound(), states: make([]coordinateState[T], p.size()),
		intercepts: make([]float64, k), z: make([]float64, k), gradients: make([]float64, k), sensitivity: make([]float64, k),
	}
	for j := range 1 + p.dense {
		s.denseIndices = append(s.denseIndices, int32(j))
	}
	opts := []descent.Option{descent.Sweep{Rate: 1}, descent.Linear{}, descent.SaveState[float64](s)}
	if r := &f.Recipe; r.Epochs == 0 && len(r.Rules) == 0 {
		const minEpochs, maxEpochs, rowVisits = 20, 1000, 2_000_000
		opts = append(opts, descent.Epochs(min(max(minEpochs, rowVisits/p.data.Rows()), maxEpochs)))
	}
	return f.runMain(s, start, nil, opts...)
}

// Value implements [descent.Valuer], with the penalties, which the engine leaves to a sweeper.
func (s *rowUpdater[T]) Value(theta []float64) float64 {
	return s.meanLoss(s.loss, theta) + s.penaltyAt(theta)
}

// Evaluate includes the L1 penalty for the same reason.
func (s *rowUpdater[T]) Evaluate(theta, grad []float64) float64 {
	value := s.problem.Evaluate(theta, grad)
	if s.l1 == 0 {
		return value
	}
	minNormSubgradient(grad, theta, grad, s.l1Weights())
	return s.Value(theta)
}

func (s *rowUpdater[T]) penaltyAt(theta []float64) (sum float64) {
	for c := range s.outputs {
		for j, v := range s.output(theta, c) {
			sum += s.ridge[j]*v*v/2 + s.l1*s.penaltyScale[j]*math.Abs(v)
		}
	}
	return sum
}

// Slots implements [descent.Stateful].
func (s *rowUpdater[T]) Slots(slots *descent.Slots[float64]) {
	curvature := make([]float64, len(s.states))
	for i, c := range s.states {
		curvature[i] = float64(c.curvature)
	}
	slots.Floats("stiffness", curvature)
	slots.Int("epoch", &s.epoch)
	for i, v := range curvature {
		s.states[i].curvature = T(v)
	}
}

// Sweep implements [descent.Sweeper].
func (s *rowUpdater[T]) Sweep(theta []float64, rate float64) float64 {
	s.workers.ParallelFor(s.width, func(from, to int) { s.loadCoordinates(theta, from, to) })
	for c := range s.intercepts {
		s.intercepts[c], s.states[c*s.width].value = theta[c*s.width], 0
	}
	s.rate, s.lossSum = rate, 0
	s.recordError(s.localReader.Shuffled(s.seed, s.epoch, s.updateBlock))
	s.epoch++
	s.workers.ParallelFor(len(theta), func(from, to int) {
		for i, c := range s.states[from:to] {
			theta[from+i] = float64(c.value)
		}
	})
	for c, intercept := range s.intercepts {
		theta[c*s.width] += intercept
	}
	return s.lossSum/s.weight + s.penaltyAt(theta)
}

// loadCoordinates initialises a range of each output's coordinates for a sweep from θ.
func (s *rowUpdater[T]) loadCoordinates(theta []float64, from, to int) {
	rows := float64(s.data.Rows())
	for j := from; j < to; j++ {
		initial := coordinateState[T]{curvature: T(math.Inf(1))}
		if s.scale[j] != 0 {
			entry := s.meanSquare[j] // the mean square of the entries that are not zero
			if j > s.dense {
				entry /= s.sparseShare[j-1-s.dense]
			}
			initial.curvature = max(T(rows*s.ridge[j]+priorRows*s.typicalHessian*entry), 1e-30)
			initial.ridge, initial.lasso = T(s.ridge[j]/s.meanSquare[j]), T(s.l1*s.penaltyScale[j]/s.meanSquare[j])
		}
		for i := j; i < len(theta); i += s.width {
			c := &s.states[i]
			c.value, c.ridge, c.lasso = T(theta[i]), initial.ridge, initial.lasso
			c.curvature = max(c.curvature, initial.curvature)
		}
	}
}

func (s *rowUpdater[T]) updateBlock(rows *block.Block[T]) {
	s.seenOutputs = block.Resize(s.seenOutputs, 2*s.outputs*rows.Rows)
	seen, unused := s.seenOutputs[:len(s.seenOutputs)/2], s.seenOutputs[len(s.seenOutputs)/2:]
	for r := range rows.Rows {
		kernel.PrefetchAt(s.states[1+s.dense:], rows.PrefetchIndices(r))
		s.updateRow(rows, r)
		for c, z := range s.z {
			seen[c*rows.Rows+r] = z
		}
	}
	s.lossSum += s.loss.Evaluate(unused, seen, rows.Y, rows.Weights)
}

func (s *rowUpdater[T]) updateRow(rows *block.Block[T], r int) {
	n, denseCount := s.loadRow(rows, r), 1+s.dense
	sparse, _ := rows.SparseRow(r)
	for c := range s.outputs {
		states, offset := s.states[c*s.width:], c*n
		gatherCoordinates(s.w[offset:], s.curvature[offset:], s.ridges[offset:], states, s.denseIndices)
		gatherCoordinates(s.w[offset+denseCount:], s.curvature[offset+denseCount:], s.ridges[offset+denseCount:], states[denseCount:], sparse)
		kernel.Div(s.direction[offset:][:n], s.u, s.curvature[offset:])
		// The sensitivity is how far a unit gradient would move the row's own output.
		s.z[c], s.sensitivity[c] = s.intercepts[c]+kernel.Dot(s.u, s.w[offset:]), kernel.Dot(s.u, s.direction[offset:])
		if len(rows.Offsets) > 0 {
			s.z[c] += rows.Offsets[r]
		}
	}
	weight, y := rows.Weight(r)*float64(s.data.Rows())/s.weight, rows.Y[r:r+1]
	s.family.RowGradient(s.loss, s.gradients, s.z, y)
	for c, gradient := range s.gradients {
		states, offset := s.states[c*s.width:], c*n
		w, curvature, direction, h := s.w[offset:][:n], s.curvature[offset:], s.direction[offset:], weight*s.family.StepHessian(gradient, y[0], s.typicalHessian)
		// The step is implicit: it allows for the gradient's decrease as the row's own output moves.
		kernel.RowStep(w, curvature, s.ridges[offset:], s.u, direction, &kernel.RowScalars{
			Slope: s.rate * weight * gradient / (1 + s.rate*h*s.sensitivity[c]), Curvature: h, Penalised: s.rate * weight, Trust: fastDecayRows * s.typicalHessian,
		})
		if s.l1 > 0 {
			softThreshold(T(s.rate*weight), w, s.u, direction, states, s.denseIndices)
			softThreshold(T(s.rate*weight), w[denseCount:], s.u[denseCount:], direction[denseCount:], states[denseCount:], sparse)
		}
		scatterCoordinates(states, s.denseIndices, w, curvature)
		scatterCoordinates(states[denseCount:], sparse, w[denseCount:], curvature[denseCount:])
	}
}

// loadRow sets u to a row's entries, sizes the buffers for their coordinates, and counts them.
func (s *rowUpdater[T]) loadRow(rows *block.Block[T], r int) int {
	sparse, values := rows.SparseRow(r)
	denseCount, n := 1+s.dense, 1+s.dense+len(sparse)
	if size := s.outputs * n; size > len(s.w) {
		s.u, s.w, s.curvature, s.ridges, s.direction = make([]T, n), make([]T, size), make([]T, size), make([]T, size), make([]T, size)
	}
	s.u = s.u[:n]
	designRow(s.coordinates, s.u[:denseCount], rows, r)
	for i := denseCount + copy(s.u[denseCount:], values); i < n; i++ {
		s.u[i] = 1
	}
	return n
}

func gatherCoordinates[T kernel.Float](w, curvature, ridges []T, states []coordinateState[T], indices []int32) {
	w, curvature, ridges = w[:len(indices)], curvature[:len(indices)], ridges[:len(indices)]
	for i, j := range indices {
		c := &states[j]
		w[i], curvature[i], ridges[i] = c.value, c.curvature, c.ridge
	}
}

func scatterCoordinates[T kernel.Float](states []coordinateState[T], indices []int32, w, curvature []T) {
	w, curvature = w[:len(indices)], curvature[:len(indices)]
	for i, j := range indices {
		c := &states[j]
		c.value, c.curvature = w[i], curvature[i]
	}
}

// softThreshold applies a share of a row's L1 penalty.
func softThreshold[T kernel.Float](share T, w, u, direction []T, states []coordinateState[T], indices []int32) {
	for i, j := range indices {
		threshold := share * direction[i] * u[i] * states[j].lasso
		w[i] -= min(max(w[i], -threshold), threshold)
	}
}
