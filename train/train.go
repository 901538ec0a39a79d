// Package train fits models to data.
//
//	data, err := dataset.Dense(x, columns, y)
//	fit, err := train.Linear(ctx, data, train.LinearOptions[float64]{})
//	err = fit.Model.Save("model.safetensors")
package train

import (
	"context"
	"fmt"
	"sync"

	"github.com/descent/descent"
	"github.com/descent/descent/dataset"
	"github.com/descent/descent/internal/cluster"
	"github.com/descent/descent/internal/fitted"
	"github.com/descent/descent/internal/num"
	"github.com/descent/descent/model"
)

// A Penalty is the strength of an L1 or L2 penalty. The zero Penalty is unset.
type Penalty struct {
	strength    float64
	given, auto bool
}

// Strength is a given penalty. Strength(0) forbids the one that a linear fit
// adds when it has no finite optimum.
func Strength(strength float64) Penalty { return Penalty{strength: strength, given: true} }

// CrossValidated is the penalty with the least loss on held-out rows.
func CrossValidated() Penalty { return Penalty{given: true, auto: true} }

// Validation holds out rows to measure a fit by: a share of the training data, or other data with the same columns.
type Validation[T dataset.Float] struct {
	Fraction float64
	Data     *dataset.Data[T]
	// Patience ends a run after so many checks without a new low, and returns the best parameters.
	Patience int

	// Folds asks for the scores that [Result.CrossValidation] returns. The model is still fitted on all rows.
	// Folds and a Fraction follow the data's times or groups if it has them, and are otherwise stratified by class.
	Folds int
	// Threshold is the probability above which scores predict the second of two classes; default 0.5.
	Threshold float64

	inFold bool
}

// A Result is the outcome of a fit.
type Result struct {
	// Model is nil if the fit diverged or is unbounded.
	Model *model.Model

	Status descent.Status
	Reason string // the measured value and its threshold, or the cause and what to change

	Loss           float64 // the whole objective, penalties included
	ValidationLoss float64 // NaN without held-out rows
	GradNorm       float64

	Steps, Evaluations int
	Rows               int // that were fitted

	LossName Loss
	Method   string
	L1, L2   float64
	Rank     int // of a linear model's features and intercept; 0 if it was not computed

	// StdErrorType is "classical", "quasi-likelihood" (scaled by the Pearson dispersion), "robust" or "clustered"; empty without standard errors.
	StdErrorType string
	Dispersion   float64 // see [model.Statistics]; 0 if there is none

	Minima []Minimum // of a formula with several starts: the distinct ones, the lowest first

	Notes []string // each thing that was dropped, filled in, guessed or penalised

	inference      fitted.Inference
	rows           sampler
	crossValidated bool // the penalty was
	cachedScores   func() ([2]Scores, error)
	outOfFold      outOfFold
}

func newResult[T, P descent.Float](t *task[T], run *descent.Result[P], method string) *Result {
	cluster.AssertEqual(t.data.Communicator(), run.X)
	return &Result{
		Status: run.Status, Reason: run.Reason, Loss: run.Loss, ValidationLoss: run.ValidationLoss, GradNorm: run.GradNorm,
		Steps: run.Steps, Evaluations: run.Evaluations, Rows: t.data.Rows(), LossName: Loss(t.loss.Kind), Method: method,
		Notes: append(t.notes, run.Notes...), rows: t,
	}
}

// attach gives the result its model.
func (r *Result) attach(description fitted.Description, body fitted.Body) {
	description.Training = fitted.Training{
		Method: r.Method, Status: r.Status.String(), Reason: r.Reason, Steps: r.Steps, Rows: r.Rows, L1: r.L1, L2: r.L2, Notes: r.Notes,
		Inference: r.inference,
	}
	if num.Finite(r.Loss) { // JSON has no other numbers
		description.Training.Loss = r.Loss
	}
	r.Model = fitted.NewHandle[model.Model](fitted.New(description, body))
	r.cachedScores = sync.OnceValues(r.computeScores)
}

// err is nil only for a fit that converged or completed.
func (r *Result) err(ctx context.Context) error {
	switch {
	case r.Status.OK():
		return nil
	case r.Status == descent.Interrupted:
		return fmt.Errorf("%w: %s: %w", descent.ErrNotConverged, r.Reason, context.Cause(ctx))
	default:
		return fmt.Errorf("%w: %s: %s", descent.ErrNotConverged, r.Status, r.Reason)
	}
}
