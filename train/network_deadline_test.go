package train_test

import (
	"math"
	"os"
	"path/filepath"
	"testing"
	"testing/synctest"
	"time"

	"github.com/descent/descent"
	"github.com/descent/descent/recipe"
	"github.com/descent/descent/train"
)

// expiredRecipe has a deadline in the past.
func expiredRecipe() recipe.Recipe {
	return recipe.Recipe{MaxTime: time.Second, Started: time.Now().Add(-time.Hour)}
}

func TestTheHuberPilotFitHonoursTheDeadline(t *testing.T) {
	opts := networkOptions{Hidden: []int{4}, Loss: train.Huber, Recipe: expiredRecipe()}
	opts.Recipe.Checkpoint = filepath.Join(t.TempDir(), "run.ckpt")
	fit, _ := train.Network(t.Context(), dataOf[float64](t, curve(500, noisySquare)), opts)
	if fit == nil || fit.Status != descent.OutOfTime || fit.Steps > 1 {
		t.Fatalf("got %+v", fit)
	}
	if _, err := os.Stat(opts.Recipe.Checkpoint); err == nil {
		t.Error("a checkpoint holds the threshold of an unfinished pilot fit")
	}
}

func TestTheFinalLossIsEstimatedPastTheDeadline(t *testing.T) {
	opts := networkOptions{Hidden: []int{2}, NoValidation: true, Recipe: recipe.Recipe{MaxTime: time.Minute, Threads: 1}}
	data := curve(300_000, noisySquare)
	synctest.Test(t, func(t *testing.T) { // its simulated clock would never pass a polling worker, hence one thread
		opts.Recipe.Watch = func(recipe.Progress) { time.Sleep(10 * time.Second) }
		fit, _ := train.Network(t.Context(), dataOf[float64](t, data), opts)
		if fit == nil || fit.Status != descent.OutOfTime || len(fit.Notes) != 1 {
			t.Fatalf("got %+v", fit)
		}
		var exact float64
		for r, y := range data.y {
			exact += math.Pow(predictAt(t, fit.Model, data.x[r]).Value-y, 2) / 2 / float64(data.rows)
		}
		if math.Abs(fit.Loss/exact-1) > 0.02 {
			t.Errorf("the loss is %v, and that of all rows %v", fit.Loss, exact)
		}
	})
}
