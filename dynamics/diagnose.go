package dynamics

import (
	"context"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/descent/descent"
	"github.com/descent/descent/internal/num"
)

// A Diagnosis is all that can be measured of an objective before settings are chosen for it.
type Diagnosis struct {
	Parameters int
	Rows       int // that it was measured on, if not all
	Cost       CostModel

	StartLoss float64
	BestLoss  float64 // the least loss that any trial reached
	AtMinimum bool    // the default method converged, or got close on a convex loss
	// Curvature is that at the minimum, or at the start if none was reached.
	Curvature      Curvature
	StartSharpness float64
	Convexity      Convexity
	// PL estimates the Polyak-Łojasiewicz constant along the path of the default method; see [History.PolyakLojasiewicz].
	PL float64

	// Noise is that at the start. LateNoiseScale is its scale after 99% of the decrease in loss.
	Noise          Noise
	LateNoiseScale float64

	// Short runs from the start: plain descent at several rates, with and without momentum, and by batch size.
	Rates, Momenta, Batches []Trial

	Findings []Finding
}

// A Trial is a short run.
type Trial struct {
	Name           string
	Rate, Momentum float64 // 0 if it has none
	Batch          int     // 0 for all rows
	Diverged       bool
	Points         []TrialPoint
}

// A TrialPoint is the full objective at a step of a trial, and the elapsed time at the trial's typical duration of an evaluation.
type TrialPoint struct {
	Step          int
	Seconds, Loss float64
}

const (
	comparisonBudget = 60 * time.Millisecond
	solveBudget      = 400 * time.Millisecond
	miniBatchSize    = 32

	minSolveEvaluations, maxSolveEvaluations = 30, 5000
	minComparisonSteps, maxComparisonSteps   = 20, 300
	maxMiniBatchSteps                        = 1_000_000
	minLanczosSteps                          = 40
	convexBudgetFactor                       = 20
)

// Diagnose measures an objective, and compares settings in short runs. It takes about a
// second, or a few hundred evaluations if those take longer. The options are those of [At].
func Diagnose[T descent.Float](ctx context.Context, objective descent.Objective[T], start []T, opts ...descent.Option) (Diagnosis, error) {
	s, err := At(ctx, objective, start, opts...)
	if err != nil {
		return Diagnosis{}, err
	}
	d := &diagnoser[T]{ctx: ctx, sampledSurface: &sampledSurface[T]{Surface: s}, start: slices.Clone(s.probe.State().X), opts: opts}
	d.Parameters, d.StartLoss = len(start), s.probe.State().Loss
	if !num.Finite(d.StartLoss) {
		nan := math.NaN()
		d.BestLoss, d.StartSharpness, d.PL, d.LateNoiseScale = nan, nan, nan, nan
		d.Curvature, d.Noise = Curvature{Max: nan, Min: nan}, Noise{RowVariance: nan, Scale: nan}
		d.Findings = []Finding{{Cause: UndefinedStart, Text: fmt.Sprintf("The loss is %v at the start; start where it is defined", d.StartLoss)}}
		return d.Diagnosis, ctx.Err()
	}
	defer d.selectAllRows()
	d.Noise = s.Noise(1, 4, 16, 64, 256, 1024)
	d.chooseRows()
	d.measureSurface()
	d.compareSettings()
	d.checkConditioning()
	return d.Diagnosis, ctx.Err()
}

type diagnoser[T descent.Float] struct {
	Diagnosis
	*sampledSurface[T]
	ctx          context.Context
	start        []T
	opts         []descent.Option
	defaultTrial Trial // by the default method
}

// chooseRows gives more time to a convex loss, whose eigenvalues determine its learning rates exactly.
func (d *diagnoser[T]) chooseRows() {
	maxCost := evaluationBudget
	if d.shape >= Convex {
		maxCost *= convexBudgetFactor
	}
	d.chooseSample(d.objective, d.start, maxCost)
	d.Move(d.start)
	d.Rows, d.Cost = len(d.sample), d.model
}

// fullBatchObjective hides an objective's batches and random choices, so that a run sees one function.
func (d *diagnoser[T]) fullBatchObjective() descent.Objective[T] {
	return descent.Func[T](d.objective.Evaluate)
}

func (d *diagnoser[T]) measureSurface() {
	d.StartSharpness = d.Sharpness()
	end, late := d.runDefaultMethod()
	d.BestLoss, d.AtMinimum = end.Loss, end.Status == descent.Converged || d.shape >= Convex
	d.Convexity = d.sampledSurface.Convexity(end.X)
	if d.AtMinimum {
		d.Move(end.X)
	}
	steps := max(minLanczosSteps, int(solveBudget/2/d.cost))
	if d.shape >= Convex {
		steps = max(steps, boolToInt(d.Parameters <= maxLanczosSteps)*maxLanczosSteps)
	}
	d.Curvature = d.measureCurvature(min(steps, maxLanczosSteps))
	d.Convexity.applyCurvature(d.Curvature)
	d.Move(late)
	d.LateNoiseScale = d.sampledSurface.Noise().Scale
	d.selectSample()
}

// runDefaultMethod also returns the first iterate that has made 99% of the decrease in loss.
func (d *diagnoser[T]) runDefaultMethod() (end descent.Result[T], late []T) {
	var monitor Monitor
	r := &recorder[T]{Monitor: &monitor}
	opts := append(slices.Clone(d.opts), descent.MaxEvaluations(max(minSolveEvaluations, min(int(solveBudget/d.cost), maxSolveEvaluations))), descent.Observe(r.observe))
	if d.shape >= Convex {
		opts = append(opts, descent.DefaultTolerance{Relative: 1e-12, Absolute: 1e-20 * math.Abs(d.StartLoss)})
	}
	d.defaultTrial = Trial{Name: "L-BFGS"}
	end = d.recordTrial(&d.defaultTrial, d.fullBatchObjective(), opts...)
	d.PL, _ = monitor.History.PolyakLojasiewicz()
	repeated, _ := descent.MinimizeObjective(d.ctx, d.fullBatchObjective(), d.start, append(slices.Clone(d.opts),
		descent.TargetLoss(end.Loss+0.01*(d.StartLoss-end.Loss)), descent.MaxSteps(max(end.Steps, 1)))...)
	return end, repeated.X
}

// recordTrial records a trial's loss at geometrically spaced steps.
func (d *diagnoser[T]) recordTrial(t *Trial, objective descent.Objective[T], opts ...descent.Option) descent.Result[T] {
	var evaluations []int
	var durations []float64 // seconds an evaluation, between records
	resumed, next, before := time.Now(), 0, 0
	record := func(step, evaluated int, loss float64, x []T) {
		durations = append(durations, time.Since(resumed).Seconds()/float64(max(evaluated-before, 1)))
		next = step + 1 + step/100
		if t.Batch > 0 {
			d.selectSample()
			loss, next = d.Move(x), step+1+step/2
		}
		t.Points, evaluations = append(t.Points, TrialPoint{Step: step, Loss: loss}), append(evaluations, evaluated)
		resumed, before = time.Now(), evaluated
	}
	result, _ := descent.MinimizeObjective(d.ctx, objective, d.start, append(opts, descent.Observe(func(s *descent.State[T]) {
		if s.Step >= next {
			record(s.Step, s.Evaluations, s.Loss, s.X)
		}
	}))...)
	d.selectSample()
	if result.X == nil {
		result.X, result.Loss = d.start, d.StartLoss
	}
	if n := len(t.Points); n > 0 && t.Points[n-1].Step < result.Steps && result.Status != descent.Diverged {
		record(result.Steps, result.Evaluations, result.Loss, result.X)
	}
	// A low quantile keeps the machine's load out of the comparison.
	slices.Sort(durations)
	for i, evaluated := range evaluations {
		t.Points[i].Seconds = float64(evaluated) * durations[len(durations)/3]
	}
	t.Diverged = result.Status == descent.Diverged
	return result
}

func (d *diagnoser[T]) runTrial(name string, rate, momentum float64, batch int) Trial {
	t := Trial{Name: name, Rate: rate, Momentum: momentum, Batch: batch}
	objective, steps := d.fullBatchObjective(), min(max(int(comparisonBudget/d.cost), minComparisonSteps), maxComparisonSteps)
	var method descent.Option = descent.GD{Rate: rate}
	if momentum > 0 {
		method = descent.Momentum{Rate: rate, Decay: momentum}
	}
	if batch > 0 {
		objective, steps = d.objective, min(max(int(time.Duration(steps)*d.cost/d.batchCost(batch)), steps), maxMiniBatchSteps)
	}
	d.recordTrial(&t, objective, append(slices.Clone(d.opts), method, descent.Batch(batch), descent.Steps(steps), descent.SkipFinalLoss())...)
	for _, p := range t.Points {
		if p.Loss < d.BestLoss {
			d.BestLoss = p.Loss
		}
	}
	return t
}

func (d *diagnoser[T]) compareSettings() {
	c := d.Curvature
	limit := c.StableRate()
	if !num.Finite(limit) {
		return
	}
	for _, fraction := range []float64{0.05, 0.5, 0.98, 1.05} {
		d.Rates = append(d.Rates, d.runTrial(fmt.Sprintf("%v × limit", fraction), fraction*limit, 0, 0))
	}
	plain, full := d.Rates[1], d.Rates[1]
	plain.Name, full.Name = "no momentum", "all rows"
	d.Momenta = []Trial{plain, d.runTrial("momentum 0.9", plain.Rate, 0.9, 0)}
	// The optimal pair has a large transient, which would dominate a short run.
	if tuned := c.criticallyDamped(plain.Rate); c.Min > 0 && tuned.Decay != 0.9 {
		d.Momenta = append(d.Momenta, d.runTrial("momentum "+formatValue(tuned.Decay)+" (tuned)", tuned.Rate, tuned.Decay, 0))
	}
	d.Momenta = append(d.Momenta, d.defaultTrial)
	if d.batched == nil {
		return
	}
	for _, batch := range []int{1, miniBatchSize} {
		if batch < d.batched.Rows() {
			d.Move(d.start)
			rate := 1 / (2 * max(d.batchSharpness(batch), c.Max))
			t := d.runTrial(fmt.Sprintf("batch %d", batch), rate, 0, batch)
			for attempt := 0; attempt < 2 && t.isUnstable(); attempt++ { // a rare row may have a far larger Hessian than those measured
				t = d.runTrial(t.Name, t.Rate/8, 0, batch)
			}
			d.Batches = append(d.Batches, t)
		}
	}
	d.Batches = append(d.Batches, full)
}

func (t *Trial) isUnstable() bool {
	return t.Diverged || slices.ContainsFunc(t.Points, func(p TrialPoint) bool { return p.Loss > t.Points[0].Loss+math.Abs(t.Points[0].Loss) })
}

func (d *diagnoser[T]) checkConditioning() {
	c := d.Curvature
	if !c.isIllConditioned() {
		return
	}
	tuned := c.criticallyDamped(1 / max(c.Max, d.StartSharpness))
	steps := c.estimateSteps(tuned.Rate, tuned.Decay)
	f := Finding{Cause: IllConditioned, Use: momentumAssignments(tuned), Text: c.describeConditioning() + fmt.Sprintf(
		". The default method is not affected. Plain descent needs an estimated %s steps, and momentum %s", formatEstimate(c.estimateSteps(c.BestRate(), 0)), formatEstimate(steps))}
	if steps > trialMaxSteps {
		f.Use, f.Drop = nil, methodSettings()
	}
	d.Findings = append(d.Findings, f)
}
