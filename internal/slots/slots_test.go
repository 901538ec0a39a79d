package slots

import (
	"slices"
	"testing"

	"github.com/descent/descent/internal/device/cpu"
)

type testState struct {
	count          int
	vector, buffer []float64
}

func (s *testState) visit(v *Visitor[float64], action Action) {
	v.Action, v.Invalid = action, ""
	v.Int("count", &s.count)
	v.Vector("vector", &s.vector)
	v.Buffer("buffer", cpu.Vectors[float64]{}, cpu.View(&s.buffer))
}

func TestSaveClearAndLoad(t *testing.T) {
	v := &Visitor[float64]{Scalars: Scalars{Prefix: "part.", Numbers: map[string][]float64{}}, Vectors: map[string][]float64{}, Len: 2}
	state := testState{3, []float64{1, 2}, []float64{4, 5}}
	state.visit(v, Save)
	state.visit(v, Clear)
	if state.count != 0 || slices.Max(slices.Concat(state.vector, state.buffer)) != 0 {
		t.Errorf("cleared to %v", state)
	}
	state.vector = nil
	state.visit(v, Load)
	if v.Invalid != "" || state.count != 3 || !slices.Equal(slices.Concat(state.vector, state.buffer), []float64{1, 2, 4, 5}) {
		t.Errorf("loaded %v, with %q invalid", state, v.Invalid)
	}
	for _, name := range []string{"part.vector", "part.buffer"} {
		v.Vectors[name] = []float64{1}
		state.visit(v, Load)
		if v.Invalid != name {
			t.Errorf("%q is invalid, expected %q", v.Invalid, name)
		}
	}
}
