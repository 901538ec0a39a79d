package mlp

import (
	"slices"

	"github.com/descent/descent/autodiff"
	"github.com/descent/descent/internal/block"
	"github.com/descent/descent/internal/fitted"
	"github.com/descent/descent/internal/kernel"
)

// A lossGraph is a network with its loss, which runs on scaled rows.
type lossGraph struct {
	*fitted.NetworkGraph
	program   *autodiff.Objective[float32]
	chunkRows int              // the maximum of one evaluation
	matrices  []autodiff.Param // the weights, as opposed to the biases

	y, weights, offsets                autodiff.Value
	outputs                            int
	classIndices, weighted, hasOffsets bool

	ones                            []float64
	buffers                         fitted.BindBuffers
	classes                         []int32
	targets, rowWeights, rowOffsets []float32
}

func newLossGraph(g *fitted.NetworkGraph, t *targetScaling, chunkRows int, weighted, offsets bool) (*lossGraph, error) {
	l := &lossGraph{NetworkGraph: g, chunkRows: chunkRows, outputs: len(t.initialOutputs), classIndices: t.family.Coupled, weighted: weighted, hasOffsets: offsets}
	l.matrices = slices.DeleteFunc(g.Params(), func(p autodiff.Param) bool { return len(p.Shape) < 2 })
	if l.classIndices {
		l.y = g.Indices("class", l.outputs)
	} else {
		l.y = g.Input("target", autodiff.Batch, l.outputs)
	}
	z := g.Output
	if offsets {
		l.offsets = g.Input("offset", autodiff.Batch)
		z = z.Add(l.offsets)
	}
	losses := t.family.Graph(t.Function, z, l.y, t.divisor).Reshape(autodiff.Batch)
	if weighted {
		// Dividing by a batch's own weight would bias the gradient, and at one row ignore weights.
		l.weights, l.ones = g.Input("weight", autodiff.Batch), slices.Repeat([]float64{1}, chunkRows)
		losses = losses.Mul(l.weights)
	}
	var err error
	l.program, err = autodiff.NewObjective[float32](chunkRows, losses.Mean())
	return l, err
}

// evaluate returns the mean loss of a chunk. A nil grad asks for that alone.
func (l *lossGraph) evaluate(x, grad []float32, rows *block.Block[float32]) float64 {
	l.bind(rows)
	return l.program.Evaluate(x, grad)
}

func (l *lossGraph) bind(rows *block.Block[float32]) {
	p := &l.program.Program
	l.Bind(p, rows, &l.buffers)
	switch {
	case l.classIndices:
		l.classes = block.Resize(l.classes, rows.Rows)
		for r, class := range rows.Y {
			l.classes[r] = int32(class)
		}
		p.BindIndices(l.y, l.classes)
	case l.outputs == 1:
		l.bindColumn(l.y, &l.targets, rows.Y)
	default:
		l.targets = block.Resize(l.targets, rows.Rows*l.outputs)
		clear(l.targets)
		for r, class := range rows.Y {
			l.targets[r*l.outputs+int(class)] = 1
		}
		p.Bind(l.y, l.targets)
	}
	if l.hasOffsets {
		l.bindColumn(l.offsets, &l.rowOffsets, rows.Offsets)
	}
	if l.weighted {
		weights := rows.Weights
		if len(weights) == 0 { // only one of the training and held-out data has weights
			weights = l.ones[:rows.Rows]
		}
		l.bindColumn(l.weights, &l.rowWeights, weights)
	}
}

func (l *lossGraph) bindColumn(input autodiff.Value, buffer *[]float32, values []float64) {
	*buffer = block.Resize(*buffer, len(values))
	kernel.Convert(*buffer, values)
	l.program.Bind(input, *buffer)
}
