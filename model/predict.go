package model

import (
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/descent/descent/internal/fitted"
	"github.com/descent/descent/internal/loss"
	"github.com/descent/descent/internal/num"
	"github.com/descent/descent/internal/schema"
)

// ErrInput matches every error of a prediction: the values do not suit the model's inputs.
var ErrInput = errors.New("model: invalid input")

// A Prediction is a model's output for one row.
type Prediction struct {
	// Value is what a regression predicts. For a classifier it is the index of Label in Classes.
	Value         float64
	Label         string    // the most probable class
	Probabilities []float64 // in the order of Classes
	// Lower and Upper bound the interval of a model from [Model.WithInterval], and are otherwise 0.
	Lower, Upper float64
}

// Predict takes one value for each of [Model.Inputs]: a number, the index of
// a level (-1 for one that is not listed), seconds since 1970 on the local clock
// for a time (UTC in a model of format 1), or seconds since midnight for a clock. NaN is a missing value,
// which is filled in from the training data; a nonlinear formula and an offset refuse it.
// [Model.PredictRecord] does these conversions.
func (m *Model) Predict(values []float64) (Prediction, error) { return m.predictRow(values, nil) }

// predictRow takes the text of each free-text input in documents, at the input's index.
func (m *Model) predictRow(values []float64, documents []string) (Prediction, error) {
	width, err := m.rowWidth()
	if err != nil {
		return Prediction{}, err
	}
	if len(values) != width {
		return Prediction{}, fmt.Errorf("%w: got %d values for %d inputs", ErrInput, len(values), width)
	}
	p := m.inner().AcquirePredictor()
	defer p.Release()
	z, _, err := m.evaluateRows(p, values, 1, documents...)
	if err != nil {
		return Prediction{}, fmt.Errorf("%w: %w", ErrInput, err)
	}
	return m.newPrediction(p, z), nil
}

// rowWidth returns the number of values in a row.
func (m *Model) rowWidth() (int, error) {
	s := m.schema()
	if s.Indexed {
		return 0, fmt.Errorf("%w: fitted on sparse data; use PredictSparse", ErrInput)
	}
	width := len(s.Inputs)
	if s.Offset != nil {
		width++
	}
	if s.Exposure != nil {
		width++
	}
	return width, nil
}

// evaluateRows returns the outputs for rows of values, or the index of the first invalid row and its error.
func (m *Model) evaluateRows(p *fitted.Predictor, values []float64, rowCount int, documents ...string) (z []float64, invalidRow int, err error) {
	z = p.OutputsOfCells(values, rowCount)
	if z != nil {
		return z, 0, nil
	}
	s, width, offsetInputs := m.schema(), len(values)/rowCount, m.schema().OffsetInputs()
	for r := range rowCount {
		row := values[r*width:][:width]
		if err := validateRow(s, row, offsetInputs, documents != nil); err != nil {
			return nil, r, err
		}
		if s.HasOffset() {
			p.Rows.Offsets = append(p.Rows.Offsets, computeOffset(s, row))
		}
		if err := p.Append(&p.Rows, row, documents...); err != nil {
			return nil, r, err
		}
	}
	return p.Outputs(), 0, nil
}

// computeOffset returns the sum of a row's offset and the logarithm of its exposure.
func computeOffset(s *schema.Schema, row []float64) (offset float64) {
	if s.Offset != nil {
		offset = row[len(s.Inputs)]
	}
	if s.Exposure != nil {
		offset += math.Log(row[len(row)-1])
	}
	return offset
}

func validateRow(s *schema.Schema, row []float64, offsetInputs []int, hasDocuments bool) error {
	for i := range s.Inputs {
		in, v := &s.Inputs[i], row[i]
		if in.Kind == schema.Document && !hasDocuments {
			return fmt.Errorf("the input %q is free text, which only PredictRecord takes", in.Name)
		}
		valid := !math.IsInf(v, 0)
		if math.IsNaN(v) {
			valid = !s.RawInputs && !slices.Contains(offsetInputs, i)
		} else if in.DenseCount() == 0 {
			valid = v == math.Trunc(v) && v >= schema.Unseen && v < float64(len(in.Levels))
		}
		if !valid {
			return fmt.Errorf("%v is not a valid value of the %s input %q", v, in.Kind, in.Name)
		}
	}
	if s.Offset != nil && !num.Finite(row[len(s.Inputs)]) {
		return fmt.Errorf("the offset %q is %v", s.Offset.Name, row[len(s.Inputs)])
	}
	if s.Exposure != nil && !num.Finite(math.Log(row[len(row)-1])) {
		return fmt.Errorf("the exposure %q is %v; it must be positive", s.Exposure.Name, row[len(row)-1])
	}
	return nil
}

// PredictSparse predicts for a model of LIBSVM or CSR data. Indices are numbered
// as in the training data; those that it never had are ignored. A model fitted
// with offsets predicts at an offset of 0, which is an exposure of 1.
func (m *Model) PredictSparse(indices []int32, values []float64) (Prediction, error) {
	if !m.schema().Indexed {
		return Prediction{}, fmt.Errorf("%w: fitted on a table; use Predict or PredictRecord", ErrInput)
	}
	if len(indices) != len(values) {
		return Prediction{}, fmt.Errorf("%w: got %d indices and %d values", ErrInput, len(indices), len(values))
	}
	for i, v := range values {
		if !num.Finite(v) {
			return Prediction{}, fmt.Errorf("%w: feature %d is %v", ErrInput, indices[i], v)
		}
	}
	p := m.inner().AcquirePredictor()
	defer p.Release()
	p.AppendIndexed(&p.Rows, indices, values)
	return m.newPrediction(p, p.Outputs()), nil
}

func (m *Model) newPrediction(p *fitted.Predictor, z []float64) (out Prediction) {
	if lower, upper := p.Bounds(z); lower != nil {
		out.Lower, out.Upper = lower[0], upper[0]
	}
	d := m.inner().Description()
	classes := d.Schema.Classes
	if len(classes) == 0 {
		out.Value = d.Loss.Kind.Family().Link.Mean(z[0])
		return out
	}
	class := loss.Class(z, 1, 0)
	out.Value, out.Label, out.Probabilities = float64(class), classes[class], make([]float64, len(classes))
	d.Loss.Kind.Probabilities(out.Probabilities, z, 1)
	return out
}
