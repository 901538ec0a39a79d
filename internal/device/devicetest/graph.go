// Package devicetest is the compliance suite that every back end runs: [CheckGraphs] and [CheckVectors].
package devicetest

import (
	"math"
	"slices"
	"testing"

	"github.com/descent/descent/autodiff"
	"github.com/descent/descent/internal/device"
	"github.com/descent/descent/internal/device/cpu"
	"github.com/descent/descent/internal/ir"
)

const (
	differenceStep     = 1e-6
	checkedDerivatives = 12   // of each trial
	kinkTolerance      = 1e-2 // one-sided differences that differ by more straddle a kink
)

// CheckGraphs runs trialCount trials of each of [GraphCases] on the back end, and fails unless they
// cover every op. The references are the CPU's float64 loss and its central differences.
func CheckGraphs[T device.Float](t *testing.T, backend device.Backend[T], trialCount int, tolerance float64) {
	var covered [ir.OpCount]bool
	cover := func(plan *ir.Plan) {
		for _, n := range plan.Nodes {
			covered[n.Op] = true
		}
	}
	for name, trace := range GraphCases {
		t.Run(name, func(t *testing.T) {
			for seed := range uint64(trialCount) {
				cover(checkGradient(t, backend, seed, trace, tolerance))
			}
		})
	}
	cover(checkCachedAttention(t, backend, tolerance))
	for op, ok := range covered {
		if !ok {
			t.Errorf("no case uses op %d (%v)", op, ir.Op(op))
		}
	}
}

func checkGradient[T device.Float](t *testing.T, backend device.Backend[T], seed uint64, trace func(*Trial) autodiff.Value, tolerance float64) *ir.Plan {
	c := NewTrial(seed)
	loss := c.Project(trace(c))
	tested, reference := Compile(t, backend, c, loss, true), Compile(t, cpu.Backend[float64](), c, loss, true)
	x := autodiff.Start[float64](c.Graph, 0)
	lossAt := func(i int, step float64) float64 {
		shifted := slices.Clone(x)
		shifted[i] += step
		output, _ := reference.Evaluate(shifted)
		return output[0]
	}
	output, gradient := tested.Evaluate(x)
	y := lossAt(0, 0)
	if !IsClose(output[0], y, tolerance) {
		t.Fatalf("seed %d: the loss is %v, expected %v", seed, output[0], y)
	}
	for range min(len(x), checkedDerivatives) {
		i := c.random.IntN(len(x))
		right, left := (lossAt(i, differenceStep)-y)/differenceStep, (y-lossAt(i, -differenceStep))/differenceStep
		if expected := (left + right) / 2; IsClose(left, right, kinkTolerance) && !IsClose(gradient[i], expected, tolerance) {
			t.Fatalf("seed %d: derivative %d is %v, expected %v", seed, i, gradient[i], expected)
		}
	}
	return tested.Plan
}

// checkCachedAttention compares a sequence that is run row by row with one that is run whole.
func checkCachedAttention[T device.Float](t *testing.T, backend device.Backend[T], tolerance float64) *ir.Plan {
	const length, heads, width = 5, 2, 8
	c := NewTrial(0)
	c.rows = length
	qkv, x := c.Operand(batch, 3*width), autodiff.Start[float64](c.Graph, 0)
	expected, _ := Compile(t, cpu.Backend[float64](), c, qkv.Attention(heads, length), false).Evaluate(x)
	cached := Compile(t, backend, c, qkv.CachedAttention(heads, length), false)
	for position := range length {
		cached.arguments.BatchSize, cached.arguments.Position = 1, position
		cached.arguments.Inputs[0] = device.Input[T]{Rows: 1, Indices: []int32{int32(position)}}
		if row, _ := cached.Evaluate(x); !AllClose(row, expected[position*width:][:width], tolerance) {
			t.Errorf("CachedAttention differs from Attention at position %d", position)
		}
	}
	return cached.Plan
}

// IsClose compares two numbers with an absolute and a relative tolerance.
func IsClose(actual, expected, tolerance float64) bool {
	return actual == expected || math.Abs(actual-expected) <= tolerance*(1+math.Abs(expected))
}

// AllClose is [IsClose] for slices.
func AllClose(actual, expected []float64, tolerance float64) bool {
	return slices.EqualFunc(actual, expected, func(a, b float64) bool { return IsClose(a, b, tolerance) })
}
