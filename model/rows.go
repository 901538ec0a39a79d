package model

import (
	"fmt"

	"github.com/descent/descent/internal/block"
	"github.com/descent/descent/internal/loss"
	"github.com/descent/descent/internal/num"
	"github.com/descent/descent/internal/pool"
)

const (
	tileValues               = 1 << 13 // so that a tile stays in cache
	minTileRows, maxTileRows = 64, 512
	tilesPerTask             = 8
)

// Predictions are a model's outputs for many rows.
type Predictions struct {
	Values        []float64 // the [Prediction.Value] of each row
	Probabilities []float64 // of each class, row after row; nil for a regression
	Lower, Upper  []float64 // of each row's interval; nil unless the model is from [Model.WithInterval]
}

// PredictRows is [Model.Predict] for any number of rows, one after another. It
// is several times faster per row, and uses up to GOMAXPROCS threads.
func (m *Model) PredictRows(values []float64) (Predictions, error) {
	width, err := m.rowWidth()
	if err != nil {
		return Predictions{}, err
	}
	if width == 0 || len(values)%width != 0 {
		return Predictions{}, fmt.Errorf("%w: got %d values, which are not whole rows of %d inputs", ErrInput, len(values), width)
	}
	rowCount, tileRows := len(values)/width, min(max(tileValues/width, minTileRows), maxTileRows)
	out := Predictions{Values: make([]float64, rowCount)}
	if classCount := len(m.schema().Classes); classCount > 0 {
		out.Probabilities = make([]float64, rowCount*classCount)
	}
	if m.inner().HasIntervals() {
		out.Lower, out.Upper = make([]float64, rowCount), make([]float64, rowCount)
	}
	workers := pool.New(0)
	defer workers.Close()
	errs := make([]error, num.CeilDiv(rowCount, tileRows*tilesPerTask))
	workers.Run(len(errs), func(_, task int) {
		errs[task] = m.predictTiles(out, values, task*tileRows*tilesPerTask, min((task+1)*tileRows*tilesPerTask, rowCount), tileRows)
	})
	for _, err := range errs {
		if err != nil {
			return Predictions{}, err
		}
	}
	return out, nil
}

// predictTiles sets the predictions of the rows in [from, to).
func (m *Model) predictTiles(out Predictions, values []float64, from, to, tileRows int) error {
	p := m.inner().AcquirePredictor()
	defer p.Release()
	kind, width, classCount := m.inner().Description().Loss.Kind, len(values)/len(out.Values), len(m.schema().Classes)
	var byClass []float64
	for ; from < to; from += tileRows {
		rowCount := min(tileRows, to-from)
		p.Reset(&p.Rows)
		z, invalidRow, err := m.evaluateRows(p, values[from*width:][:rowCount*width], rowCount)
		if err != nil {
			return fmt.Errorf("%w: row %d: %w", ErrInput, from+invalidRow, err)
		}
		if lower, upper := p.Bounds(z); lower != nil {
			copy(out.Lower[from:], lower)
			copy(out.Upper[from:], upper)
		}
		if classCount == 0 {
			link := kind.Family().Link
			for r, v := range z {
				out.Values[from+r] = link.Mean(v)
			}
			continue
		}
		byClass = block.Resize(byClass, rowCount*classCount)
		kind.Probabilities(byClass, z, rowCount)
		out.setClasses(from, rowCount, z, byClass)
	}
	return nil
}

// setClasses stores a tile whose outputs and probabilities are laid out by class.
func (out Predictions) setClasses(from, rowCount int, z, byClass []float64) {
	values, classCount := out.Values[from:][:rowCount], len(byClass)/rowCount
	for r := range values {
		values[r] = float64(loss.Class(z, rowCount, r))
	}
	for c := range classCount {
		column := out.Probabilities[from*classCount+c:]
		for r, p := range byClass[c*rowCount:][:rowCount] {
			column[r*classCount] = p
		}
	}
}
