package trainer

import (
	"context"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/descent/descent"
	"github.com/descent/descent/internal/checkpoint"
	"github.com/descent/descent/internal/loss"
	"github.com/descent/descent/recipe"
)

type slowObjective struct{}

func (slowObjective) Evaluate(x, gradient []float64) float64 {
	time.Sleep(time.Second)
	gradient[0] = 2 * x[0]
	return x[0] * x[0]
}

func TestPhasesShareOneDeadline(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const limit = 10500 * time.Millisecond
		r := &recipe.Recipe{MaxTime: limit, Started: time.Now().Add(-3 * time.Second)}
		ctx := WithDeadline(t.Context(), r)
		time.Sleep(4 * time.Second)
		ctx = WithDeadline(ctx, &recipe.Recipe{MaxTime: limit})
		if ShouldStop(ctx) {
			t.Error("stopped before the deadline")
		}
		result, err := Minimize(ctx, slowObjective{}, []float64{1}, r, nil, descent.GD{Rate: 0.01})
		if err != nil || result.Status != descent.OutOfTime || result.Steps > 4 || !strings.Contains(result.Reason, limit.String()) || !ShouldStop(ctx) {
			t.Errorf("%v after %d steps: %s (%v)", result.Status, result.Steps, result.Reason, err)
		}
	})
}

type fixedFingerprint string

func (f fixedFingerprint) Fingerprint() (string, error) { return string(f), nil }

func TestJobKeepsTheStoredFormatOfTheLoss(t *testing.T) {
	job, err := NewJob(fixedFingerprint("rows"), loss.Function{Kind: loss.Huber, Delta: 1.25}, checkpoint.Job{"l2": "0"})
	if err != nil || job[checkpoint.LossKey] != "{huber 0 1.25 0}" || job.HuberThreshold() != 1.25 || len(job) != 3 {
		t.Errorf("%v, %v", job, err)
	}
}

// A locationFit estimates one constant, by bisection on the gradient.
type locationFit struct {
	y        []float64
	location float64
}

func newLocationFit(rows int) *locationFit {
	random, fit := rand.New(rand.NewPCG(1, 2)), &locationFit{}
	for range rows {
		fit.y = append(fit.y, 1000+2*random.NormFloat64())
	}
	return fit
}

func (l *locationFit) outputs() []float64 { return slices.Repeat([]float64{l.location}, len(l.y)) }

func (l *locationFit) Minimize(function loss.Function) bool {
	low, high, gradient := slices.Min(l.y), slices.Max(l.y), make([]float64, len(l.y))
	for range 60 {
		l.location = (low + high) / 2
		function.Evaluate(gradient, l.outputs(), l.y, nil)
		var sum float64
		for _, g := range gradient {
			sum += g
		}
		if sum > 0 {
			high = l.location
		} else {
			low = l.location
		}
	}
	return true
}

func (l *locationFit) ResidualScale() float64 {
	var residuals Residuals
	residuals.Add(l.outputs(), l.y, nil)
	return residuals.AllGather(nil).Scale()
}

func (l *locationFit) Losses(smoothed loss.Function) (exact, gap float64) {
	for _, y := range l.y {
		gap += smoothed.SmoothingGap(l.location - y)
	}
	smoothed.Smoothing = 0
	return smoothed.Evaluate(make([]float64, len(l.y)), l.outputs(), l.y, nil) / float64(len(l.y)), gap / float64(len(l.y))
}

func (*locationFit) UseAllRows() bool { return false }

func TestContinueQuantileReachesTheOrderStatistic(t *testing.T) {
	fit := newLocationFit(501)
	function := loss.Function{Kind: loss.Quantile, Quantile: 0.9}
	_, reached := ContinueQuantile(t.Context(), fit, function, QuantileTolerance, 0)
	if expected := slices.Sorted(slices.Values(fit.y))[450]; !reached || math.Abs(fit.location-expected) > 1e-3 {
		t.Errorf("reached %v at %v, expected %v", reached, fit.location, expected)
	}
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if _, reached := ContinueQuantile(ctx, fit, function, QuantileTolerance, 0); reached {
		t.Error("an interrupted continuation reached its tolerance")
	}
}

func TestContinueHuberEstimatesOnlyAMissingThreshold(t *testing.T) {
	for given, expected := range map[float64]float64{0: 2 * HuberTuning, 0.1: 0.1} {
		var notes Notes
		function := ContinueHuber(t.Context(), newLocationFit(4000), loss.Function{Kind: loss.Huber, Delta: given}, &recipe.Recipe{}, &notes)
		if math.Abs(function.Delta/expected-1) > 0.05 || (len(notes) == 1) != (given == 0) {
			t.Errorf("given %v: threshold %v, notes %q", given, function.Delta, notes)
		}
	}
}
