package descent

import (
	"cmp"
	"context"
	"errors"
	"math"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/descent/descent/internal/termination"
)

// batchLog has a loss of 10 on two rows and 9 on one, and notes its batches.
type batchLog struct {
	rows    int
	batches [][]int
}

func (b *batchLog) Rows() int           { return b.rows }
func (b *batchLog) SetBatch(rows []int) { b.batches = append(b.batches, slices.Clone(rows)) }

func (b *batchLog) Evaluate(_, grad []float64) float64 {
	clear(grad)
	return 8 + float64(len(b.batches[len(b.batches)-1]))
}

func TestEpochLossIsRowWeighted(t *testing.T) {
	var losses []float64
	solve(t, &batchLog{rows: 3}, vec(0), GD{Rate: 1}, Batch(2), Epochs(2), Observe(func(s *State[float64]) {
		if s.EpochEnd {
			losses = append(losses, s.EpochLoss)
		}
	}))
	expectNear(t, losses, vec(29.0/3, 29.0/3), 1e-15)
}

func TestEachEpochIsANewShuffleOfAllRows(t *testing.T) {
	order := func(seed uint64, accumulate int) []int {
		log := &batchLog{rows: 50}
		solve(t, log, vec(0), GD{Rate: 1}, Batch(8), Epochs(2), Seed(seed), Accumulate(accumulate))
		if log.batches[len(log.batches)-1] != nil {
			t.Error("the objective was left with a batch")
		}
		return slices.Concat(log.batches...)
	}
	rows := order(1, 1)
	for _, epoch := range [][]int{rows[:50], rows[50:]} {
		if slices.IsSorted(epoch) || len(slices.Compact(slices.Sorted(slices.Values(epoch)))) != 50 {
			t.Errorf("epoch %v", epoch)
		}
	}
	if slices.Equal(rows[:50], rows[50:]) || slices.Equal(rows, order(2, 1)) || !slices.Equal(rows, order(1, 3)) {
		t.Error("the order must depend on the seed and the epoch alone")
	}
}

// tokenSequences alternates between 2 tokens of gradient 1 and 10 of gradient 7.
type tokenSequences struct{ draw int }

func (s *tokenSequences) SetStep(draw int)     { s.draw = draw }
func (s *tokenSequences) BatchWeight() float64 { return float64(2 + 8*(s.draw&1)) }

func (s *tokenSequences) Evaluate(_, grad []float64) float64 {
	grad[0] = float64(1 + 6*(s.draw&1))
	return grad[0]
}

func TestAccumulationWeighsByTokens(t *testing.T) {
	res := solve(t, &tokenSequences{}, vec(0), GD{Rate: 1}, Accumulate(2), Steps(1), SkipFinalLoss())
	expectNear(t, append(res.X, res.Loss), vec(-6, 6), 1e-15)
}

func TestUntunedBatchesOnSortedRows(t *testing.T) {
	data, x0 := newRegression[float64](2000, 10), make([]float64, 10)
	least := solve(t, data, x0).Loss
	for _, batch := range []int{1, 32} {
		for _, method := range []Option{nil, GD{}, Momentum{}} {
			res := solve(t, data, x0, method, Batch(batch))
			expectStatus(t, res, Completed)
			expectNear(t, vec(res.Loss/least), vec(1), 3e-3)
			expectNear(t, vec(res.Loss), vec(data.Evaluate(res.X, slices.Clone(x0))), 0)
		}
	}
}

func TestRulesSeeTheWholeObjective(t *testing.T) {
	data := newRegression[float64](100, 3)
	least := solve(t, data, vec(0, 0, 0)).Loss
	// Single rows often beat the first target, and the whole never can.
	expectStatus(t, solve(t, data, vec(0, 0, 0), GD{}, Batch(1), Epochs(20), TargetLoss(0.9*least)), Completed)
	expectStatus(t, solve(t, data, vec(0, 0, 0), GD{}, Batch(1), Epochs(20), TargetLoss(1.1*least)), Converged)
}

func TestValidationReturnsTheBestEpoch(t *testing.T) {
	for epochs, expectedEpochs := range map[int]int{40: 40, 100: 42} {
		var seen [][]float64
		validation := Validation[float64]{Patience: 5, Loss: func(x []float64) float64 {
			seen = append(seen, slices.Clone(x))
			return math.Abs(float64(len(seen) - 37))
		}}
		data := newRegression[float64](20, 3)
		res := solve(t, data, vec(0, 0, 0), Batch(5), Epochs(epochs), validation)
		expectStatus(t, res, Completed)
		expectNear(t, append(res.X, res.Loss), append(seen[36], data.Evaluate(seen[36], vec(0, 0, 0))), 0)
		if res.Steps != 4*expectedEpochs || res.BestStep != 4*37 || res.ValidationLoss != 0 {
			t.Errorf("%+v", res)
		}
	}
}

func TestConvergedPointIsValidated(t *testing.T) {
	validation := Validation[float64]{Every: 20, Loss: func(x []float64) float64 { return math.Abs(x[0] - 3) }}
	res := minimize(t, workedExample, vec(0), GD{Rate: 0.5}, validation)
	expectStatus(t, res, Converged)
	if res.BestStep != res.Steps {
		t.Errorf("%+v", res)
	}
}

func TestLossUnit(t *testing.T) {
	var seen []float64
	res := minimize(t, workedExample, vec(0), GD{Rate: 0.5}, LossUnit(8), TargetLoss(3), Observe(func(s *State[float64]) { seen = append(seen, s.Loss) }))
	expectNear(t, append(seen, res.Loss, res.X[0]), vec(36, 9, 2.25, 2.25, 2.25), 0)
}

func TestAveraging(t *testing.T) {
	// The path is 1.5, 2.25, 2.625, 2.8125.
	res := minimize(t, workedExample, vec(0), GD{Rate: 0.5}, Steps(4), TailAverage(0.5))
	expectNear(t, append(res.X, res.Loss), vec(2.71875, workedExample(vec(2.71875), vec(0))), 0)
	expectNear(t, minimize(t, workedExample, vec(0), GD{Rate: 0.5}, Steps(4), MovingAverage(0.5)).X, vec(2.53125), 0)
}

func TestExplodingLoss(t *testing.T) {
	data, x0 := newRegression[float32](200, 6), make([]float32, 6)
	least := solve(t, data, x0).Loss
	for _, method := range []Option{GD{Rate: 30}, Adam{Rate: 3000}} {
		res := solve(t, data, x0, method, Batch(20), Epochs(200), Linear{})
		expectCause(t, res, Diverged, termination.Divergence)
		if !(res.Loss <= data.Evaluate(x0, slices.Clone(x0))) {
			t.Errorf("the best point was not kept: loss %v", res.Loss)
		}
		res = solve(t, data, x0, method, Batch(20), Epochs(200), Linear{}, Recover())
		expectStatus(t, res, Completed)
		if len(res.Notes) == 0 || res.Loss > 1.2*least {
			t.Errorf("%+v", res)
		}
	}
}

// lowFirstBatch has a first batch whose loss is a hundredth of every other's.
type lowFirstBatch struct{ draw int }

func (l *lowFirstBatch) SetStep(draw int) { l.draw = draw }

func (l *lowFirstBatch) Evaluate(x, grad []float64) float64 {
	if l.draw == 0 {
		return workedExample(x, grad) + 0.01
	}
	return workedExample(x, grad) + 1
}

func TestLowFirstBatchLossIsNotDivergence(t *testing.T) {
	res := solve(t, &lowFirstBatch{}, vec(3), Adam{}, Steps(1000))
	expectStatus(t, res, Completed)
	if len(res.Notes) > 0 {
		t.Error(res.Notes)
	}
}

// rowSweeper runs stochastic descent over all its rows in one step.
type rowSweeper struct{ *regression[float64] }

func (s rowSweeper) Sweep(x []float64, rate float64) (loss float64) {
	defer s.SetBatch(nil)
	grad := make([]float64, len(x))
	for i := range s.all {
		s.SetBatch([]int{i * 37 % len(s.all)})
		loss += s.Evaluate(x, grad) / float64(len(s.all))
		for j, g := range grad {
			x[j] -= rate * g
		}
	}
	return loss
}

func TestSweep(t *testing.T) {
	data, x0 := newRegression[float64](200, 6), make([]float64, 6)
	least := solve(t, data, x0).Loss
	res := solve(t, rowSweeper{data}, x0, Sweep{Rate: 0.01}, Linear{}, Epochs(30))
	expectStatus(t, res, Completed)
	expectNear(t, vec(res.Loss/least, float64(res.Evaluations)), vec(1, 31), 1e-3)

	expectCause(t, solve(t, rowSweeper{data}, x0, Sweep{Rate: 100}, Epochs(3)), Diverged, termination.Divergence)
	res = solve(t, rowSweeper{data}, x0, Sweep{Rate: 100}, Recover(), Linear{}, Epochs(100))
	expectStatus(t, res, Completed)
	expectNear(t, vec(res.Loss/least), vec(1), 0.1)
}

// testResume stops a run at each of some steps, and expects the resumed run to end exactly as the unbroken one.
func testResume(t *testing.T, objective Objective[float64], x0 []float64, stops []int, opts ...Option) {
	t.Helper()
	expected := solve(t, objective, x0, opts...)
	for _, stop := range stops {
		var snapshot *Snapshot[float64]
		ctx, cancel := context.WithCancel(t.Context())
		_, _ = MinimizeObjective(ctx, objective, x0, append(slices.Clone(opts),
			Checkpoint[float64]{Save: func(s *Snapshot[float64]) error { snapshot = s; return nil }},
			Observe(func(s *State[float64]) {
				if s.Step == stop-1 {
					cancel()
				}
			}))...)
		cancel()
		if stop < expected.Steps && (snapshot == nil || snapshot.Step != stop) {
			t.Fatalf("no snapshot of step %d", stop)
		}
		got := solve(t, objective, x0, append(slices.Clone(opts), Resume(snapshot))...)
		if !slices.Equal(got.X, expected.X) || got.Loss != expected.Loss || got.Evaluations != expected.Evaluations || got.Reason != expected.Reason {
			t.Errorf("resumed at %d: %+v\nwant %+v", stop, got, expected)
		}
	}
}

func TestResumeIsBitwiseExact(t *testing.T) {
	data, x0 := newRegression[float64](250, 6), make([]float64, 6)
	validation := Validation[float64]{Every: 50, Loss: func(x []float64) float64 { return math.Abs(x[0] + 1) }}
	forEachMethod[float64](t, func(t *testing.T, method Option) {
		testResume(t, data, x0, []int{125, 200}, method, Batch(2), Epochs(3), validation, MovingAverage(0.9), TolStep(1e-30))
		testResume(t, data, x0, []int{1, 2, 7, 64, 70}, method, MaxSteps(150))
	})
	testResume(t, data, x0, []int{1, 4}, L1{Strength: 0.1})
	testResume(t, data, x0, []int{40}, GD{Rate: 30}, Recover(), Batch(20), Epochs(30))
	testResume(t, rowSweeper{data}, x0, []int{3}, Sweep{Rate: 0.01}, Epochs(6))
	testResume(t, decayCurve(), vec(10, 3), []int{1, 3})
}

func TestCheckpoints(t *testing.T) {
	var saved []*Snapshot[float64]
	save := Checkpoint[float64]{Steps: 4, Save: func(s *Snapshot[float64]) error { saved = append(saved, s); return nil }}
	minimize(t, workedExample, vec(0), Adam{Rate: 0.1}, MaxSteps(10), save)
	if len(saved) != 3 || saved[0].Step != 4 || saved[2].Step != 10 {
		t.Fatalf("%d snapshots", len(saved))
	}
	_, err := Minimize(t.Context(), workedExample, vec(0), Adam{Rate: 0.2}, Resume(saved[0]))
	if !errors.Is(err, ErrOption) || !strings.Contains(err.Error(), "Rate:0.1") {
		t.Errorf("other settings: %v", err)
	}
	delete(saved[0].Vectors, "method.mean")
	if _, err = Minimize(t.Context(), workedExample, vec(0), Adam{Rate: 0.1}, Resume(saved[0])); !errors.Is(err, ErrOption) {
		t.Errorf("a missing slot: %v", err)
	}
	full := errors.New("disk full")
	save.Save = func(*Snapshot[float64]) error { return full }
	if _, err = Minimize(t.Context(), workedExample, vec(0), Adam{}, save); !errors.Is(err, full) {
		t.Errorf("a failed save: %v", err)
	}
}

func TestObserversDoNotChangeTheResult(t *testing.T) {
	data := newRegression[float64](40, 6)
	forEachMethod[float64](t, func(t *testing.T, method Option) {
		var trace strings.Builder
		plain := solve(t, data, make([]float64, 6), method, Batch(8), Steps(30))
		observed := solve(t, data, make([]float64, 6), method, Batch(8), Steps(30), Trace(&trace, "a,b"))
		plain.ValidationLoss, observed.ValidationLoss = 0, 0
		if !reflect.DeepEqual(plain, observed) {
			t.Errorf("%+v\nwant %+v", observed, plain)
		}
		if text := trace.String(); strings.Count(text, "\n") != 32 || !strings.HasPrefix(text, `step,loss,grad_norm,lr,"a,b"`) {
			t.Errorf("trace:\n%s", text)
		}
	})
}

// stepCounter counts steps, and fails at the step failAt.
type stepCounter struct{ count, failAt int }

func (c *stepCounter) Slots(s *Slots[float64]) { s.Int("count", &c.count) }

func (c *stepCounter) OnStep(s *State[float64]) error {
	if s.Step == c.failAt {
		return errRead
	}
	c.count++
	return nil
}

func TestHooksAndSavedState(t *testing.T) {
	data := newRegression[float64](20, 3)
	for _, batch := range []int{0, 5} {
		var snapshot *Snapshot[float64]
		save := Checkpoint[float64]{Save: func(s *Snapshot[float64]) error { snapshot = s; return nil }}
		solve(t, data, vec(0, 0, 0), GD{Rate: 0.01}, Batch(batch), MaxSteps(4), save, Hook(&stepCounter{failAt: -1}), SaveState(&stepCounter{count: 7}))
		expectNear(t, slices.Concat(snapshot.Numbers["rule0.count"], snapshot.Numbers["rule1.count"]), vec(4, 7), 0)

		hook, state := &stepCounter{failAt: 9}, &stepCounter{}
		res, err := MinimizeObjective(t.Context(), data, vec(0, 0, 0), GD{Rate: 0.01}, Batch(batch), Resume(snapshot), Hook(hook), SaveState(state))
		if !errors.Is(err, errRead) || res.Status != Failed || res.Steps != 9 || hook.count != 9 || state.count != 7 {
			t.Errorf("batch %d: counts %d and %d, result %+v", batch, hook.count, state.count, res)
		}
	}
}

// dropoutObjective records the draws that it is given.
type dropoutObjective struct {
	Func[float64]
	hasDropout bool
	draws      []int
}

func (m *dropoutObjective) Deterministic() bool { return !m.hasDropout }
func (m *dropoutObjective) SetStep(draw int)    { m.draws = append(m.draws, draw) }

func TestOnlyRandomChoicesMakeARunStochastic(t *testing.T) {
	for hasDropout, expected := range map[bool][]int{true: {0, 1, 2, Whole}, false: nil} {
		objective := &dropoutObjective{Func: workedExample, hasDropout: hasDropout}
		solve(t, objective, vec(0), Steps(3))
		if !slices.Equal(objective.draws, expected) {
			t.Errorf("dropout %v: draws %v, expected %v", hasDropout, objective.draws, expected)
		}
	}
}

func TestScheduleFollowsARaisedStepLimit(t *testing.T) {
	data := newRegression[float64](40, 3)
	for _, batch := range []int{0, 8} {
		resume := func(first, second Option, schedule Schedule) (rate float64, err error) {
			var snapshot *Snapshot[float64]
			save := Checkpoint[float64]{Steps: 20, Save: func(s *Snapshot[float64]) error { snapshot = s; return nil }}
			solve(t, data, vec(0, 0, 0), GD{Rate: 0.01}, Cosine{}, Batch(batch), first, save)
			_, err = MinimizeObjective(t.Context(), data, vec(0, 0, 0), GD{Rate: 0.01}, schedule, Batch(batch), second, Resume(snapshot),
				Observe(func(s *State[float64]) { rate = cmp.Or(rate, s.Rate) }))
			return rate, err
		}
		rate, _ := resume(MaxSteps(20), MaxSteps(40), Cosine{})
		expectNear(t, vec(rate), vec(0.005), 1e-15)
		if _, err := resume(MaxSteps(20), nil, Cosine{}); err != nil {
			t.Errorf("no step limit: %v", err)
		}
		if _, err := resume(MaxSteps(20), MaxSteps(40), Linear{}); !errors.Is(err, ErrOption) {
			t.Errorf("another schedule: %v", err)
		}
		if _, err := resume(Steps(30), Steps(40), Cosine{}); !errors.Is(err, ErrOption) {
			t.Errorf("another plan: %v", err)
		}
	}
}
