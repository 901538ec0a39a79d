package cli

import (
	"fmt"
	"math"
	"slices"

	"github.com/descent/descent/internal/block"
	"github.com/descent/descent/internal/fitted"
	"github.com/descent/descent/internal/report"
	"github.com/descent/descent/internal/schema"
	"github.com/descent/descent/train"
)

// buildScatterCards plots single rows of a numeric target.
func buildScatterCards(result *train.Result, heldOut bool) ([]report.Card, error) {
	const plottedRows = 1500
	examples, err := result.Examples(plottedRows, heldOut)
	source := "training"
	if heldOut {
		source = "held-out"
	}
	rowLabel := fmt.Sprintf("%s %s rows", formatCount(len(examples)), source)
	return []report.Card{buildFitChart(fitted.FromHandle(result.Model), examples, rowLabel), buildResidualChart(examples, rowLabel)}, err
}

// buildFitChart draws the model through the data if it has one input, and otherwise the target against its prediction.
func buildFitChart(m *fitted.Model, examples []train.Example, rowLabel string) report.Chart {
	const curvePoints = 300
	s := m.Description().Schema
	oneInput := s.Design == nil && len(s.Inputs) == 1 && s.DenseCount() == 1 && s.Inputs[0].Kind == schema.Number && !s.HasOffset()
	dots, line := report.Series{Name: "rows", Style: report.Dots}, report.Series{Name: "model", Style: report.Line}
	for _, e := range examples {
		if oneInput {
			dots.Add(e.Feature, e.Actual)
		} else if !math.IsNaN(e.Predicted) {
			dots.Add(e.Predicted, e.Actual)
		}
	}
	if len(dots.X) == 0 {
		return report.Chart{}
	}
	chart := report.Chart{Title: "Fit", Caption: "The target against its prediction, for " + rowLabel + ".", X: report.Axis{Label: "predicted"}, Y: report.Axis{Label: nameTarget(m)}}
	low, high := slices.Min(dots.X), slices.Max(dots.X)
	if !oneInput {
		line.Name, line.Style, line.X, line.Y = "a perfect fit", report.Reference, []float64{low, high}, []float64{low, high}
	} else {
		chart.Caption, chart.X.Label = "The model through "+rowLabel+".", s.Inputs[0].Name
		grid, z := block.Block[float64]{Rows: curvePoints, Columns: 1}, make([]float64, curvePoints)
		for i := range curvePoints {
			grid.Dense = append(grid.Dense, low+(high-low)*float64(i)/(curvePoints-1))
		}
		m.Body().NewEvaluator()(z, &grid)
		for i, x := range grid.Dense {
			line.Add(x, m.Description().Loss.Kind.Family().Link.Mean(z[i]))
		}
	}
	chart.Series = []report.Series{dots, line}
	return chart
}

func buildResidualChart(examples []train.Example, rowLabel string) report.Chart {
	dots := report.Series{Name: "rows", Style: report.Dots}
	for _, e := range examples {
		dots.Add(e.Predicted, e.Actual-e.Predicted)
	}
	return report.Chart{
		Title: "Residuals", Caption: "For " + rowLabel + ". A pattern here is something that the model misses.",
		X: report.Axis{Label: "predicted"}, Y: report.Axis{Label: "actual − predicted"}, Series: []report.Series{dots},
	}
}
