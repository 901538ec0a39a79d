// Package lower rewrites elementwise ops that an export format lacks into simpler ones.
// Each rewrite is accurate to a few units of float64 rounding.
package lower

import (
	"math"

	"gonum.org/v1/gonum/integrate/quad"

	"github.com/descent/descent/autodiff"
	"github.com/descent/descent/internal/ir"
)

type value = autodiff.Value

// Elementwise returns op as a new graph whose inputs, all scalars, are its operands in order.
// It returns nil if op has no rewrite. The graph may use other ops that have one.
func Elementwise(op ir.Op) *ir.Node {
	if op == ir.Atan2 {
		g := autodiff.New()
		return ir.NodeOf(traceAtan2(g.Input("y"), g.Input("x")))
	}
	if rewrite := unaryRewrites[op]; rewrite != nil {
		return ir.NodeOf(rewrite(autodiff.New().Input("x")))
	}
	return nil
}

var unaryRewrites = map[ir.Op]func(x value) value{
	ir.Sigmoid:  func(x value) value { return x.Neg().Exp().Shift(1).Power(-1) },
	ir.Softplus: func(x value) value { return x.Max(x.Graph().Const(0)).Add(x.Abs().Neg().Exp().Log1p()) },
	ir.Cos:      func(x value) value { return x.Scale(0.5).Sin().Square().Scale(-2).Shift(1) },
	ir.Tan:      func(x value) value { return x.Sin().Div(x.Cos()) },
	ir.Cosh:     func(x value) value { return x.Exp().Add(x.Neg().Exp()).Scale(0.5) },
	ir.Sinh:     func(x value) value { return x.Tanh().Mul(x.Cosh()) },
	ir.Asin:     func(x value) value { return x.Div(x.Neg().Shift(1).Mul(x.Shift(1)).Sqrt()).Atan() },
	ir.Acos:     func(x value) value { return x.Neg().Shift(1).Div(x.Shift(1)).Sqrt().Atan().Scale(2) },
	ir.Atan:     traceAtan,
	ir.Log1p:    traceLog1p,
	ir.Erf:      traceErf,
	ir.GELU:     traceGELU,
}

// isZero is 1 where x is 0, and otherwise 0. Added to a denominator, it turns 0/0 into 0.
func isZero(x value) value { return x.Graph().Const(0).Pow(x.Abs()) }

func clamp(x value, limit float64) value {
	return x.Max(x.Graph().Const(-limit)).Min(x.Graph().Const(limit))
}

// traceLog1p corrects log(1 + x) for the rounding of 1 + x, which matters only for x < 1.
func traceLog1p(x value) value {
	small := x.Min(x.Graph().Const(1))
	sum := small.Shift(1)
	return x.Shift(1).Log().Sub(sum.Shift(-1).Sub(small).Div(sum.Add(isZero(sum))))
}

// traceAtan halves the angle until the Taylor series converges in termCount terms.
func traceAtan(x value) value {
	const halvingCount, termCount, saturation = 3, 12, 1e18
	t := clamp(x, saturation)
	for range halvingCount {
		t = t.Div(t.Square().Shift(1).Sqrt().Shift(1))
	}
	series := x.Graph().Const(1.0 / (2*termCount - 1))
	for k := termCount - 2; k >= 0; k-- {
		series = x.Graph().Const(1 / float64(2*k+1)).Sub(series.Mul(t.Square()))
	}
	return series.Mul(t).Scale(1 << halvingCount)
}

// traceAtan2 reflects the angle of (|x|, |y|) into the quadrant of (x, y).
func traceAtan2(y, x value) value {
	isNegative := func(v value) value { return isZero(v.Neg().ReLU()).Neg().Shift(1) }
	angle := y.Abs().Div(x.Abs().Add(isZero(y))).Atan()
	angle = angle.Add(isNegative(x).Mul(angle.Scale(-2).Shift(math.Pi)))
	return angle.Mul(isNegative(y).Scale(-2).Shift(1))
}

// traceErf evaluates x/√π ∫ exp(−x²t²) dt over [−1, 1] by Gauss-Legendre quadrature.
func traceErf(x value) value {
	const nodeCount, saturation = 44, 6
	nodes, weights := make([]float64, nodeCount), make([]float64, nodeCount)
	quad.Legendre{}.FixedLocations(nodes, weights, -1, 1)
	x = clamp(x, saturation)
	sum := x.Graph().Const(0)
	for i, t := range nodes[:nodeCount/2] { // the integrand is even
		sum = sum.Add(x.Square().Scale(-t * t).Exp().Scale(weights[i]))
	}
	return sum.Mul(x).Scale(2 / math.SqrtPi)
}

func traceGELU(x value) value {
	const scale, cubic = math.Sqrt2 / math.SqrtPi, 0.044715
	return x.Power(3).Scale(cubic).Add(x).Scale(scale).Tanh().Shift(1).Mul(x).Scale(0.5)
}
