package schema

import (
	"math"
	"slices"
	"testing"

	"github.com/descent/descent/internal/block"
)

func newMixedSchema() *Schema {
	return &Schema{Inputs: []Input{
		{Name: "x", Kind: Number, Indicator: true, Fill: []float64{7, 0.25}},
		{Name: "g", Kind: Text, Levels: []string{"u", "v", ""}},
		{Name: "at", Kind: Clock, Parts: []Part{Hours}, Fill: []float64{12}},
		{Name: "h", Kind: Text, Levels: []string{"w"}},
	}}
}

func TestEncoderFillsMissingCellsAndSetsIndicators(t *testing.T) {
	s, missing := newMixedSchema(), math.NaN()
	encoder := NewEncoder(s)
	var rows block.Block[float64]
	encoder.Reset(&rows)
	_ = encoder.Append(&rows, []float64{3, encoder.EncodeLevel(1, "v"), 5400, encoder.EncodeLevel(3, "other")})
	_ = encoder.Append(&rows, []float64{missing, missing, missing, missing})
	if !slices.Equal(rows.Dense, []float64{3, 0, 1.5, 7, 1, 12}) || !slices.Equal(rows.Indices, []int32{1, 5, 2, 5}) {
		t.Errorf("dense features %v, sparse features %v", rows.Dense, rows.Indices)
	}
	expected := []string{"x", "x=(missing)", "at:hours", "g=u", "g=v", "g=(missing)", "", "h=w", ""}
	if names := s.FeatureNames(); !slices.Equal(names, expected) || s.DenseCount()+s.SparseCount() != len(expected) {
		t.Errorf("the features are %q", names)
	}
}

func TestCheckRejectsInconsistentSchemas(t *testing.T) {
	if err := newMixedSchema().Check(); err != nil {
		t.Fatal(err)
	}
	for name, corrupt := range map[string]func(*Schema){
		"indicator without a mean": func(s *Schema) { s.Inputs[0].Fill = []float64{7} },
		"indicator of text":        func(s *Schema) { s.Inputs[1].Indicator = true },
		"range of text":            func(s *Schema) { s.Inputs[1].Range = &Range{} },
		"part of another kind":     func(s *Schema) { s.Inputs[2].Parts = []Part{Days} },
		"unknown kind":             func(s *Schema) { s.Inputs[0].Kind = "complex" },
		"unknown matching":         func(s *Schema) { s.LevelMatching = "phonetic" },
		"alias without a class":    func(s *Schema) { s.ClassAliases = map[string]int{"a": 0} },
		"inputs and indices":       func(s *Schema) { s.Indexed = true },
	} {
		s := newMixedSchema()
		corrupt(s)
		if s.Check() == nil {
			t.Errorf("%s: accepted", name)
		}
	}
}

func TestAppendPartsOfAMondayMorning(t *testing.T) {
	const days = 4.25 // 06:00 on 5 January 1970
	yearSin, yearCos := math.Sincos(2 * math.Pi * 4 / daysPerYear)
	got := AppendParts(nil, PartsOf(Time), days*secondsPerDay)
	if !slices.EqualFunc(got, []float64{days, yearSin, yearCos, 0, 1, 1, 0}, func(a, b float64) bool { return math.Abs(a-b) < 1e-12 }) {
		t.Errorf("got %v", got)
	}
}

func TestIndexMapNumbersIndicesByFirstAppearance(t *testing.T) {
	indices := []int32{7, 60_000_000, 0, maxFlatIndices, maxFlatIndices - 1}
	var incremental IndexMap
	for _, index := range indices {
		incremental.Add(index)
	}
	for _, m := range []IndexMap{incremental, newIndexMap(indices)} {
		for feature, index := range indices {
			if got := m.Find(index); got != int32(feature) {
				t.Errorf("index %d is feature %d, expected %d", index, got, feature)
			}
		}
		for _, absent := range []int32{-1, 1, 60_000_001, math.MaxInt32} {
			if got := m.Find(absent); got != -1 {
				t.Errorf("the absent index %d is feature %d", absent, got)
			}
		}
	}
}
