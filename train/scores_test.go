package train_test

import (
	"math"
	"math/rand/v2"
	"testing"

	"github.com/descent/descent/dataset"
	"github.com/descent/descent/recipe"
	"github.com/descent/descent/train"
)

func TestScoresCoverAllRowsAtAnyThreadCount(t *testing.T) {
	const rows = 60_001
	random := rand.New(rand.NewPCG(1, 2))
	x, y := make([]float64, rows), make([]float64, rows)
	for r := range x {
		x[r] = random.NormFloat64()
		y[r] = x[r] + random.NormFloat64()
	}
	y[rows/3] = 1000 // most of the squared error, in a row that a sample would miss
	data, err := dataset.Dense(x, 1, y)
	if err != nil {
		t.Fatal(err)
	}
	var previous train.Scores
	for threads := 1; threads <= 2; threads++ {
		fit, err := train.Linear(t.Context(), data, train.LinearOptions[float64]{Recipe: recipe.Recipe{Threads: threads}})
		if err != nil {
			t.Fatal(err)
		}
		scores, heldOut, err := fit.Scores()
		if expected := math.Sqrt(2 * fit.Loss); err != nil || scores.Rows != rows || heldOut.Rows != 0 || math.Abs(scores.RMSE/expected-1) > 1e-9 {
			t.Errorf("got %+v and error %v, expected RMSE %v", scores, err, expected)
		}
		if threads > 1 && (scores.RMSE != previous.RMSE || scores.R2 != previous.R2) {
			t.Errorf("%d threads give %+v, and one gives %+v", threads, scores, previous)
		}
		previous = scores
	}
}
