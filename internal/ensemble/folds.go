package ensemble

import (
	"github.com/descent/descent/internal/block"
	"github.com/descent/descent/internal/glm"
	"github.com/descent/descent/internal/kernel"
	"github.com/descent/descent/internal/mlp"
)

const (
	foldCount = 8
	// The validation rows of one fold, and their outputs, which are kept for each member.
	minFoldRows, maxFoldRows, maxFoldOutputs = 5, 20_000, 1 << 17
	// maxRidgeRowsPerFeature is where a penalty of 1/rows no longer changes the linear model's predictions.
	maxRidgeRowsPerFeature = 200
)

type fold[T kernel.Float] struct {
	mlp.Fold[T]
	linear mlp.Predictions // of the validation rows
}

func (s *search[T]) validationRowLimit() int {
	return min(maxFoldRows, max(maxFoldOutputs/s.outputCount(), 100*minFoldRows))
}

// addFolds splits off the folds [from, to) and fits their linear models. It skips one that
// has too few rows, or leaves a class without any to learn from.
func (s *search[T]) addFolds(from, to int) error {
	fraction := min(1.0/foldCount, float64(s.validationRowLimit())/float64(s.data.Rows()))
	timeOrdered := s.data.HasKey(block.TimeKey)
	for i := from; i < to && !s.shouldStop(); i++ {
		if timeOrdered && len(s.folds) > 0 { // only the latest rows have no later ones to train on
			s.folds = append(s.folds, s.folds[0])
			continue
		}
		position := float64(i) * fraction
		training, validation := s.data.Split(position, position+fraction, s.recipe.Seed)
		if min(training.Rows(), validation.Rows()) < minFoldRows {
			continue
		}
		summary, err := training.Reader(s.workers).Summary()
		if err != nil {
			return err
		}
		if summary.Weight == 0 || !s.suitsLoss(summary.Target.Min, summary.Target.Max, len(summary.Target.Values)) {
			continue
		}
		f := &fold[T]{Fold: mlp.Fold[T]{Training: training, Validation: validation.Sample(2*s.validationRowLimit(), 0), Summary: summary}}
		if f.linear, err = s.predictLinear(f, s.ridge); err != nil {
			return err
		}
		if len(f.linear.Y) >= minFoldRows {
			s.folds = append(s.folds, f)
		}
	}
	return nil
}

// suitsLoss reports whether a fold's training targets, of the given range and number of values, can be fitted.
func (s *search[T]) suitsLoss(lowest, highest float64, valueCount int) bool {
	if s.loss.Kind.Classifies() {
		return valueCount == len(s.summary.Target.Values)
	}
	return s.loss.Family().CheckTarget("", lowest, highest) == nil
}

// predictLinear returns no predictions if the fit diverges.
func (s *search[T]) predictLinear(f *fold[T], ridge bool) (mlp.Predictions, error) {
	config := s.linearConfig(f.Training.Rows(), ridge)
	config.ScoresOnly, config.Tolerance = true, 1e-5
	solution, err := glm.Fit(s.ctx, s.workers, f.Training, nil, f.Summary, config)
	if err != nil || solution.Body == nil {
		return mlp.Predictions{}, err
	}
	return mlp.Predict(solution.Body, s.outputCount(), f.Validation)
}

// chooseRidge gives the linear models a penalty if that lowers their loss on the folds so far.
func (s *search[T]) chooseRidge() error {
	if s.data.Rows() > maxRidgeRowsPerFeature*(s.data.Dense()+s.data.Sparse()) {
		return nil
	}
	plain, penalised := make([]mlp.Predictions, len(s.folds)), make([]mlp.Predictions, len(s.folds))
	for i, f := range s.folds {
		p, err := s.predictLinear(f, true)
		if err != nil || len(p.Y) == 0 {
			return err
		}
		plain[i], penalised[i] = f.linear, p
	}
	if s.shouldStop() || meanLoss(s.loss, concat(plain)) <= meanLoss(s.loss, concat(penalised)) {
		return nil
	}
	s.ridge = true
	linear, err := s.fitLinearToAllRows()
	if err != nil || !linear.Status.OK() {
		s.ridge = false
		return err
	}
	s.linear = linear
	for i, f := range s.folds {
		f.linear = penalised[i]
	}
	return nil
}

// predictOutOfFold returns, for the same rows, the predictions of the weighted members and of the linear models.
func (s *search[T]) predictOutOfFold() (networks, linear mlp.Predictions) {
	var networkParts, linearParts []mlp.Predictions
	for i, f := range s.folds {
		var parts []mlp.Predictions
		var weights []float64
		for _, m := range s.members {
			if m.weight > 0 && s.folds[m.fold] == f {
				parts, weights = append(parts, m.predictions), append(weights, m.weight)
			}
		}
		if len(parts) > 0 && (i == 0 || f != s.folds[0]) {
			kernel.Scale(1/kernel.Sum(weights), weights)
			networkParts, linearParts = append(networkParts, blend(parts, weights)), append(linearParts, f.linear)
		}
	}
	return concat(networkParts), concat(linearParts)
}
