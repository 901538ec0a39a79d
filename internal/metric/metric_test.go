package metric

import (
	"math"
	"math/rand/v2"
	"testing"

	"github.com/descent/descent/internal/loss"
)

func TestRegressionScoresAcrossTiles(t *testing.T) {
	tally := New(Config{Loss: loss.Function{Kind: loss.Squared}})
	tally.Add([]float64{1e9 + 1, 1e9 + 1}, []float64{1e9, 1e9 + 1}, []float64{2, 1}, nil)
	tally.Add([]float64{1e9 + 1}, []float64{1e9 + 3}, []float64{1}, nil)
	// The errors are 1, 1, 0 and 2; the targets 0, 0, 1 and 3 about their mean of 1 square to 6.
	if s := finish(t, tally); s.Rows != 3 || s.Loss != 0.75 || s.RMSE != math.Sqrt(1.5) || s.MAE != 1 || math.Abs(s.R2) > 1e-6 {
		t.Errorf("%+v", s)
	}
}

func TestAUCCountsPairs(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	var z, y, weights []float64
	for range 300 {
		class := float64(random.IntN(2))
		z, y, weights = append(z, math.Round(2*random.NormFloat64()+class)), append(y, class), append(weights, random.Float64())
	}
	var wins, pairs float64
	for i := range z {
		for j := range z {
			pair := weights[i] * y[i] * weights[j] * (1 - y[j])
			pairs, wins = pairs+pair, wins+pair*min(1, max(0, 0.5+z[i]-z[j]))
		}
	}
	tally := New(Config{Loss: loss.Function{Kind: loss.Logistic}, Classes: 2})
	tally.Add(z, y, weights, nil)
	if auc := finish(t, tally).AUC; math.Abs(auc-wins/pairs) > 1e-12 {
		t.Errorf("AUC %v, expected %v", auc, wins/pairs)
	}
}

func finish(t *testing.T, tally *Tally) Scores {
	t.Helper()
	defer tally.Close()
	scores, err := tally.Finish(nil)
	if err != nil {
		t.Fatal(err)
	}
	return scores
}
