package train

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"gonum.org/v1/gonum/stat"

	"github.com/descent/descent/dynamics"
	"github.com/descent/descent/internal/advice"
	"github.com/descent/descent/internal/block"
	"github.com/descent/descent/internal/fitted"
	"github.com/descent/descent/internal/schema"
)

// Findings names what is wrong with a model, however well its fit converged: an offset that is an exposure, a column that
// leaks the target, overfitting, or no gain over the baseline. A healthy fit with a clear gain costs a pass over about 1,000 rows. The
// conditions are those of [Result.Scores]. For the descent itself, set the recipe's Monitor.
func (r *Result) Findings() (findings []dynamics.Finding, err error) {
	checks := []func() (*dynamics.Finding, error){r.rows.checkRawExposure} // which can make a fit diverge
	if r.Status.OK() {
		checks = append(checks, r.checkLeakage, r.checkOverfitting, r.checkBaseline)
	}
	for _, check := range checks {
		finding, err := check()
		if err != nil {
			return nil, err
		}
		if finding != nil {
			findings = append(findings, *finding)
		}
	}
	return findings, nil
}

func (r *Result) checkOverfitting() (*dynamics.Finding, error) {
	const minRows, minLossRatio, minScoreGap = 20, 2, 0.2
	if !(r.ValidationLoss > minLossRatio*r.Loss) {
		return nil, nil
	}
	training, heldOut, err := r.Scores()
	name, trainingScore, validationScore := "R²", training.R2, heldOut.R2
	if !math.IsNaN(training.Accuracy) {
		name, trainingScore, validationScore = "accuracy", training.Accuracy, heldOut.Accuracy
	}
	if err != nil || heldOut.Rows < minRows || !(trainingScore-validationScore > minScoreGap) {
		return nil, err
	}
	f := &dynamics.Finding{Cause: dynamics.Overfitting, Text: fmt.Sprintf(
		"The model overfits: its %s is %.3g on the rows that it was fitted to and %.3g on held-out rows", name, trainingScore, validationScore)}
	switch d := fitted.FromHandle(r.Model).Description(); {
	case r.crossValidated:
		return nil, nil // its regularization is already the best
	case d.Network != nil: // it has stopped early already, and no one penalty is sure to do better
		f.Text += fmt.Sprintf(". More rows or fewer columns help most; also compare %v, %v and a linear model", advice.Dropout.To(0.2), advice.L2.To(0.01))
	case d.Formula != nil:
		f.Text += "; give the formula fewer parameters, or more rows"
	default:
		f.Use = []dynamics.Assignment{advice.L2.To("auto")}
	}
	return f, nil
}

// checkLeakage screens a few rows, and confirms on many.
func (r *Result) checkLeakage() (*dynamics.Finding, error) {
	const minRows, minInputs, screeningRows, confirmingRows = 50, 3, 128, 4096
	const exactFitLoss = 1e-9 // as a fraction of the variance
	m := fitted.FromHandle(r.Model)
	s := m.Description().Schema
	if r.Rows < minRows || len(s.Inputs) < minInputs || s.Design != nil || m.Description().Formula != nil {
		return nil, nil
	}
	var leaking []string
	for _, n := range []int{screeningRows, confirmingRows} {
		var rows block.Block[float64]
		rows.Reset(s.DenseCount())
		if err := r.rows.sample(false, n, func(tile *block.Block[float64]) { rows.Append(tile, 0, tile.Rows) }); err != nil {
			return nil, err
		}
		leaking = findLeakingColumns(s, &rows)
		if leaking == nil && r.LossName == Squared && r.Loss < exactFitLoss*stat.PopVariance(rows.Y, nil) {
			leaking = findDominantColumns(m)
		}
		if leaking == nil || 2*len(leaking) > len(s.Inputs) {
			return nil, nil
		}
	}
	f := &dynamics.Finding{Cause: dynamics.Leak}
	for i, name := range leaking {
		f.Use, leaking[i] = append(f.Use, advice.Ignore.To(name)), strconv.Quote(name)
	}
	subject := "The column %s gives"
	if len(leaking) > 1 {
		subject = "The columns %s give"
	}
	f.Text = fmt.Sprintf(subject+" away the target almost exactly, which is target leakage unless its values are known before the target is", strings.Join(leaking, " and "))
	return f, nil
}

// findLeakingColumns names the columns each of which determines the target by itself.
func findLeakingColumns(s *schema.Schema, rows *block.Block[float64]) (names []string) {
	const minCorrelation = 0.9995
	feature, column, spans := 0, make([]float64, rows.Rows), s.LevelSpans()
	for _, in := range s.Inputs {
		var leaks bool
		switch in.Kind {
		case schema.Text:
			leaks = groupsDetermineTarget(fillLevels(column, rows, spans[0]), rows.Y)
			spans = spans[1:]
		case schema.Number:
			for r := range column {
				column[r] = rows.Row(r)[feature]
			}
			if len(s.Classes) > 0 {
				leaks = rangesDetermineClass(column, rows.Y, len(s.Classes))
			} else {
				leaks = math.Abs(stat.Correlation(column, rows.Y, nil)) > minCorrelation
			}
		default:
		}
		feature += in.DenseCount()
		if leaks {
			names = append(names, in.Name)
		}
	}
	return names
}

// fillLevels fills dst with each row's level of one text column.
func fillLevels(dst []float64, rows *block.Block[float64], span schema.LevelSpan) []float64 {
	for r := range dst {
		indices, _ := rows.SparseRow(r)
		if i := slices.IndexFunc(indices, func(j int32) bool { return int(j) >= span.First && int(j) <= span.Unseen }); i >= 0 {
			dst[r] = float64(indices[i])
		} else {
			dst[r] = -1
		}
	}
	return dst
}

// groupsDetermineTarget reports whether rows of the same group have the same target, in groups large enough for that to mean something.
func groupsDetermineTarget(groups, y []float64) bool {
	targets := map[float64]float64{}
	for r, group := range groups {
		if target, seen := targets[group]; seen && target != y[r] {
			return false
		}
		targets[group] = y[r]
	}
	return 4*len(targets) <= len(y)
}

// rangesDetermineClass reports whether each class has a range of values to itself.
func rangesDetermineClass(values, y []float64, classes int) bool {
	low, high := slices.Repeat([]float64{math.Inf(1)}, classes), slices.Repeat([]float64{math.Inf(-1)}, classes)
	for r, v := range values {
		low[int(y[r])], high[int(y[r])] = min(low[int(y[r])], v), max(high[int(y[r])], v)
	}
	slices.Sort(low)
	slices.Sort(high)
	present, _ := slices.BinarySearch(low, math.Inf(1))
	high = high[classes-present:]
	for c := 1; c < present; c++ {
		if high[c-1] >= low[c] {
			return false
		}
	}
	return true
}

// findDominantColumns names the few numeric columns that have all of a linear model's effect, if there are such.
func findDominantColumns(m *fitted.Model) (names []string) {
	const maxColumns, minEffectFraction = 3, 1e-4
	parameters, largest := m.Parameters(), 0.0
	for _, p := range parameters {
		largest = max(largest, math.Abs(p.Effect))
	}
	for _, p := range parameters {
		if math.Abs(p.Effect) <= minEffectFraction*largest {
			continue
		}
		isColumn := slices.ContainsFunc(m.Description().Schema.Inputs, func(in schema.Input) bool { return in.Name == p.Name })
		names = append(names, p.Name)
		if !isColumn || len(names) > maxColumns {
			return nil
		}
	}
	return names
}
