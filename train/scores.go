package train

import (
	"cmp"
	"math"

	"github.com/descent/descent"
	"github.com/descent/descent/dynamics"
	"github.com/descent/descent/internal/block"
	"github.com/descent/descent/internal/fitted"
	"github.com/descent/descent/internal/kernel"
	"github.com/descent/descent/internal/loss"
	"github.com/descent/descent/internal/metric"
	"github.com/descent/descent/internal/pool"
	"github.com/descent/descent/internal/store"
)

// Scores are weighted means over some rows, beside those of the model without features. One that does not apply is NaN.
type Scores = metric.Scores

const (
	// timeoutScoreRows is the sample that is scored once the time limit has passed.
	timeoutScoreRows = 50_000
	scoreTaskRows    = metric.MaxMergedRows / 4
	scoreTileRows    = 128
)

// Scores scores the model on all its training rows and all its held-out rows. A fit that ran out
// of time has none for another pass, and is scored on at most 50,000 of each. Rows counts the rows
// that were scored, and is 0 without a model. The data must not have changed since the fit.
func (r *Result) Scores() (training, heldOut Scores, err error) {
	if r.Model == nil {
		return training, heldOut, nil
	}
	scores, err := r.cachedScores()
	return scores[0], scores[1], err
}

// computeScores returns the scores of the training rows and of the held-out ones.
func (r *Result) computeScores() (scores [2]Scores, err error) {
	m, maxRows := fitted.FromHandle(r.Model), math.MaxInt
	if r.Status == descent.OutOfTime {
		maxRows = timeoutScoreRows
	}
	if scores[0], err = r.rows.score(m, false, maxRows); err != nil {
		return scores, err
	}
	scores[1], err = r.rows.score(m, true, maxRows)
	return scores, err
}

// An Example is a row's target beside the model's prediction. Classes are given as indices.
type Example struct {
	Feature           float64 // the first dense one, if any
	Actual, Predicted float64
}

// Examples applies the model to a stratified sample of at most n of its training rows, or of its
// held-out rows. The data must not have changed since the fit.
func (r *Result) Examples(n int, heldOut bool) (examples []Example, err error) {
	if r.Model == nil || n < 1 {
		return nil, nil
	}
	m := fitted.FromHandle(r.Model)
	kind, predict := m.Description().Loss.Kind, newPredictor(m)
	link := kind.Family().Link
	err = r.rows.sample(heldOut, n, func(rows *block.Block[float64]) {
		z := predict(rows)
		for i, actual := range m.TransformTargets(rows.Y) {
			example := Example{Actual: actual, Predicted: link.Mean(z[i])}
			if kind.Classifies() {
				example.Predicted = float64(loss.Class(z, rows.Rows, i))
			}
			if rows.Columns > 0 {
				example.Feature = rows.Row(i)[0]
			}
			examples = append(examples, example)
		}
	})
	return examples, err
}

// newPredictor returns a function, for one goroutine, whose outputs are valid until its next call.
func newPredictor(m *fitted.Model) func(rows *block.Block[float64]) (z []float64) {
	evaluate, outputs := m.Body().NewEvaluator(), m.Description().OutputCount()
	var z []float64
	return func(rows *block.Block[float64]) []float64 {
		z = block.Resize(z, rows.Rows*outputs)
		evaluate(z, rows)
		return z
	}
}

// A sampler reads a task's training or held-out rows in the user's units, whatever their stored type.
type sampler interface {
	sample(heldOut bool, n int, visit func(*block.Block[float64])) error
	score(m *fitted.Model, heldOut bool, maxRows int) (Scores, error)
	checkRawExposure() (*dynamics.Finding, error)
}

// selectData returns nil for held-out rows if there are none.
func (t *task[T]) selectData(heldOut bool) *store.Data[T] {
	if heldOut {
		return t.heldOut
	}
	return t.data
}

func (t *task[T]) sample(heldOut bool, n int, visit func(*block.Block[float64])) error {
	data := t.selectData(heldOut)
	if data == nil {
		return nil
	}
	return data.Sample(n, 0).Reader(nil).Each(1, scoreTileRows, store.InUserUnits[T](data.Transform(), visit))
}

func (t *task[T]) metricConfig(m *fitted.Model) metric.Config {
	return metric.Config{Loss: m.Description().Loss, Classes: len(m.Description().Schema.Classes), Threshold: t.threshold}
}

func (t *task[T]) score(m *fitted.Model, heldOut bool, maxRows int) (Scores, error) {
	total, data := metric.New(t.metricConfig(m)), t.selectData(heldOut)
	defer total.Close()
	if data == nil {
		return total.Finish(nil)
	}
	if err := tallyRows(total, m, data.Sample(maxRows, 0), t.workers.Size()); err != nil {
		return Scores{}, err
	}
	return total.Finish(data.Communicator())
}

// tallyRows adds the local rows to total. It gives each worker one range of rows at a time, and merges
// their tallies in row order, so that neither memory nor the result depends on the thread count.
func tallyRows[T kernel.Float](total *metric.Tally, m *fitted.Model, data *store.Data[T], threads int) (err error) {
	local := data.LocalData()
	workers := pool.New(min(threads, 1+local.Rows()/scoreTaskRows))
	defer workers.Close()
	type scorer struct {
		tally  *metric.Tally // which stores nothing, and needs no closing
		reader *store.Reader[T]
		visit  store.Visitor[T]
		err    error
	}
	scorers := make([]scorer, workers.Size())
	for i := range scorers {
		tally, predict := metric.New(total.Config), newPredictor(m)
		scorers[i] = scorer{tally: tally, reader: local.Reader(nil), visit: store.InUserUnits[T](data.Transform(), func(rows *block.Block[float64]) {
			tally.Add(predict(rows), m.TransformTargets(rows.Y), rows.Weights, rows.Offsets)
		})}
	}
	for first := 0; first < local.Rows() && err == nil; first += len(scorers) * scoreTaskRows {
		workers.Run(len(scorers), func(_, i int) {
			s, from := &scorers[i], first+i*scoreTaskRows
			s.err = s.reader.Range(from, min(from+scoreTaskRows, local.Rows()), scoreTileRows, s.visit)
		})
		for _, s := range scorers {
			total.Merge(s.tally)
			err = cmp.Or(err, s.err)
		}
	}
	data.Communicator().FailIfError(err)
	return err
}
