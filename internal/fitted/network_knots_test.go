package fitted

import (
	"errors"
	"math"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/descent/descent/autodiff"
	"github.com/descent/descent/internal/block"
)

func TestBothFormsOfTheBasisInterpolateBetweenKnots(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		cube := rapid.Map(rapid.IntRange(-40, 40), func(i int) float32 { return float32(i*i*i) / 1024 })
		positions := rapid.SliceOfNDistinct(cube, 2, 30, rapid.ID).Draw(t, "positions")
		slices.Sort(positions)
		z := rapid.OneOf(cube, rapid.Float32Range(-70, 70)).Draw(t, "z")
		knots, err := NewKnots(positions, []int32{0, int32(len(positions))})
		if err != nil {
			t.Fatal(err)
		}
		expected, clamped := make([]float32, len(positions)), min(max(z, positions[0]), positions[len(positions)-1])
		next, _ := slices.BinarySearch(positions[1:], clamped)
		expected[next+1] = (clamped - positions[next]) / (positions[next+1] - positions[next])
		expected[next] = 1 - expected[next+1]

		var rows basisRows
		knots.evaluateBasis(&rows, &block.Block[float32]{Rows: 1, Columns: 2, Dense: []float32{9, z}})
		sparse := make([]float32, len(positions))
		for i, index := range rows.indices {
			sparse[index] = rows.values[i]
		}
		input := autodiff.New().Input("dense", autodiff.Batch, 2)
		program, err := autodiff.NewProgram[float32](1, knots.traceBasis(input))
		if err != nil {
			t.Fatal(err)
		}
		program.Bind(input, []float32{9, z})
		if err := program.Run(nil); err != nil {
			t.Fatal(err)
		}
		for i, value := range expected {
			if math.Abs(float64(sparse[i]-value)) > 1e-5 || math.Abs(float64(program.Output(0)[i]-value)) > 1e-5 {
				t.Fatalf("the basis is %v when sparse and %v when traced, expected %v", sparse, program.Output(0), expected)
			}
		}
	})
}

func TestInvalidKnotsAreRejected(t *testing.T) {
	nan, infinity := float32(math.NaN()), float32(math.Inf(1))
	for _, c := range []struct {
		positions []float32
		count     int32
	}{{nil, 0}, {[]float32{1}, 1}, {[]float32{1, 2}, 3}, {[]float32{1, 2, 3}, 2}, {[]float32{1, 2}, -2}, {[]float32{1, 1}, 2}, {[]float32{1, 3, 2}, 3}, {[]float32{1, nan, 3}, 3}, {[]float32{1, infinity}, 2}} {
		if _, err := NewKnots(c.positions, []int32{c.count}); !errors.Is(err, errInvalidKnots) {
			t.Errorf("%v gave the error %v", c, err)
		}
	}
}

// The fixture has two members of one ReLU unit, on one number x that is scaled to z = x/2:
// 3·relu(z + spline(z)), where the spline has the values 0, 2, 1 at the knots −1, 0, 2, and relu(1 − z).
// Its output is 10 + 2·(their sum), plus the linear term 5 − x.
func TestTheEnsembleFixturePredictsItsClosedForm(t *testing.T) {
	m, err := Load("../../model/testdata/v2/ensemble.safetensors")
	if err != nil {
		t.Fatal(err)
	}
	got := make([]float64, 4)
	m.Body().NewEvaluator()(got, &block.Block[float64]{Rows: 4, Columns: 1, Dense: []float64{-4, -1, 2, 6}})
	expected := []float64{10 + 2*(0+3) + 9, 10 + 2*(1.5+1.5) + 6, 10 + 2*(7.5+0) + 3, 10 + 2*(12+0) - 1}
	if !slices.Equal(got, expected) {
		t.Errorf("got %v, expected %v", got, expected)
	}
}
