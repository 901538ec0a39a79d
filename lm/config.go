package lm

import (
	"cmp"
	"fmt"
	"hash/crc32"
	"math"
	"slices"
	"strconv"
	"unicode/utf8"

	"github.com/descent/descent"
	"github.com/descent/descent/internal/advice"
	"github.com/descent/descent/internal/checkpoint"
	"github.com/descent/descent/internal/trainer"
	"github.com/descent/descent/recipe"
)

const (
	defaultBatch       = 12
	defaultSteps       = 560
	defaultPatience    = 4
	defaultWeightDecay = 0.1

	// A short text is validated each epoch, but no more often than this.
	minValidationSteps = 25

	sizeSetting advice.Setting = "Size"
)

// Config says how to train. The zero value is ready.
type Config struct {
	Size
	Steps   int // default 560, unless the recipe has Epochs or Rules
	Dropout float64

	// Validation is the fraction of the text, at its end, that is held out. The
	// default is a tenth, up to 250,000 characters. A negative value holds out nothing.
	Validation float64
	HeldOut    string // a text to validate on instead
	Patience   int    // validations without a new best that end the run; default 4

	MaxMemory int64 // in bytes; default all that the machine has

	// Recipe's Batch counts sequences, by default 12. Its default method is Muon.
	Recipe recipe.Recipe
}

// applyDefaults checks the settings and fills in those that do not depend on the text.
func (c *Config) applyDefaults() error {
	c.Size, c.Patience = c.withDefaults(), cmp.Or(c.Patience, defaultPatience)
	r := &c.Recipe
	switch sizeErr := c.check(); {
	case sizeErr != nil:
		return advice.Invalid(sizeSetting, "%w", sizeErr)
	case c.Validation >= 1 || math.IsNaN(c.Validation):
		return advice.Invalid(advice.Validation, "the held-out fraction is %v, and must be below 1", c.Validation)
	case c.Dropout < 0 || c.Dropout >= 1 || math.IsNaN(c.Dropout):
		return advice.Invalid(advice.Dropout, "the dropout is %v, and must be at least 0 and below 1", c.Dropout)
	case c.Steps != 0 && r.Epochs != 0:
		return advice.Invalid(advice.Epochs, "give a number of steps or of epochs, not both")
	case r.Method == recipe.Exact || r.Method == recipe.LevenbergMarquardt:
		return advice.Invalid(advice.Method, "%s cannot train a language model", r.Method)
	}
	if r.Method == "" || r.Method == recipe.Auto {
		r.Method = recipe.Muon
	}
	r.Method = trainer.NamedMethod(r)
	return r.Check()
}

func (f *fitter) batchSize() int {
	sequences := (len(f.train)-2)/f.Context + 1
	if f.Recipe.Batch == recipe.FullBatch {
		return sequences
	}
	return min(cmp.Or(f.Recipe.Batch, defaultBatch), sequences)
}

func (f *fitter) options() []descent.Option {
	r := &f.Recipe
	opts := append(f.methodOptions(), descent.Batch(f.batchSize()), descent.SkipFinalLoss())
	if r.Epochs > 0 {
		opts = append(opts, descent.Epochs(r.Epochs))
	} else if f.Steps != 0 || len(r.Rules) == 0 {
		opts = append(opts, descent.Steps(cmp.Or(f.Steps, defaultSteps)))
	}
	if f.validation != nil {
		epoch := (f.training.Rows()-1)/f.batchSize() + 1
		opts = append(opts, descent.Validation[float32]{Loss: f.validationLoss, Every: max(epoch, minValidationSteps), Patience: f.Patience})
	}
	return append(opts, trainer.Options[float32](trainer.DeadlineFrom(f.ctx), r)...)
}

// methodOptions returns what the recipe names, or else the tuned Muon, whose updates of
// matrices have the same spectral norm at any width.
func (f *fitter) methodOptions() []descent.Option {
	r := &f.Recipe
	if r.Method != recipe.Muon || r.Rate > 0 {
		return []descent.Option{trainer.MethodOption(r.Method, r.Rate, r.Momentum), f.training.WeightDecay(r.WeightDecay)}
	}
	return []descent.Option{
		descent.Muon{Rate: 0.1 / math.Sqrt(float64(f.Width)), Decay: cmp.Or(r.Momentum, 0.9), AdamW: descent.AdamW{Rate: 0.01, Beta2: 0.99}},
		descent.Linear{Hold: 0.2}, descent.Recover(), f.training.WeightDecay(cmp.Or(r.WeightDecay, defaultWeightDecay)),
	}
}

// job is what a checkpoint must share with this run, beyond the descent's settings.
func (f *fitter) job() (checkpoint.Job, error) {
	return checkpoint.Job{
		"the text": f.fingerprint(f.train), "the held-out text": f.fingerprint(f.heldOut),
		"layers": strconv.Itoa(f.Layers), "heads": strconv.Itoa(f.Heads), "width": strconv.Itoa(f.Width),
		"context": strconv.Itoa(f.Context), "dropout": fmt.Sprint(f.Dropout), "patience": strconv.Itoa(f.Patience),
	}, nil
}

func (f *fitter) fingerprint(tokens []int32) string {
	var sum uint32
	var bytes []byte
	for part := range slices.Chunk(tokens, 4096) {
		bytes = bytes[:0]
		for _, token := range part {
			bytes = utf8.AppendRune(bytes, f.alphabet.runes[token])
		}
		sum = crc32.Update(sum, crc32.IEEETable, bytes)
	}
	return fmt.Sprintf("%d characters with checksum %08x", len(tokens), sum)
}
