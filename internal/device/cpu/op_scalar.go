package cpu

import (
	"github.com/descent/descent/internal/ir"
	"github.com/descent/descent/internal/kernel"
)

// A scalarInstruction is an elementwise op on single numbers. The commonest ops are
// done in line, since a call would cost several times their arithmetic.
type scalarInstruction struct {
	code      scalarCode
	out, a, b address
	f         func(a, b float64) float64
}

type scalarCode uint8

const (
	callCode scalarCode = iota
	addCode
	subCode
	mulCode
	chainCode
	divCode
	negCode
	copyCode
)

var scalarCodes = [ir.OpCount]scalarCode{
	ir.Add: addCode, ir.Sub: subCode, ir.Mul: mulCode, ir.Square: mulCode,
	ir.ChainMul: chainCode, ir.Div: divCode, ir.Neg: negCode, ir.Assemble: copyCode,
}

func newScalarInstruction(p *ir.Instruction) (scalarInstruction, bool) {
	op := p.Node.Op
	copies := op == ir.Assemble && len(p.In) == 1
	if !p.Out.Shape.IsScalar() || op.ScalarFunc() == nil && !copies {
		return scalarInstruction{}, false
	}
	out, a, b := p.Out, p.In[0], p.In[len(p.In)-1]
	return scalarInstruction{
		scalarCodes[op], address{out.Space, out.Offset}, address{a.Space, a.Offset}, address{b.Space, b.Offset}, op.ScalarFunc(),
	}, true
}

func runScalars[T kernel.Float](merged *instruction[T], _ taskRange) {
	spaces, scalars := merged.executor.spaces, merged.scalars
	for i := range scalars {
		s := &scalars[i]
		y, b := spaces[s.a.space][s.a.offset], spaces[s.b.space][s.b.offset]
		switch s.code {
		case addCode:
			y += b
		case subCode:
			y -= b
		case mulCode:
			y *= b
		case chainCode:
			y = ir.ChainProduct(y, b)
		case divCode:
			y /= b
		case negCode:
			y = -y
		case callCode:
			y = T(s.f(float64(y), float64(b)))
		}
		spaces[s.out.space][s.out.offset] = y
	}
}
