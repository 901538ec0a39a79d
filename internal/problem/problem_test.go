package problem

import (
	"errors"
	"math"
	"slices"
	"testing"

	"github.com/descent/descent/internal/constraint"
	"github.com/descent/descent/internal/device"
	"github.com/descent/descent/internal/device/cpu"
	"github.com/descent/descent/internal/termination"
)

// linear is the sum of the parameters.
type linear struct{ err error }

func (l *linear) Err() error { return l.err }

func (*linear) Evaluate(x, grad []float64) (sum float64) {
	for i, v := range x {
		sum, grad[i] = sum+v, 1
	}
	return sum
}

func newEvaluator(objective *linear, set *constraint.Set[float64], x0 ...float64) (*Evaluator[float64], *Iterate[float64]) {
	e, it := &Evaluator[float64]{Constraints: set}, &Iterate[float64]{}
	e.Init(HostObjective[float64]{objective, objective}, len(x0), nil, 1)
	e.InitIterate(it, x0, 0)
	return e, it
}

func TestPenaltiesArePartOfTheLoss(t *testing.T) {
	set := &constraint.Set[float64]{}
	set.SetL1(2, 10, nil)
	e, it := newEvaluator(&linear{}, set, 2, -3)
	err := errors.Join(e.AddWeightDecay(4, CutSegments(2, true, []Span{{1, 2}}, nil)), e.EvaluateIterate(it))
	if err != nil || it.Loss != -1+8+50 || !slices.Equal(it.Grad, []float64{9, 1}) || it.GradNorm != math.Sqrt(19*19+9*9) {
		t.Errorf("%+v, %v", it, err)
	}
}

func TestBudgetAndFailureAreTypedErrors(t *testing.T) {
	objective := &linear{err: errors.New("read failed")}
	e, it := newEvaluator(objective, nil, 1)
	e.Limit = 1
	if err := e.EvaluateIterate(it); !errors.Is(err, objective.err) {
		t.Errorf("a failure gave %v", err)
	}
	defined, err := e.EvaluateAlong(it.X, 1, it.X)
	if stop, ok := errors.AsType[*termination.Stop](err); defined || !ok || stop.Cause != termination.EvaluationLimit || e.Count != 1 {
		t.Errorf("past the limit: %v after %d calls", err, e.Count)
	}
}

func TestBestPointIsTheLowestThatWasLeftBehind(t *testing.T) {
	e, it := newEvaluator(&linear{}, nil, 0)
	err := e.EvaluateIterate(it)
	for _, step := range []float64{-1, -3, -2} {
		_, trialErr := e.EvaluateAlong(it.X, step, []float64{1})
		err = errors.Join(err, trialErr)
		e.RejectTrial(it)
	}
	if err != nil || e.BestLoss != -3 || cpu.Data(e.Best())[0] != -3 || it.X[0] != 0 {
		t.Errorf("best loss %v, iterate %v, error %v", e.BestLoss, it.X, err)
	}
}

func TestSegmentsCoverTheParametersByGroup(t *testing.T) {
	const n = device.MaxSegmentLen + 20
	got := CutSegments(n, true, []Span{{0, 4}}, []device.Matrix{{Offset: 2, Rows: 2, Cols: 4}})
	expected := []device.Segment{
		{Start: 0, End: 2}, {Start: 2, End: 4, Group: int(InMatrix)}, {Start: 4, End: 10, Group: int(InMatrix | Decayed)},
		{Start: 10, End: n - 10, Group: int(Decayed)}, {Start: n - 10, End: n, Group: int(Decayed)},
	}
	if !slices.Equal(got, expected) {
		t.Errorf("got %v", got)
	}
}

func TestFiniteDifferencesImproveWhenRefined(t *testing.T) {
	x, grad := []float64{100}, []float64{0}
	d := (&FiniteDifferences[float64]{Function: func(x []float64) float64 { return math.Sin(10 * x[0]) }}).ForRun(x, nil)
	for _, tolerance := range []float64{1e-4, 1e-8} {
		d.Evaluate(x, grad)
		if math.Abs(grad[0]-10*math.Cos(1000)) > tolerance {
			t.Errorf("got %v, expected %v within %g", grad[0], 10*math.Cos(1000), tolerance)
		}
		d.Refine()
	}
}
