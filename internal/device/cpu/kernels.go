package cpu

import (
	"github.com/descent/descent/internal/ir"
	"github.com/descent/descent/internal/kernel"
)

// An opKernel is how the CPU computes one op.
type opKernel[T kernel.Float] struct {
	run     func(s *instruction[T], r taskRange)
	split   split
	inPlace bool
	// memory, if set, returns the extra storage of a node, and the scratch elements of each worker.
	memory func(n *ir.Node, batchSize int) (storage ir.Storage, scratchSize int)
}

// split says what the range given to a kernel counts.
type split uint8

const (
	unsplit   split = iota // nothing: the kernel runs once, and may use the workers itself
	byElement              // elements of the result
	byRow                  // rows of the result
	byHead                 // attention heads, sequence after sequence
)

// kernelOf is the table of kernels. Its run is nil for an op that computes nothing.
func kernelOf[T kernel.Float](op ir.Op) opKernel[T] {
	switch op {
	case ir.Columns:
		return opKernel[T]{run: copyColumns[T], split: byRow}
	case ir.Assemble:
		return opKernel[T]{run: assemble[T], split: byRow}
	case ir.Transpose:
		return opKernel[T]{run: transpose[T], split: byRow}
	case ir.Sum:
		return opKernel[T]{run: sumElements[T]}
	case ir.Dot:
		return opKernel[T]{run: dotElements[T]}
	case ir.RowSums:
		return opKernel[T]{run: sumRows[T], split: byRow}
	case ir.ColumnSums:
		return opKernel[T]{run: sumColumns[T]}
	case ir.Broadcast:
		return opKernel[T]{run: broadcast[T]}
	case ir.BatchSize:
		return opKernel[T]{run: storeBatchSize[T]}
	case ir.MatMul:
		return opKernel[T]{run: matMul[T]}
	case ir.SparseMatMul:
		return opKernel[T]{run: sparseMatMul[T], split: byRow}
	case ir.SparseMatMulGrad:
		return opKernel[T]{run: sparseMatMulGrad[T]}
	case ir.Lookup:
		return opKernel[T]{run: lookup[T], split: byRow}
	case ir.LookupGrad:
		return opKernel[T]{run: lookupGrad[T]}
	case ir.Softmax:
		return opKernel[T]{run: softmax[T], split: byRow, inPlace: true}
	case ir.SoftmaxGrad:
		return opKernel[T]{run: softmaxGrad[T], split: byRow}
	case ir.CrossEntropy:
		return opKernel[T]{run: crossEntropy[T], split: byRow, memory: crossEntropyMemory}
	case ir.CrossEntropyGrad:
		return opKernel[T]{run: crossEntropyGrad[T], split: byRow}
	case ir.LayerNorm:
		return opKernel[T]{run: layerNorm[T], split: byRow, memory: layerNormMemory}
	case ir.LayerNormGrad:
		return opKernel[T]{run: layerNormGrad[T], split: byRow, memory: layerNormGradMemory}
	case ir.LayerNormParamGrad:
		return opKernel[T]{run: layerNormParamGrad[T]}
	case ir.Dropout:
		return opKernel[T]{run: dropout[T], split: byElement, inPlace: true}
	case ir.Attention:
		return opKernel[T]{run: attention[T], split: byHead, memory: attentionMemory}
	case ir.AttentionGrad:
		return opKernel[T]{run: attentionGrad[T], split: byHead, memory: attentionGradMemory}
	case ir.CachedAttention:
		return opKernel[T]{run: cachedAttention[T], split: byHead, memory: cachedAttentionMemory}
	}
	if op.ScalarFunc() == nil {
		return opKernel[T]{}
	}
	return opKernel[T]{run: elementwiseKernelOf[T](op), split: byElement, inPlace: true}
}

// elementwiseKernelOf falls back on the op's scalar function where there is no vector kernel.
func elementwiseKernelOf[T kernel.Float](op ir.Op) func(*instruction[T], taskRange) {
	switch op {
	case ir.Add:
		return addElements[T]
	case ir.Sub:
		return subElements[T]
	case ir.Mul, ir.Square:
		return mulElements[T]
	case ir.ChainMul:
		return chainElements[T]
	case ir.Div:
		return divElements[T]
	case ir.Pow:
		return powElements[T]
	case ir.Softplus:
		return softplus[T]
	case ir.Min:
		return mapBinary(kernel.Min[T])
	case ir.Max:
		return mapBinary(kernel.Max[T])
	case ir.TanhGrad:
		return mapBinary(kernel.TanhBackward[T])
	case ir.ReLUGrad:
		return mapBinary(kernel.ReLUBackward[T])
	case ir.GELUGrad:
		return mapBinary(kernel.GELUBackward[T])
	case ir.Neg:
		return mapUnary(negate[T])
	case ir.Sqrt:
		return mapUnary(kernel.Sqrt[T])
	case ir.Exp:
		return mapUnary(kernel.Exp[T])
	case ir.Log:
		return mapUnary(kernel.Log[T])
	case ir.Log1p:
		return mapUnary(kernel.Log1p[T])
	case ir.Abs:
		return mapUnary(kernel.Abs[T])
	case ir.Sign:
		return mapUnary(kernel.Sign[T])
	case ir.Sin:
		return mapUnary(kernel.Sin[T])
	case ir.Cos:
		return mapUnary(kernel.Cos[T])
	case ir.Tanh:
		return mapUnary(kernel.Tanh[T])
	case ir.Sigmoid:
		return mapUnary(kernel.Sigmoid[T])
	case ir.ReLU:
		return mapUnary(kernel.ReLU[T])
	case ir.GELU:
		return mapUnary(kernel.GELU[T])
	}
	return mapScalar[T]
}
