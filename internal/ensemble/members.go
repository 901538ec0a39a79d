package ensemble

import (
	"cmp"
	"fmt"
	"math"
	"sync"

	"github.com/descent/descent"
	"github.com/descent/descent/internal/advice"
	"github.com/descent/descent/internal/machine"
	"github.com/descent/descent/internal/mlp"
	"github.com/descent/descent/internal/num"
	"github.com/descent/descent/internal/pool"
	"github.com/descent/descent/internal/store"
	"github.com/descent/descent/internal/trainer"
	"github.com/descent/descent/recipe"
)

type member struct {
	mlp.MemberConfig
	index, fold, candidate int
	relativeWeight         float64 // among the members of its candidate
	weight                 float64 // among all

	outcome
	predictions mlp.Predictions // of its fold's validation rows
}

// An outcome is what a member's run leaves.
type outcome struct {
	params              []float32 // nil if it has not run, or has failed
	stepsDone, bestStep int
	truncated           bool // by an interrupt or the deadline
}

// trainNetworks compares the candidates on the first folds, and then gives the other folds to the best of them.
func (s *search[T]) trainNetworks() (err error) {
	size := shape{rows: s.data.Rows(), sparse: s.data.Sparse()}
	next := 0
	for ; next < foldCount && len(s.folds) < size.comparisonFoldCount() && err == nil; next++ {
		err = s.addFolds(next, next+1)
	}
	if err != nil || len(s.folds) == 0 || s.data.Dense()+s.data.Sparse() == 0 {
		return err
	}
	if err := s.chooseRidge(); err != nil {
		return err
	}
	if s.networks, err = mlp.NewMemberTrainer(s.ctx, s.workers, s.data, s.summary, s.loss); err != nil {
		return err
	}
	size.hasKnots = s.networks.HasKnots()
	candidates, comparedFolds := size.listCandidates(), len(s.folds)
	s.progress = progress{watch: s.recipe.Watch, planned: (len(candidates)*comparedFolds + size.extraMemberCount()) * candidates[0].Steps}
	for fold := range comparedFolds {
		for candidate, config := range candidates {
			s.addMember(config, fold, candidate, 1)
		}
	}
	if err := s.trainMembers(s.members); err != nil {
		return err
	}
	weights, bestFractions := s.compareCandidates(candidates)
	if err := s.addFolds(next, min(next+size.extraMemberCount(), foldCount)); err != nil {
		return err
	}
	compared := len(s.members)
	for i, candidate := range allocate(weights, len(s.folds)-comparedFolds) {
		config, weight := size.refine(candidates[candidate], bestFractions[candidate])
		s.addMember(config, comparedFolds+i, candidate, weight)
	}
	err = s.trainMembers(s.members[compared:])
	s.weighMembers(weights, compared)
	return err
}

func (s *search[T]) addMember(config mlp.MemberConfig, fold, candidate int, relativeWeight float64) {
	config.Seed = s.recipe.Seed*num.Golden + uint64(len(s.members))
	s.members = append(s.members, &member{MemberConfig: config, index: len(s.members), fold: fold, candidate: candidate, relativeWeight: relativeWeight})
}

// compareCandidates returns each candidate's weight, and the mean fraction of its run at which it was best.
// It compares those that have a member on the first fold, on the folds where all of those have one.
func (s *search[T]) compareCandidates(candidates []mlp.MemberConfig) (weights, bestFractions []float64) {
	count := len(candidates)
	weights, bestFractions = make([]float64, count), make([]float64, count)
	var present []int
	for _, m := range s.members[:count] {
		if m.params != nil {
			present = append(present, m.candidate)
		}
	}
	parts := make([][]mlp.Predictions, len(present))
	for first := 0; first < len(s.members); first += count {
		complete := true
		for _, candidate := range present {
			complete = complete && s.members[first+candidate].params != nil
		}
		for i := 0; complete && i < len(present); i++ {
			m := s.members[first+present[i]]
			parts[i] = append(parts[i], m.predictions)
			bestFractions[m.candidate] += float64(m.bestStep*count) / float64(m.Steps*len(s.members))
		}
	}
	predictions := make([]mlp.Predictions, len(present))
	for i := range predictions {
		predictions[i] = concat(parts[i])
	}
	for i, weight := range selectWeights(s.loss, predictions) {
		weights[present[i]] = weight
	}
	return weights, bestFractions
}

// weighMembers divides each candidate's weight among its members. A truncated one counts only if it was compared.
func (s *search[T]) weighMembers(weights []float64, compared int) {
	totals := make([]float64, len(weights))
	for _, m := range s.members {
		if m.params == nil || m.truncated && (m.index >= compared || m.fold > 0) {
			m.relativeWeight = 0
		}
		totals[m.candidate] += m.relativeWeight
	}
	for _, m := range s.members {
		if m.relativeWeight > 0 {
			m.weight = weights[m.candidate] * m.relativeWeight / totals[m.candidate]
		}
	}
}

// trainMembers runs one member on each core. Ranks train each member together.
func (s *search[T]) trainMembers(members []*member) error {
	if len(members) == 0 || s.shouldStop() {
		return nil
	}
	concurrency, err := s.reserveMemory(members)
	if err != nil {
		return err
	}
	workers, errs := pool.New(concurrency), make([]error, len(members))
	defer workers.Close()
	workers.Run(len(members), func(_, i int) { errs[i] = s.trainMember(members[i]) })
	for _, m := range members {
		s.stopped = s.stopped || m.truncated
	}
	return cmp.Or(errs...)
}

func (s *search[T]) trainMember(m *member) (err error) {
	f := s.folds[m.fold]
	m.outcome = s.state.loadOutcome(m.index)
	if m.params == nil {
		if m.outcome, err = s.runMember(m); err != nil || m.params == nil {
			return err
		}
	}
	network, err := s.networks.Combine([]mlp.Member{{Spec: m.Spec, Params: m.params, Weight: 1}}, nil)
	if err != nil {
		return err
	}
	m.predictions, err = mlp.Predict(network, s.outputCount(), f.Validation)
	return err
}

func (s *search[T]) runMember(m *member) (outcome, error) {
	if trainer.ShouldStop(s.ctx) {
		return outcome{truncated: true}, nil
	}
	result, err := s.networks.Train(s.ctx, s.folds[m.fold].Fold, m.MemberConfig, append(s.state.memberOptions(m.index), s.progress.options()...)...)
	o := outcome{result.X, result.Steps, result.BestStep, result.Status == descent.OutOfTime || result.Status == descent.Interrupted}
	if err != nil || o.truncated || o.params == nil {
		return o, err
	}
	return o, s.state.saveOutcome(m.index, o)
}

// reserveMemory returns the number of the members that may train at once.
func (s *search[T]) reserveMemory(members []*member) (concurrency int, err error) {
	const predictionCopies = 3 // a member's, its fold's linear ones, and their concatenation
	checkpointed := s.recipe.Checkpoint != ""
	paramCopies := int64(2) // a member's, and the ensemble's
	if checkpointed {
		paramCopies++
	}
	var kept, training int64
	for _, m := range s.members {
		f := s.folds[m.fold]
		bytes, params := s.networks.EstimateMemory(f.Fold, m.MemberConfig, checkpointed)
		training = max(training, bytes)
		kept += paramCopies*params + int64(predictionCopies*8*(len(f.linear.Z)+len(f.linear.Y)))
	}
	concurrency = int(min(max((machine.HeapLimit()/2-kept)/training, 1), int64(min(s.workers.Size(), len(members)))))
	if s.data.Communicator() != nil {
		concurrency = 1
	}
	if err := store.ReserveMemory(kept+int64(concurrency)*training, s.data, s.heldOut); err != nil {
		return 0, fmt.Errorf("an ensemble of %d networks is too large: %w; use fewer features or one network, as in %v, or raise %v", len(s.members), err, advice.Hidden.To(minWidth), advice.MaxMemory)
	}
	return concurrency, nil
}

// A progress reports the steps of all members as those of one run.
type progress struct {
	mutex          sync.Mutex
	watch          func(recipe.Progress) // may be nil
	steps, planned int
}

func (p *progress) options() []descent.Option {
	if p.watch == nil {
		return nil
	}
	return []descent.Option{descent.Observe(func(s *descent.State[float32]) {
		p.mutex.Lock()
		defer p.mutex.Unlock()
		p.steps++
		p.watch(recipe.Progress{Step: p.steps, Planned: max(p.planned, p.steps), Loss: s.Loss, GradNorm: s.GradNorm, Rate: s.Rate, ValidationLoss: math.NaN()})
	})}
}
