package lm

import (
	"context"
	"errors"
	"math"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/descent/descent"
	"github.com/descent/descent/internal/tensorfile"
	"github.com/descent/descent/internal/trainer"
	"github.com/descent/descent/recipe"
)

const sampleLine = "naïve 猫 sat; 🙂 owls hum.\n"

var tinyConfig = Config{Layers: 1, Heads: 2, Width: 32, Context: 16, Steps: 150, Recipe: recipe.Recipe{Batch: 8}}

var trainOnce = sync.OnceValues(func() (*Model, *Result) {
	result, err := Train(context.Background(), strings.Repeat(sampleLine, 400), tinyConfig)
	if err != nil {
		panic(err)
	}
	return result.Model, result
})

func generate(t *testing.T, m *Model, prompt string, s Sampling) string {
	t.Helper()
	var text strings.Builder
	if err := m.Generate(t.Context(), &text, prompt, s); err != nil {
		t.Fatal(err)
	}
	return text.String()
}

func TestLearnsARepeatingTextAndContinuesItPastTheContext(t *testing.T) {
	m, result := trainOnce()
	if !(result.ValidationLoss < 0.1 && result.Loss < 0.1) {
		t.Errorf("loss %v, validation loss %v", result.Loss, result.ValidationLoss)
	}
	length := len([]rune(sampleLine))
	for _, prompt := range []string{"", "hum.\r\n", strings.Repeat(sampleLine, 9)} {
		if got := generate(t, m, prompt, Sampling{Length: 3 * length}); got != strings.Repeat(sampleLine, 3) {
			t.Errorf("after %q comes %q", prompt, got)
		}
	}
}

// Independent characters cannot be predicted, so a lower loss would be a leak.
func TestLossOfNoiseIsItsEntropy(t *testing.T) {
	random, text := rand.New(rand.NewPCG(1, 2)), make([]byte, 40000)
	for i := range text {
		text[i] = "aabc"[random.IntN(4)]
	}
	result, err := Train(t.Context(), string(text), tinyConfig)
	if expected := 1.5 * math.Ln2; err != nil || math.Abs(result.ValidationLoss-expected) > 0.03 {
		t.Errorf("validation loss %v, expected %v (%v)", result.ValidationLoss, expected, err)
	}
}

func TestSavedModelWritesTheSameText(t *testing.T) {
	m, _ := trainOnce()
	path := filepath.Join(t.TempDir(), "model.safetensors")
	if err := m.Save(path); err != nil {
		t.Fatal(err)
	}
	loaded, err := Load(path)
	if err != nil {
		t.Fatal(err)
	}
	s := Sampling{Length: 200, Temperature: 3, Seed: 7}
	text := generate(t, m, "owls", s)
	if got := generate(t, loaded, "owls", s); got != text || loaded.Size() != tinyConfig.Size {
		t.Errorf("got %q from a model of size %v, expected %q", got, loaded.Size(), text)
	}
	if s.Seed++; generate(t, m, "owls", s) == text {
		t.Error("the seed changes nothing")
	}
}

func TestFilesThatAreNoModelAreRefused(t *testing.T) {
	m, _ := trainOnce()
	wider, indivisible, unsorted := m.description, m.description, m.description
	wider.Width, indivisible.Heads, unsorted.Alphabet = maxWidth, 3, "b\na"
	for _, c := range []struct {
		kind        string
		description description
		expected    string
	}{
		{"linear", m.description, "not a language model"}, {m.file.Kind, m.description, "lm.norm.weight"},
		{m.file.Kind, wider, "lm.embedding.weight"}, {m.file.Kind, indivisible, "multiple of twice"}, {m.file.Kind, unsorted, "out of order"},
	} {
		f, err := tensorfile.New(c.kind, c.description)
		if err == nil {
			tensorfile.Put(f, "lm.embedding.weight", m.weights.embedding)
			_, err = fromFile(f)
		}
		if err == nil || !strings.Contains(err.Error(), c.expected) {
			t.Errorf("got error %v, expected one with %q", err, c.expected)
		}
	}
}

func TestSamplingFollowsTemperatureAndTopK(t *testing.T) {
	const draws = 20000
	logits := []float32{0, float32(math.Log(4)), float32(math.Log(16))}
	for s, expected := range map[Sampling][]float64{
		{Temperature: 1}: {1. / 21, 4. / 21, 16. / 21}, {Temperature: 2}: {1. / 7, 2. / 7, 4. / 7},
		{Temperature: 1, TopK: 2}: {0, 0.2, 0.8}, {Temperature: 9, TopK: 1}: {0, 0, 1}, {}: {0, 0, 1},
	} {
		c, got := sampler{Sampling: s, random: rand.New(rand.NewPCG(1, 1))}, make([]float64, 3)
		for range draws {
			got[c.sampleToken(logits)] += 1. / draws
		}
		if !slices.EqualFunc(got, expected, func(a, b float64) bool { return math.Abs(a-b) < 0.01 }) {
			t.Errorf("%+v gives frequencies %v, expected %v", s, got, expected)
		}
	}
}

func TestResumingOnOtherThreadsIsBitwiseReproducible(t *testing.T) {
	config, text := tinyConfig, strings.Repeat(sampleLine, 100)
	config.Steps, config.Dropout = 60, 0.1
	uninterrupted, err := Train(t.Context(), text, config)
	if err != nil {
		t.Fatal(err)
	}
	r := &config.Recipe
	r.Checkpoint, r.Resume, r.MaxSteps, r.Threads = filepath.Join(t.TempDir(), "checkpoint"), true, 37, 1
	if _, err := Train(t.Context(), text, config); !errors.Is(err, descent.ErrNotConverged) {
		t.Fatal(err)
	}
	r.MaxSteps, r.Threads = 0, 2
	steps := 0
	r.Watch = func(recipe.Progress) { steps++ }
	if resumed, err := Train(t.Context(), text, config); err != nil || steps > 24 || !slices.Equal(resumed.X, uninterrupted.X) {
		t.Errorf("the resumed run differs, after %d more steps (%v)", steps, err)
	}
	if _, err := Train(t.Context(), "s"+text[1:], config); err == nil || !strings.Contains(err.Error(), "the text was") {
		t.Errorf("resuming on another text gives error %v", err)
	}
}

func TestVeryShortTextsTrainWithNotes(t *testing.T) {
	for _, text := range []string{"aa", "hello, world"} {
		result, err := Train(t.Context(), text, tinyConfig)
		if err != nil {
			t.Fatal(err)
		}
		if len(result.Notes) < 2 || !(result.Loss < 0.1) {
			t.Fatalf("%q: loss %v, notes %q", text, result.Loss, result.Notes)
		}
		if got := generate(t, result.Model, text[:1], Sampling{Length: len(text) - 1}); got != text[1:] {
			t.Errorf("%q is continued with %q", text, got)
		}
	}
}

func TestBadInputIsRefused(t *testing.T) {
	for _, c := range []struct {
		text     string
		config   Config
		expected string
		option   bool
	}{
		{"", tinyConfig, "at least two characters", false},
		{"one\ncaf\xe9\n", tinyConfig, "line 2 is not UTF-8", false},
		{sampleLine, Config{Width: 100}, "multiple of twice the 4 heads", true},
		{sampleLine, Config{Layers: -1}, "layers must be from 1", true},
		{sampleLine, Config{Validation: 1}, "below 1", true},
		{sampleLine, Config{Layers: 256, Width: 1 << 14}, "too large", false},
		{sampleLine, Config{MaxMemory: 1 << 20}, "may use 1 MiB", false},
	} {
		result, err := Train(t.Context(), c.text, c.config)
		if result != nil || err == nil || !strings.Contains(err.Error(), c.expected) || errors.Is(err, descent.ErrOption) != c.option {
			t.Errorf("got error %v, expected one with %q", err, c.expected)
		}
	}
	m, _ := trainOnce()
	if err := m.Generate(t.Context(), &strings.Builder{}, "owlZ", Sampling{}); err == nil || !strings.Contains(err.Error(), "'Z'") {
		t.Errorf("got error %v for an unknown character", err)
	}
}

func TestValidationInPassesCoversTheTextUnlessOutOfTime(t *testing.T) {
	config := tinyConfig
	config.HeldOut = strings.Repeat(sampleLine, 2000)
	f, err := newFitter(t.Context(), strings.Repeat(sampleLine, 50), config)
	if err != nil {
		t.Fatal(err)
	}
	defer f.close()
	params := f.initialParams()
	expected := f.validation.Value(params)
	if actual := f.validationLoss(params); math.Abs(actual-expected) > 1e-12 || len(f.notes) > 0 {
		t.Errorf("the validation loss is %v, expected %v; notes %q", actual, expected, f.notes)
	}
	f.ctx = trainer.WithDeadline(f.ctx, &recipe.Recipe{MaxTime: time.Second, Started: time.Now().Add(-time.Hour)})
	if actual := f.validationLoss(params); math.Abs(actual-expected) > 0.01 || f.validation.BatchWeight() > lossSampleCharacters || len(f.notes) != 1 {
		t.Errorf("past the deadline the validation loss is %v, expected about %v; notes %q", actual, expected, f.notes)
	}
}

func TestModelRecordsThatItsRunWasOutOfTime(t *testing.T) {
	config := tinyConfig
	config.Recipe.MaxTime, config.Recipe.Started = time.Second, time.Now().Add(-time.Hour)
	result, err := Train(t.Context(), strings.Repeat(sampleLine, 50), config)
	if !errors.Is(err, descent.ErrNotConverged) || result.Steps != 0 || result.Model.description.Training.Status != descent.OutOfTime.String() {
		t.Errorf("%v after %d steps: %v", result.Status, result.Steps, err)
	}
}

func TestADivergedRunGivesNoModel(t *testing.T) {
	config := tinyConfig
	config.Recipe = recipe.Recipe{Method: recipe.GD, Rate: 1e6}
	if result, _ := Train(t.Context(), strings.Repeat(sampleLine, 50), config); result.Model != nil || result.Status != descent.Diverged {
		t.Errorf("the run ended %v", result.Status)
	}
}
