package mlp

import (
	"math"
	"math/rand/v2"

	"github.com/descent/descent"
	"github.com/descent/descent/internal/kernel"
)

const (
	// gateGain multiplies a gate's parameter, and so its learning rate: unused columns must fade before they are memorised.
	gateGain = 16
	// curveGain likewise multiplies the increments of a curve, which are also divided by the root of their number.
	curveGain = 4
)

// A factoredLayer is the first layer of an ensemble's member as the optimizer sees it. Each column has a
// gate, which is a learned scale of all its weights. Each dense feature with knots has rank piecewise-linear
// curves, given by their increments so that a step changes them smoothly, and a row of weights for each curve.
//
// A step multiplies these factors out to the network's own parameters, whose cost for a row does not grow with the rank.
// The optimizer's vector is: the curves' weights, the network's parameters without its splines, the increments, the gates.
type factoredLayer struct {
	width, rank int
	columns     []factoredColumn
	// The lengths of the curves' weights, of the first layer's other weights, and of the splines that follow those in the network.
	curveWeightCount, weightCount, splineCount int
	incrementOffset, gateOffset                int

	params, grad      []float32 // of the network
	curves, curveGrad []float32 // knots × rank
	product           kernel.Product[float32]
	workspace         kernel.Workspace[float32]
}

// A factoredColumn is a dense feature, or the levels of a text column.
type factoredColumn struct {
	firstRow, rows   int // of the first layer's weights
	firstKnot, knots int
	curveWeights     int // their offset
}

func (r *run[T]) newFactoredLayer(params []float32, rank int) *factoredLayer {
	g, dense := r.graph, r.data.Dense()
	l := &factoredLayer{width: g.Layers[0].Bias.Len, rank: rank, splineCount: g.Splines.Len, params: params, grad: make([]float32, len(params))}
	l.weightCount = g.Layers[0].Bias.Offset - l.splineCount
	knotCount := 0
	for j := range dense {
		column := factoredColumn{firstRow: j, rows: 1, firstKnot: knotCount, curveWeights: l.curveWeightCount}
		if g.Knots != nil && g.Knots.Counts[j] > 0 {
			column.knots = int(g.Knots.Counts[j])
			knotCount, l.curveWeightCount = knotCount+column.knots, l.curveWeightCount+rank*l.width
		}
		l.columns = append(l.columns, column)
	}
	if r.embedding == nil {
		for _, span := range r.data.Schema().CellSpans() {
			l.columns = append(l.columns, factoredColumn{firstRow: dense + span.First, rows: span.Unseen + 1 - span.First})
		}
	}
	l.incrementOffset = l.offsetOf(len(params))
	l.gateOffset = l.incrementOffset + knotCount*rank
	l.curves, l.curveGrad = make([]float32, knotCount*rank), make([]float32, knotCount*rank)
	return l
}

// offsetOf converts the offset of a network's parameter that follows the splines to the optimizer's.
func (l *factoredLayer) offsetOf(networkOffset int) int {
	return l.curveWeightCount + networkOffset - l.splineCount
}

// initialFactors draws a first layer for rows of fanIn non-zeros, and takes the other layers from the network.
func (l *factoredLayer) initialFactors(seed uint64, fanIn int) []float32 {
	const weightNorm, incrementDeviation = 0.5, 0.1
	x, random := make([]float32, l.gateOffset+len(l.columns)), rand.New(rand.NewPCG(seed, 7))
	l.copyFromNetwork(x, l.params)
	deviation := weightNorm / math.Sqrt(float64(max(fanIn, 1)))
	for i := range l.curveWeightCount + l.weightCount {
		x[i] = float32(deviation * random.NormFloat64())
	}
	for i := l.incrementOffset; i < l.gateOffset; i++ {
		x[i] = float32(incrementDeviation * random.NormFloat64())
	}
	for i := l.gateOffset; i < len(x); i++ {
		x[i] = 1.0 / gateGain
	}
	return x
}

func (l *factoredLayer) copyFromNetwork(x, network []float32) {
	copy(x[l.curveWeightCount:], network[:l.weightCount])
	copy(x[l.curveWeightCount+l.weightCount:], network[l.weightCount+l.splineCount:])
}

// expand returns the network's parameters, which are valid until the next call.
func (l *factoredLayer) expand(x []float32) []float32 {
	copy(l.params[:l.weightCount], x[l.curveWeightCount:])
	copy(l.params[l.weightCount+l.splineCount:], x[l.curveWeightCount+l.weightCount:])
	for i, c := range l.columns {
		gate := gateGain * x[l.gateOffset+i]
		kernel.Scale(gate, l.params[c.firstRow*l.width:][:c.rows*l.width])
		if c.knots == 0 {
			continue
		}
		curves, gated := l.knotRows(l.curves, c), l.knotRows(l.curveGrad, c)
		sumIncrements(curves, l.knotRows(x[l.incrementOffset:], c), l.rank)
		kernel.ScaleTo(gated, gate, curves)
		l.multiply(l.splinesOf(l.params, c), c.knots, l.rank, matrix{Data: gated, Stride: l.rank}, l.curveWeightsOf(x, c))
	}
	return l.params
}

// pullBack sets grad from the network's gradient at the latest expansion, which was that of x.
func (l *factoredLayer) pullBack(grad, x []float32) {
	l.copyFromNetwork(grad, l.grad)
	for i, c := range l.columns {
		gate, offset := gateGain*x[l.gateOffset+i], l.curveWeightCount+c.firstRow*l.width
		rows := grad[offset:][:c.rows*l.width]
		gateGrad := kernel.Dot(rows, x[offset:][:len(rows)])
		kernel.Scale(gate, rows)
		if c.knots > 0 {
			splineGrad, weights, weightGrad := l.splinesOf(l.grad, c), l.curveWeightsOf(x, c), l.curveWeightsOf(grad, c)
			l.multiply(weightGrad, l.rank, c.knots, matrix{Data: l.knotRows(l.curves, c), Stride: l.rank}.T(), splineGrad)
			gateGrad += kernel.Dot(weightGrad.Data, weights.Data)
			kernel.Scale(gate, weightGrad.Data)
			curveGrad := l.knotRows(l.curveGrad, c)
			l.multiply(matrix{Data: curveGrad, Stride: l.rank}, c.knots, l.width, splineGrad, weights.T())
			pullBackIncrements(l.knotRows(grad[l.incrementOffset:], c), curveGrad, l.rank, gate)
		}
		grad[l.gateOffset+i] = gateGain * float32(gateGrad)
	}
}

type matrix = kernel.Matrix[float32]

func (l *factoredLayer) knotRows(all []float32, c factoredColumn) []float32 {
	return all[c.firstKnot*l.rank:][:c.knots*l.rank]
}

func (l *factoredLayer) splinesOf(network []float32, c factoredColumn) matrix {
	return matrix{Data: network[l.weightCount+c.firstKnot*l.width:][:c.knots*l.width], Stride: l.width}
}

func (l *factoredLayer) curveWeightsOf(x []float32, c factoredColumn) matrix {
	return matrix{Data: x[c.curveWeights:][:l.rank*l.width], Stride: l.width}
}

// multiply sets dst = a·b, where a is rows × depth.
func (l *factoredLayer) multiply(dst matrix, rows, depth int, a, b matrix) {
	l.product = kernel.Product[float32]{M: rows, N: dst.Stride, K: depth, A: a, B: b, C: dst}
	kernel.Gemm(&l.product, &l.workspace, nil)
}

// sumIncrements sets each of the rank columns of curves to the scaled, centred cumulative sum of its increments.
func sumIncrements(curves, increments []float32, rank int) {
	knots := float32(len(curves) / rank)
	scale := curveGain / float32(math.Sqrt(float64(knots)))
	for column := range rank {
		var sum, total float32
		for i := column; i < len(curves); i += rank {
			sum += scale * increments[i]
			curves[i], total = sum, total+sum
		}
		mean := total / knots
		for i := column; i < len(curves); i += rank {
			curves[i] -= mean
		}
	}
}

// pullBackIncrements is the transpose of sumIncrements, times gate.
func pullBackIncrements(grad, curveGrad []float32, rank int, gate float32) {
	knots := float32(len(grad) / rank)
	scale := gate * curveGain / float32(math.Sqrt(float64(knots)))
	for column := range rank {
		var sum, total float32
		for i := column; i < len(grad); i += rank {
			total += curveGrad[i]
		}
		mean := total / knots
		for i := len(grad) - rank + column; i >= rank; i -= rank {
			sum += curveGrad[i] - mean
			grad[i] = scale * sum
		}
		grad[column] = 0 // centring cancels the first increment
	}
}

// A factoredObjective is a network's loss as a function of the optimizer's vector.
type factoredObjective[T kernel.Float] struct {
	layer   *factoredLayer
	network stochasticObjective[T]
}

// Evaluate implements [descent.Objective].
func (o factoredObjective[T]) Evaluate(x, grad []float32) float64 {
	loss := o.network.Evaluate(o.layer.expand(x), o.layer.grad)
	o.layer.pullBack(grad, x)
	return loss
}

// SetStep implements [descent.Stochastic].
func (o factoredObjective[T]) SetStep(draw int) { o.network.SetStep(draw) }

// Err implements [descent.Fallible].
func (o factoredObjective[T]) Err() error { return o.network.Err() }

// Matrices implements [descent.Matrices]. The weights of the curves, dense features and levels are one matrix.
func (o factoredObjective[T]) Matrices() (hidden []descent.Matrix) {
	l, layers := o.layer, o.network.Layers
	if rows := (l.curveWeightCount + l.weightCount) / l.width; rows > 0 {
		hidden = append(hidden, descent.Matrix{Rows: rows, Cols: l.width})
	}
	for _, layer := range layers[1 : len(layers)-1] {
		hidden = append(hidden, descent.Matrix{Offset: l.offsetOf(layer.Weight.Offset), Rows: layer.Weight.Shape[0], Cols: layer.Weight.Shape[1]})
	}
	return hidden
}
