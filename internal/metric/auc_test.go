package metric

import (
	"math"
	"math/rand/v2"
	"testing"

	"pgregory.net/rapid"
)

func TestTheAreaCountsEveryPair(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		score := rapid.OneOf(rapid.Float64(), rapid.Float64Range(-3, 3), rapid.SampledFrom([]float64{0, 1, math.Inf(1)}))
		r := aucRanking{entries: []entry{{0.5, 1}, {0.25, -1}}}
		for range rapid.IntRange(0, 300).Draw(t, "rows") {
			r.add(entry{score.Draw(t, "score"), float64(rapid.IntRange(-3, 3).Draw(t, "weight"))})
		}
		var wins, pairs float64
		for _, a := range r.entries {
			for _, b := range r.entries {
				weight := max(a.Weight, 0) * max(-b.Weight, 0)
				if pairs += weight; a.Score > b.Score {
					wins += weight
				} else if a.Score == b.Score {
					wins += weight / 2
				}
			}
		}
		if got, _ := r.areas(); math.Abs(got-wins/pairs) > 1e-12 {
			t.Fatalf("got %v, expected %v", got, wins/pairs)
		}
	})
}

func TestMergingNeighboursBoundsMemoryAndError(t *testing.T) {
	bounded, whole := aucRanking{limit: minEntryLimit}, aucRanking{}
	random := rand.New(rand.NewPCG(1, 2))
	for i := range 1_000_000 {
		e := entry{random.NormFloat64() + float64(i%2), float64(i%2*2 - 1)}
		bounded.add(e)
		whole.entries = append(whole.entries, e)
	}
	entryCount := len(bounded.entries)
	got, gotPrecision := bounded.areas()
	exact, exactPrecision := whole.areas()
	if math.Abs(gotPrecision-exactPrecision) > 1e-4 {
		t.Errorf("the average precision is %v, expected %v", gotPrecision, exactPrecision)
	}
	if closedForm := (1 + math.Erf(0.5)) / 2; math.Abs(got-exact) > 1e-6 || math.Abs(exact-closedForm) > 2e-3 || entryCount > minEntryLimit {
		t.Errorf("%v from %d entries, against %v from all and %v in theory", got, entryCount, exact, closedForm)
	}
}
