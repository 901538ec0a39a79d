package train

import (
	"cmp"
	"context"
	"slices"

	"github.com/descent/descent/dataset"
	"github.com/descent/descent/internal/advice"
	"github.com/descent/descent/internal/fitted"
	"github.com/descent/descent/internal/mlp"
	"github.com/descent/descent/internal/num"
	"github.com/descent/descent/internal/pool"
	"github.com/descent/descent/internal/trainer"
	"github.com/descent/descent/model"
	"github.com/descent/descent/recipe"
)

// Activation names the function that follows each hidden layer. The empty name is ReLU.
type Activation string

// The activations.
const (
	ReLU    Activation = "relu"
	GELU    Activation = "gelu" // in its tanh form
	Tanh    Activation = "tanh"
	Sigmoid Activation = "sigmoid"
)

// NetworkOptions describe a multilayer perceptron. Only Hidden or Auto is needed.
type NetworkOptions[T dataset.Float] struct {
	// Auto chooses the widths, embeddings and regularization of an ensemble by validation on folds of the
	// training rows, or the linear model if networks do no better. It takes the loss, held-out data to be
	// scored on, and the recipe's seed, threads, time limit, checkpoint and Watch. Other settings are an error.
	Auto bool

	Hidden     []int // the width of each hidden layer
	Activation Activation
	Dropout    float64 // the fraction of hidden units dropped in each training step

	Loss         Loss
	Quantile     float64 // for the Quantile loss; default 0.5
	HuberDelta   float64 // default: 1.345 robust standard deviations of the residuals
	TweediePower float64 // between 1 and 2; default 1.5

	// L1 and L2 add L1·‖W‖₁ + (L2/2)·‖W‖² to the loss of the scaled target, for all weights W but the biases.
	L1, L2 float64

	// Without a Fraction or Data, about a tenth of the rows are held out, unless NoValidation is set.
	Validation   Validation[T]
	NoValidation bool
	// Refit trains again on all rows, for as many epochs as those default held-out rows chose.
	Refit bool

	// Init is a network with the same layers to start from. Its weights are matched to the data's features by name.
	Init *model.Model

	// Accumulate makes each step use the mean gradient of this many batches.
	Accumulate int
	Recipe     recipe.Recipe
}

// Network fits a multilayer perceptron, in float32. It scales the features and the target, stops when the
// held-out loss no longer falls, and returns the weights at which that was lowest. Under a loss that
// predicts a mean, the predicted total then matches the actual one. Its errors are those of [Linear].
func Network[T dataset.Float](ctx context.Context, data *dataset.Data[T], opts NetworkOptions[T]) (*Result, error) {
	if opts.Validation.Folds != 0 {
		return crossValidateNetwork(ctx, data, opts)
	}
	ctx = trainer.WithDeadline(ctx, &opts.Recipe)
	function, err := newLossFunction(opts.Loss, opts.Quantile, opts.HuberDelta, opts.TweediePower)
	if err := cmp.Or(err, opts.check()); err != nil {
		return nil, err
	}
	workers := pool.New(opts.Recipe.Threads)
	defer workers.Close()
	validation := opts.Validation
	holdsOutByDefault := !opts.Auto && !opts.NoValidation && !opts.hasValidation() && data != nil
	if holdsOutByDefault {
		validation.Fraction = mlp.DefaultValidationFraction(data.Rows())
	}
	t, err := newTask(workers, data, function, validation, opts.Recipe.Seed)
	if err != nil {
		return nil, err
	}
	if opts.Auto {
		return t.fitEnsemble(ctx, opts.Recipe)
	}
	config := opts.config()
	config.Loss, config.MatchHeldOut = t.loss, holdsOutByDefault
	if config.Init, err = t.initialNetwork(opts.Init, &config.Spec); err != nil {
		return nil, err
	}
	if opts.Refit && holdsOutByDefault && t.heldOut != nil {
		return t.refitNetwork(ctx, config)
	}
	result, _, err := t.fitNetwork(ctx, config)
	return result, err
}

func (o *NetworkOptions[T]) hasValidation() bool {
	return o.Validation.Fraction != 0 || o.Validation.Data != nil
}

func (o *NetworkOptions[T]) config() mlp.Config {
	return mlp.Config{
		Spec: fitted.NetworkSpec{Hidden: slices.Clone(o.Hidden), Activation: string(cmp.Or(o.Activation, ReLU)), Dropout: o.Dropout},
		L1:   o.L1, L2: o.L2, Accumulate: o.Accumulate, Patience: o.Validation.Patience, Recipe: o.Recipe,
	}
}

func (o *NetworkOptions[T]) check() error {
	if o.NoValidation && (o.hasValidation() || o.Validation.Patience > 0) {
		return advice.Invalid(advice.Validation, "validation is disabled, which conflicts with a validation fraction, validation data and %v", advice.Patience)
	}
	if o.Auto {
		return o.checkAuto()
	}
	config := o.config()
	return config.Check()
}

// fitNetwork also returns the number of epochs up to the returned weights.
func (t *task[T]) fitNetwork(ctx context.Context, config mlp.Config) (result *Result, bestEpochs int, err error) {
	solution, err := mlp.Fit(ctx, t.workers, t.data, t.heldOut, t.summary, config)
	if err != nil {
		return nil, 0, err
	}
	result = newResult(t, &solution.Result, solution.Method)
	result.L1, result.L2 = config.L1, config.L2
	if solution.Body != nil {
		description := t.description(solution.Function)
		description.Network = solution.Body.Spec()
		result.attach(description, solution.Body)
	}
	return result, solution.BestEpochs, result.err(ctx)
}

// refitNetwork lets validation choose the number of epochs, and then trains for as many on all rows.
// The checkpoint and the observers belong to the second run.
func (t *task[T]) refitNetwork(ctx context.Context, config mlp.Config) (*Result, error) {
	pilot := config
	pilot.Recipe.Checkpoint, pilot.Recipe.Resume, pilot.Recipe.Extra, pilot.Recipe.Monitor = "", false, nil, nil
	pilotResult, epochs, err := t.fitNetwork(ctx, pilot)
	if err != nil {
		return pilotResult, err
	}
	all := &task[T]{workers: t.workers, all: t.all, data: t.all, loss: t.loss, threshold: t.threshold}
	if all.summary, err = t.all.Reader(t.workers).Summary(); err != nil {
		return nil, err
	}
	all.notes = slices.Clone(t.notes)
	all.notes.Addf("trained on all rows for the %s that validation chose", num.FormatCount(epochs, "epoch"))
	config.Recipe.Epochs, config.Patience = epochs, 0
	result, _, err := all.fitNetwork(ctx, config)
	return result, err
}
