// Package lm trains a character-level transformer on a text, and generates text from it.
package lm

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/descent/descent/autodiff"
	"github.com/descent/descent/internal/tensorfile"
)

const (
	graphName = "lm"

	maxLayers = 256
	maxWidth  = 1 << 14
)

// Size is the shape of the transformer. A zero field takes its default.
type Size struct {
	Layers  int `json:"layers"`  // default 4
	Heads   int `json:"heads"`   // default 4
	Width   int `json:"width"`   // default 128; a multiple of twice Heads
	Context int `json:"context"` // characters that it sees; default 64
}

func (s Size) withDefaults() Size {
	return Size{cmp.Or(s.Layers, 4), cmp.Or(s.Heads, 4), cmp.Or(s.Width, 128), cmp.Or(s.Context, 64)}
}

func (s Size) check() error {
	for _, c := range []struct {
		name         string
		value, limit int
	}{
		{"layers", s.Layers, maxLayers}, {"heads", s.Heads, maxWidth / 2},
		{"width", s.Width, maxWidth}, {"context", s.Context, autodiff.MaxSequence},
	} {
		if c.value < 1 || c.value > c.limit {
			return fmt.Errorf("%s must be from 1 to %d, not %d", c.name, c.limit, c.value)
		}
	}
	if s.Width%(2*s.Heads) != 0 {
		return fmt.Errorf("the width %d must be a multiple of twice the %d heads", s.Width, s.Heads)
	}
	return nil
}

// A Model is a trained language model. Many goroutines may use it at once.
type Model struct {
	file        *tensorfile.File
	description description
	alphabet    *alphabet
	weights     *weights
	paramCount  int
}

// description is what a file holds beside the parameters.
type description struct {
	Size
	Alphabet string `json:"alphabet"` // the characters, in the order of their tokens
	Opening  string `json:"opening"`  // replaces an empty prompt
	// Training has the status of a run that did not complete, under the same key as in a table model's file.
	Training struct {
		Status string `json:"status"`
	} `json:"training,omitzero"`
}

// Size returns the size of the transformer.
func (m *Model) Size() Size { return m.description.Size }

// NumParams returns the number of parameters.
func (m *Model) NumParams() int { return m.paramCount }

// Save replaces the file at path, atomically, with the model in the safetensors format.
func (m *Model) Save(path string) error { return m.file.Save(path) }

// Load reads a model that [Model.Save] wrote.
func Load(path string) (*Model, error) { return tensorfile.LoadAs(path, fromFile) }

// newModel makes a model of a graph's parameters.
func newModel(d description, g *autodiff.Graph, params []float32) (*Model, error) {
	f, err := tensorfile.New(tensorfile.LanguageModel, d)
	if err != nil {
		return nil, err
	}
	for _, p := range g.Params() {
		tensorfile.Put(f, p.Name, slices.Clone(params[p.Offset:][:p.Len]), p.Shape...)
	}
	return fromFile(f)
}

func fromFile(f *tensorfile.File) (*Model, error) {
	if f.Kind != tensorfile.LanguageModel {
		return nil, fmt.Errorf("the file is of the kind %q, not a language model", f.Kind)
	}
	d, err := tensorfile.Description[description](f)
	if err := cmp.Or(err, d.check()); err != nil {
		return nil, err
	}
	m := &Model{file: f, description: d, alphabet: newAlphabet(d.Alphabet)}
	if opening, err := m.alphabet.encode(d.Opening); err != nil || len(opening) == 0 || m.alphabet.String() != d.Alphabet {
		return nil, fmt.Errorf("the alphabet is out of order or lacks %q", d.Opening)
	}
	r := weightReader{Size: d.Size, file: f}
	m.weights = r.read(len(m.alphabet.runes))
	if r.err != nil {
		return nil, r.err
	}
	m.paramCount = r.paramCount
	return m, nil
}
