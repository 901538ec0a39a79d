// Package model loads the models that descent fits, and predicts with them.
//
// A model carries its own preprocessing, so it takes values as they stood in
// the training file. It is immutable, and any number of goroutines may use it.
// The package links no file reader, trainer or command line.
package model

import (
	"io"
	"slices"

	"github.com/descent/descent/internal/fitted"
	"github.com/descent/descent/internal/schema"
)

// A Model is a fitted linear model, network or formula.
type Model struct{ handle } //nolint:unused // reached through fitted.FromHandle

type handle = fitted.Handle //nolint:unused // keeps the embedded field unexported

func (m *Model) inner() *fitted.Model { return fitted.FromHandle(m) }

func (m *Model) schema() *schema.Schema { return m.inner().Description().Schema }

// Load reads a model from a file.
func Load(path string) (*Model, error) {
	m, err := fitted.Load(path)
	return fitted.NewHandle[Model](m), err
}

// Decode reads a model from the bytes of its file, such as an embedded one.
func Decode(data []byte) (*Model, error) {
	m, err := fitted.Decode(data)
	return fitted.NewHandle[Model](m), err
}

// Save writes the model to a file. An existing file is replaced atomically.
func (m *Model) Save(path string) error { return m.inner().Save(path) }

// Encode writes the bytes of the model's file.
func (m *Model) Encode(w io.Writer) error {
	f, err := m.inner().File()
	if err != nil {
		return err
	}
	return f.Encode(w)
}

// Kind is what an input holds.
type Kind string

// The kinds of input.
const (
	KindNumber   Kind = "number"
	KindText     Kind = "text"
	KindTime     Kind = "time"     // a date, with or without a time
	KindClock    Kind = "clock"    // a time of day
	KindDocument Kind = "document" // free text, which only [Model.PredictRecord] takes
)

// An Input is a value that the model needs.
type Input struct {
	Name string
	Kind Kind
	// Unit is that of a number in the training file, such as "kg", or "". Values are
	// fractions for "%", so 12% is 0.12, and seconds for "h:mm:ss" and "h:mm".
	Unit   string
	Levels []string // of text, in the order that Predict numbers them; "" is a missing cell
}

// Inputs lists what Predict takes, in order. If the model was fitted with an
// offset or an exposure, those come last, in that order.
// A model of sparse data has none.
func (m *Model) Inputs() []Input {
	s := m.schema()
	var inputs []Input
	for _, in := range s.Inputs {
		input := Input{Name: in.Name, Kind: Kind(in.Kind), Unit: in.Notation.Unit}
		if in.Kind == schema.Text {
			input.Levels = slices.Clone(in.Levels)
		}
		inputs = append(inputs, input)
	}
	for _, column := range s.OffsetColumns() {
		inputs = append(inputs, Input{Name: column.Name, Kind: KindNumber, Unit: column.Notation.Unit})
	}
	return inputs
}

// Status is how the fit ended, as descent fit printed it. Unless it is
// "converged" or "completed", the parameters may be far from the optimum.
func (m *Model) Status() string { return m.inner().Description().Training.Status }

// Classes lists a classifier's labels in sorted order, and is nil for a regression.
func (m *Model) Classes() []string { return slices.Clone(m.schema().Classes) }
