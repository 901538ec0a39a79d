package glm

import (
	"fmt"
	"math"

	"github.com/descent/descent/internal/advice"
	"github.com/descent/descent/internal/block"
	"github.com/descent/descent/internal/kernel"
	"github.com/descent/descent/internal/loss"
	"github.com/descent/descent/internal/pool"
	"github.com/descent/descent/internal/store"
)

const (
	foldCount = 5
	// Past this many rows, one fold measures the held-out loss closely enough.
	minRowsForOneFold = 100_000
	// A path ends at these shares of its strongest penalty.
	minL1Ratio, minL2Ratio = 1e-5, 1e-9
)

// choosePenalties gives the problem the penalties that the user set or asked to have chosen.
func (f *fitter[T]) choosePenalties() error {
	l1, l2 := f.L1.Strength, f.L2.Strength
	if decay := f.Recipe.WeightDecay; decay > 0 && !decouplesDecay(f.method) {
		l2 += decay
		f.notes.Addf("added the weight decay to l2, which is what it means for this method")
	}
	if f.L1.Auto || f.L2.Auto {
		if f.all.data.Rows() < 2*foldCount {
			setting := advice.L2
			if f.L1.Auto {
				setting = advice.L1
			}
			return advice.Invalid(setting, "choosing a penalty by cross-validation takes at least %d rows", 2*foldCount)
		}
		f.fitNullModel()
		search := f.newPenaltySearch(l1 == 0 && !f.L1.Auto)
		if f.L2.Auto {
			l2 += search.findBest("l2", search.maxL2(), minL2Ratio, func(strength float64) (float64, float64) { return l1, l2 + strength })
		}
		if f.L1.Auto {
			l1 = search.findBest("l1", search.maxL1(), minL1Ratio, func(strength float64) (float64, float64) { return strength, l2 })
		}
	}
	f.all.setPenalties(l1, l2)
	return nil
}

// A penaltySearch follows a path of ever weaker penalties in every fold, each fit starting from the last.
type penaltySearch[T kernel.Float] struct {
	*fitter[T]
	problem, hessianSample *problem[T] // all the rows, and the sample that measures their curvature
	start                  []float64
	function               loss.Function
	folds                  []fold
	foldWorkers            *pool.Pool // nil if each fold keeps the workers busy by itself
}

// A fold trains on some rows and scores the others.
type fold interface {
	reset(start []float64)
	// score returns the held-out rows' summed loss under the given penalties, and their weight.
	score(l1, l2 float64) (sum, weight float64)
}

type iterativeFold[T kernel.Float] struct {
	*fitter[T]
	training, sample, heldOut *problem[T]
	theta                     []float64
}

func (f *iterativeFold[T]) reset(start []float64) { f.theta = start }

func (f *iterativeFold[T]) score(l1, l2 float64) (sum, weight float64) {
	f.training.setPenalties(l1, l2)
	res, _ := f.presolve(f.training, f.sample, f.theta, presolveTolerance, false)
	f.theta = res.X
	return f.heldOut.meanLoss(f.heldOut.loss, f.theta) * f.heldOut.weight, f.heldOut.weight
}

func (f *fitter[T]) newPenaltySearch(ridgeOnly bool) *penaltySearch[T] {
	s := &penaltySearch[T]{fitter: f, problem: f.all, hessianSample: f.sample, start: f.nullTheta, function: f.Loss}
	if ridgeOnly && f.findRowSpace() != nil {
		s.problem, s.hessianSample, s.start = f.rowSpace.reduced, f.rowSpace.reduced, f.rowSpace.reduce(f.nullTheta)
	}
	// Robust losses need their constants before any fit, and approximate ones suffice here.
	if f.family.Nonsmooth {
		s.function.Smoothing = residualScale(f.sample, f.nullTheta) / 50
	} else if f.family.Thresholded && f.Loss.Delta == 0 {
		s.function.Delta = residualScale(f.sample, f.nullTheta)
	}
	if f.family.Quadratic && s.problem.width <= maxQuadraticWidth && !s.problem.data.HasKey(block.TimeKey) { // these folds would train on later rows
		s.addQuadraticFolds()
	} else {
		s.addIterativeFolds()
	}
	return s
}

func (s *penaltySearch[T]) split(fold int) (training, heldOut *store.Data[T]) {
	return s.problem.data.Split(float64(fold)/foldCount, float64(fold+1)/foldCount, s.Recipe.Seed)
}

func (s *penaltySearch[T]) newFoldProblem(data *store.Data[T]) *problem[T] {
	return s.problem.withLossAndData(s.function, data)
}

// withLossAndData is [problem.withData] with another loss.
func (p *problem[T]) withLossAndData(function loss.Function, data *store.Data[T]) *problem[T] {
	other := p.withData(data)
	other.loss = function
	return other
}

func (s *penaltySearch[T]) addIterativeFolds() {
	const maxCopiedCells = 1 << 24
	for i := range foldCount {
		training, heldOut := s.split(i)
		if training.Rows() == 0 || heldOut.Rows() == 0 { // in time order, nothing precedes the first fold
			continue
		}
		if s.problem.data.Cells() < maxCopiedCells {
			var err error
			training, err = training.Reader(s.all.workers).Copy()
			s.all.recordError(err)
		}
		fold := &iterativeFold[T]{fitter: s.fitter, training: s.newFoldProblem(training), heldOut: s.newFoldProblem(heldOut)}
		fold.sample = fold.training
		if s.hessianSample != s.problem {
			fold.sample = s.newFoldProblem(s.hessianSample.data) // it only preconditions, so it may overlap the held-out rows
		}
		if fold.training.weight > 0 && fold.heldOut.weight > 0 {
			s.folds = append(s.folds, fold)
		}
		if s.all.data.Rows() > minRowsForOneFold || s.all.shouldStop() {
			break
		}
	}
}

func (s *penaltySearch[T]) addQuadraticFolds() {
	var parts []quadratic
	for i := range foldCount {
		_, heldOut := s.split(i)
		if p := s.newFoldProblem(heldOut); p.weight > 0 {
			parts = append(parts, expandQuadratic(p, s.start))
		}
	}
	for i := 0; i < len(parts) && len(parts) > 1; i++ {
		s.folds = append(s.folds, newQuadraticFold(s.problem.coordinates, parts, i))
	}
	s.foldWorkers = s.all.workers
}

// maxL1 is the least penalty under which every coefficient is zero.
func (s *penaltySearch[T]) maxL1() float64 {
	p := s.all.withLossAndData(s.function, s.all.data)
	grad := make([]float64, p.size())
	p.Evaluate(s.nullTheta, grad)
	strongest := math.SmallestNonzeroFloat32
	for i, g := range grad {
		if penalty := p.penaltyScale[i%p.width]; penalty > 0 {
			strongest = max(strongest, math.Abs(g)/penalty)
		}
	}
	return strongest
}

// maxL2 is a penalty that outweighs the data's curvature in every coefficient.
func (s *penaltySearch[T]) maxL2() float64 {
	strongest := math.SmallestNonzeroFloat32
	p := s.all.withLossAndData(s.function, s.sample.data)
	for i, curvature := range diagonalMomentsAt(p, s.nullTheta).diagonal {
		if penalty := p.penaltyScale[i%p.width]; penalty > 0 {
			strongest = max(strongest, 30*curvature/(penalty*penalty))
		}
	}
	return strongest
}

// findBest returns the strength with the least held-out loss, on a path from strongest down to minRatio times that.
// If the first point is the best, the path continues upward.
func (s *penaltySearch[T]) findBest(name string, strongest, minRatio float64, penalties func(strength float64) (l1, l2 float64)) float64 {
	const points, maxWorsePoints = 25, 3
	for _, fold := range s.folds {
		fold.reset(s.start)
	}
	sums, weights := make([]float64, len(s.folds)), make([]float64, len(s.folds))
	best, bestLoss, sinceBest := strongest, math.Inf(1), 0
	// tryPoint reports whether a point of the path is the best so far.
	tryPoint := func(point int) bool {
		if s.all.shouldStop() {
			return false
		}
		strength := strongest * math.Pow(minRatio, float64(point)/points)
		s.foldWorkers.Run(len(s.folds), func(_, i int) { sums[i], weights[i] = s.folds[i].score(penalties(strength)) })
		if s.all.shouldStop() { // the folds did not converge
			return false
		}
		heldOut := kernel.Sum(sums) / kernel.Sum(weights)
		sinceBest++
		// Decreases below the fits' own tolerance are no reason to weaken the penalty further.
		if heldOut < bestLoss*(1-presolveTolerance) || point >= 0 && point < maxWorsePoints && heldOut <= bestLoss {
			best, bestLoss, sinceBest = strength, heldOut, 0
		}
		return sinceBest == 0
	}
	for point := 0; point <= points && sinceBest < maxWorsePoints && !s.all.shouldStop(); point++ {
		tryPoint(point)
	}
	// Correlated features add up to more curvature than the first point outweighs.
	for point, improves := -1, best == strongest; improves && point >= -points; point-- {
		improves = tryPoint(point)
	}
	if s.all.shouldStop() {
		s.notes.Addf("cross-validation was cut short at %s = %.3g", name, best)
		return best
	}
	procedure := fmt.Sprintf("%d-fold cross-validation", len(s.folds))
	if len(s.folds) == 1 {
		procedure = "holding out a fifth of the rows"
	}
	s.notes.Addf("chose %s = %.3g by %s, with a held-out loss of %.6g", name, best, procedure, bestLoss)
	return best
}
