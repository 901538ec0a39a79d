package cpu_test

import (
	"testing"

	"github.com/descent/descent/autodiff"
	"github.com/descent/descent/internal/device/cpu"
	"github.com/descent/descent/internal/device/devicetest"
)

func TestGraphCompliance(t *testing.T) {
	const trialCount = 100
	t.Run("float64", func(t *testing.T) { devicetest.CheckGraphs(t, cpu.Backend[float64](), trialCount, 1e-6) })
	t.Run("float32", func(t *testing.T) { devicetest.CheckGraphs(t, cpu.Backend[float32](), trialCount, 1e-3) })
}

func TestShardsGiveTheResultOfTheWholeBatch(t *testing.T) {
	type value = autodiff.Value
	reductions := []func(y, scalar value) value{
		func(y, _ value) value { return y.Mean() },
		func(y, scalar value) value { return y.Square().Mean().Mul(scalar).Sub(y.Sum().Neg()) },
		func(y, scalar value) value { return y.Sum().Div(scalar.Shift(3)) },
		func(y, scalar value) value { return scalar.Div(y.Exp().Sum()) },
		func(y, scalar value) value { return y.Mean().Add(scalar.Square()) },
		func(y, _ value) value { return y.Mean().Mul(y.Sin().Sum()) },
	}
	shardedCount := 0
	for name, trace := range devicetest.GraphCases {
		for seed := range 60 {
			c := devicetest.NewTrial(uint64(seed))
			y := trace(c)
			loss := reductions[seed%len(reductions)](y, c.Operand()).Add(c.Project(y))
			whole, sharded := devicetest.Compile(t, cpu.Backend[float64](), c, loss, true), devicetest.Compile(t, cpu.Backend[float64](), c, loss, true)
			if !cpu.ForceSharding(sharded.Executable, 1+seed/len(reductions)%2) {
				continue
			}
			shardedCount++
			x := autodiff.Start[float64](c.Graph, 0)
			actualLoss, actual := sharded.Evaluate(x)
			expectedLoss, expected := whole.Evaluate(x)
			if !devicetest.AllClose(actualLoss, expectedLoss, 1e-11) || !devicetest.AllClose(actual, expected, 1e-11) {
				t.Fatalf("%s, seed %d: got %v and %v, expected %v and %v", name, seed, actualLoss, actual, expectedLoss, expected)
			}
		}
	}
	if shardedCount < 100 {
		t.Errorf("only %d losses were sharded", shardedCount)
	}
}
