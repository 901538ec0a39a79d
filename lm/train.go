package lm

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/descent/descent"
	"github.com/descent/descent/autodiff"
	"github.com/descent/descent/internal/checkpoint"
	"github.com/descent/descent/internal/cluster"
	"github.com/descent/descent/internal/machine"
	"github.com/descent/descent/internal/num"
	"github.com/descent/descent/internal/trainer"
	"github.com/descent/descent/nn"
	"github.com/descent/descent/nn/minibatch"
	"github.com/descent/descent/recipe"
)

const (
	// chunkRows is about how many characters go through the network at once.
	chunkRows = 1024
	// lossSampleCharacters is about how many characters the final training loss is measured on.
	lossSampleCharacters = 1 << 14
	// paramCopies counts the weights, their gradients, the method's state, and
	// the weights kept for validation and recovery.
	paramCopies = 8
	// runtimeBytes covers the program itself and the products' buffers.
	runtimeBytes = 24 << 20
)

// A Result is the outcome of training. Its losses are in nats per character.
type Result struct {
	descent.Result[float32]
	Model      *Model // the one that did best on the held-out text; nil if the run diverged
	Method     recipe.Method
	Characters int // that were trained on
}

// Train fits a model to a UTF-8 text. As with [descent.Minimize], a run that
// started gives a result, and also an error if it did not complete.
func Train(ctx context.Context, text string, config Config) (*Result, error) {
	ctx = trainer.WithDeadline(ctx, &config.Recipe)
	f, err := newFitter(ctx, text, config)
	if err != nil {
		return nil, err
	}
	defer f.close()
	if f.communicator != nil {
		local := f.fingerprint(f.train) + f.fingerprint(f.heldOut)
		root := cluster.Broadcast(f.communicator, local)
		if local != root {
			return nil, errors.New("the ranks have different texts; they must all be able to read the same file")
		}
	}
	saving, err := checkpoint.Options[float32](ctx, &f.Recipe, f.job)
	if err != nil {
		return nil, err
	}
	run, err := descent.MinimizeObjective(ctx, f.training, f.initialParams(), append(saving, f.options()...)...)
	if run.X == nil {
		return nil, err
	}
	cluster.AssertEqual(f.communicator, run.X)
	result := &Result{Result: run, Method: f.Recipe.Method, Characters: len(f.train)}
	if run.Status != descent.Diverged && run.Status != descent.Unbounded {
		d := description{Size: f.Size, Alphabet: f.alphabet.String(), Opening: f.defaultPrompt()}
		if !run.Status.OK() {
			d.Training.Status = run.Status.String()
		}
		var modelErr error
		result.Model, modelErr = newModel(d, f.loss.Graph(), run.X)
		if modelErr != nil {
			return nil, modelErr
		}
	}
	if result.Model != nil && run.Status != descent.Interrupted {
		result.Loss = f.trainingLoss(run.X)
	}
	result.Notes = slices.Concat(f.notes, result.Notes)
	return result, err
}

type fitter struct {
	Config
	corpus
	ctx          context.Context
	communicator *cluster.Communicator

	tokens, targets, loss autodiff.Value
	training, validation  *distributedObjective
}

func newFitter(ctx context.Context, text string, config Config) (*fitter, error) {
	f := &fitter{Config: config, ctx: ctx, communicator: cluster.From(ctx)}
	if err := f.applyDefaults(); err != nil {
		return nil, err
	}
	if err := f.read(text, f.HeldOut, f.Validation); err != nil {
		return nil, err
	}
	if inputs := len(f.train) - 1; inputs < f.Context {
		f.notes.Addf("the context is cut to %d characters, the length of the text", inputs)
		f.Context = inputs
	}
	// The blocks' weights are a lower bound on the memory, known before even the graph is built.
	if err := f.checkMemory(4 * paramCopies * 12 * int64(f.Layers) * int64(f.Width) * int64(f.Width)); err != nil {
		return nil, err
	}
	return f, f.buildObjectives()
}

// buildObjectives traces the loss and makes its objectives, if they fit in memory.
func (f *fitter) buildObjectives() (err error) {
	g, classes := autodiff.New(), len(f.alphabet.runes)
	network := nn.Transformer{Layers: f.Layers, Heads: f.Heads, Width: f.Width, Context: f.Context, Dropout: f.Dropout}
	f.tokens, f.targets = g.Indices("tokens", classes), g.Indices("next", classes)
	f.loss = network.Apply(graphName, f.tokens).CrossEntropy(f.targets).Mean()
	f.training, err = f.newObjective(f.train, false)
	if err != nil {
		return err
	}
	bytes := f.training.Bytes() + 4*int64(paramCopies*g.NumParams()+len(f.train)+len(f.heldOut))
	if f.heldOut != nil {
		f.validation, err = f.newObjective(f.heldOut, true)
		if err != nil {
			return err
		}
		bytes += f.validation.Bytes()
	}
	return f.checkMemory(bytes)
}

func (f *fitter) checkMemory(bytes int64) error {
	if err := machine.CheckMemory(bytes+runtimeBytes, f.MaxMemory); err != nil {
		return fmt.Errorf("the model is too large: %w; lower its width, layers or context", err)
	}
	return nil
}

// newObjective cuts a text into sequences. An epoch sees each character once.
func (f *fitter) newObjective(text []int32, lossOnly bool) (*distributedObjective, error) {
	config := minibatch.Config{
		Chunk: f.chunkSequences(), Length: f.Context,
		Threads: f.Recipe.Threads, Seed: f.Recipe.Seed + uint64(f.communicator.Rank())<<16, LossOnly: lossOnly,
	}
	local, err := minibatch.New(f.loss, config, minibatch.Indices[float32](f.tokens, text[:len(text)-1]), minibatch.Indices[float32](f.targets, text[1:]))
	if err != nil {
		return nil, err
	}
	o := &distributedObjective{Objective: local, communicator: f.communicator}
	o.SetBatch(nil)
	return o, nil
}

// chunkSequences is the number of sequences that go through one rank's graph at once.
func (f *fitter) chunkSequences() int {
	return min(num.CeilDiv(f.batchSize(), f.communicator.Size()), max(1, chunkRows/f.Context))
}

func (f *fitter) close() {
	f.training.Close()
	if f.validation != nil {
		f.validation.Close()
	}
}

// initialParams returns weights that already predict the frequency of each character.
func (f *fitter) initialParams() []float32 {
	g := f.loss.Graph()
	params, counts := autodiff.Start[float32](g, f.Recipe.Seed), make([]int, len(f.alphabet.runes))
	for _, token := range f.train {
		counts[token]++
	}
	headBias := params[len(params)-len(counts):]
	for token, count := range counts {
		headBias[token] = float32(math.Log(float64((count+1)*len(counts)) / float64(len(f.train))))
	}
	return params
}

// validationLoss measures the held-out text in interleaved passes, so that one that the
// deadline cuts short has seen an even sample of it.
func (f *fitter) validationLoss(params []float32) float64 {
	// A snapshot precedes the last validation of a run. The result of an earlier one is saved, so it must be exact.
	interruptible := f.Recipe.Checkpoint == "" || trainer.ShouldStop(f.ctx)
	total, chunk := f.validation.Rows(), f.chunkSequences()*f.communicator.Size()
	passes := min(num.CeilDiv(len(f.heldOut), lossSampleCharacters), num.CeilDiv(total, chunk))
	var mean, characters float64
	var sequences []int
	for pass := range passes {
		if pass > 0 && interruptible && trainer.ShouldStop(f.ctx) {
			f.notes.Addf("the run stopped during validation, so the last validation loss is measured on %.0f of the %d characters", characters, len(f.heldOut)-1)
			break
		}
		sequences = sequences[:0]
		for first := pass * chunk; first < total; first += passes * chunk {
			for i := first; i < min(first+chunk, total); i++ {
				sequences = append(sequences, i)
			}
		}
		f.validation.SetBatch(sequences)
		loss := f.validation.Value(params)
		characters += f.validation.BatchWeight()
		mean += f.validation.BatchWeight() / characters * (loss - mean)
	}
	return mean
}

// trainingLoss measures evenly spaced sequences, since all of a long text would
// take about as long as training did.
func (f *fitter) trainingLoss(params []float32) float64 {
	total := f.training.Rows()
	sample := make([]int, min(total, max(1, lossSampleCharacters/f.Context)))
	for i := range sample {
		sample[i] = i * total / len(sample)
	}
	f.training.SetBatch(sample)
	f.training.SetStep(descent.Whole)
	loss := f.training.Value(params)
	if len(sample) < total {
		f.notes.Addf("the training loss is measured on %.0f of the %d characters", f.training.BatchWeight(), len(f.train))
	}
	return loss
}
