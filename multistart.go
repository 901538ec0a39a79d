package descent

import (
	"cmp"
	"context"
	"errors"
	"math"
	"slices"
	"sync/atomic"

	"github.com/descent/descent/internal/constraint"
	"github.com/descent/descent/internal/converge"
	"github.com/descent/descent/internal/num"
	"github.com/descent/descent/internal/pool"
	"github.com/descent/descent/internal/problem"
	"github.com/descent/descent/internal/splitmix"
	"github.com/descent/descent/internal/vector"
)

// Starts configures [MultiStart].
type Starts struct {
	Count   int     // default 16
	Spread  float64 // how far starts lie from x0, in units of max(|x0[i]|, 1); default 3
	Threads int     // default: all
}

const defaultStartCount, defaultSpread = 16, 3

// A Minimum is a point that one or more starts reached.
type Minimum[T Float] struct {
	Result[T]     // of the start that got lowest
	Count     int // starts that ended here
}

// A Survey is the outcome of [MultiStart].
type Survey[T Float] struct {
	Minima []Minimum[T] // distinct, the lowest first
	Runs   []Result[T]  // one for every start, also those that failed; the first is from x0
}

// Best returns the lowest minimum. If an unbounded run went lower
// still, or there is no minimum, it returns the lowest run instead.
func (s Survey[T]) Best() Result[T] {
	if len(s.Runs) == 0 {
		return Result[T]{}
	}
	if len(s.Minima) == 0 {
		return slices.MinFunc(s.Runs, compareLoss)
	}
	best := s.Minima[0].Result
	for _, run := range s.Runs {
		if run.Status == Unbounded && run.Loss < best.Loss {
			best = run
		}
	}
	return best
}

func compareLoss[T Float](a, b Result[T]) int { return cmp.Compare(-b.Loss, -a.Loss) } // NaN last

// MultiStart minimises from x0 and from seeded points around it, in parallel,
// and lists the distinct minima. The points form a Latin hypercube over the
// [Bounds], or over the spread where a parameter has no two bounds. The result
// does not depend on the number of threads.
//
// Each thread calls newObjective once. All runs share the options, so any
// observer or rule among them must be safe for concurrent use, and a panic in an
// objective cannot be recovered by the caller. Once a limit from [MaxTimeSince] has
// ended a run, the later starts are not evaluated. The error is that of [Survey.Best], or of an interrupted run.
func MultiStart[T Float](ctx context.Context, newObjective func() Objective[T], x0 []T, starts Starts, opts ...Option) (Survey[T], error) {
	var s settings
	s.requireCount("the number of starts", starts.Count, 0)
	s.requireNonNegative("the spread of the starts", starts.Spread)
	if err := cmp.Or(s.applyOptions(opts), s.bounds.validate(len(x0))); err != nil {
		return Survey[T]{}, err
	}
	points := sampleStarts(x0, cmp.Or(starts.Count, defaultStartCount), cmp.Or(starts.Spread, defaultSpread), &s)
	workers := pool.New(starts.Threads)
	defer workers.Close()
	objectives := make([]Objective[T], workers.Size())
	survey, errs := Survey[T]{Runs: make([]Result[T], len(points))}, make([]error, len(points))
	var timedOut atomic.Pointer[Result[T]]
	workers.Run(len(points), func(worker, i int) {
		if last := timedOut.Load(); last != nil && i > 0 {
			nan := math.NaN()
			survey.Runs[i] = Result[T]{X: points[i], Loss: nan, GradNorm: nan, ValidationLoss: nan, Status: last.Status, Reason: last.Reason, cause: last.cause}
			return
		}
		if objectives[worker] == nil {
			objectives[worker] = newObjective()
		}
		survey.Runs[i], errs[i] = MinimizeObjective(ctx, objectives[worker], points[i], opts...)
		if survey.Runs[i].Status == OutOfTime && !s.startTime.IsZero() {
			timedOut.Store(&survey.Runs[i])
		}
	})
	survey.Minima = groupMinima(survey.Runs, points)
	for i, err := range errs {
		if err != nil && (!errors.Is(err, ErrNotConverged) || survey.Runs[i].Status == Interrupted) {
			return survey, err
		}
	}
	if best := survey.Best(); !best.Status.OK() {
		return survey, &notConvergedError{status: best.Status, reason: best.Reason}
	}
	return survey, nil
}

func sampleStarts[T Float](x0 []T, count int, spread float64, s *settings) [][]T {
	points := make([][]T, count)
	for k := range points {
		points[k] = slices.Clone(x0)
	}
	strata := make([]int, count-1)
	for i, v := range x0 {
		lower, upper := s.bounds.interval(i)
		if !num.Finite(upper - lower) {
			centre := constraint.Clamp(float64(v), lower, upper)
			width := spread * max(math.Abs(centre), 1)
			lower, upper = max(lower, centre-width), min(upper, centre+width)
		}
		random := splitmix.New(s.seed, splitmix.StartStream, i)
		random.Permute(strata)
		for k, stratum := range strata {
			points[k+1][i] = T(lower + (upper-lower)*(float64(stratum)+random.Uniform())/float64(len(strata)))
		}
	}
	return points
}

// groupMinima groups the successful runs by where they ended.
func groupMinima[T Float](runs []Result[T], starts [][]T) []Minimum[T] {
	const nearZero = 0.01 // of the largest start, for a parameter whose minimum is 0
	tolerance := converge.SameMinimumTolerance(problem.PrecisionOf[T]())
	sizes := make([]float64, len(starts[0]))
	for _, start := range starts {
		for i, v := range start {
			sizes[i] = max(sizes[i], vector.Abs(v))
		}
	}
	var minima []Minimum[T]
	for _, run := range slices.SortedStableFunc(slices.Values(runs), compareLoss) {
		if !run.Status.OK() {
			continue
		}
		k := slices.IndexFunc(minima, func(m Minimum[T]) bool {
			for i, v := range m.X {
				if vector.Abs(v-run.X[i]) > tolerance*(vector.Abs(v)+nearZero*sizes[i]) {
					return false
				}
			}
			return true
		})
		if k < 0 {
			k, minima = len(minima), append(minima, Minimum[T]{Result: run})
		}
		minima[k].Count++
	}
	return minima
}
