package cli

import (
	"fmt"
	"math"
	"slices"

	"github.com/descent/descent/dynamics"
	"github.com/descent/descent/internal/report"
)

var stepAxis = report.Axis{Label: "step", Integer: true}

func historySeries(h dynamics.History, name string, value func(dynamics.Segment) float64) report.Series {
	series := report.Series{Name: name, Style: report.Line}
	for _, s := range h {
		series.Add(float64(s.Step), value(s))
	}
	return series
}

func stepValueSeries(readings []dynamics.StepValue, name string) report.Series {
	series := report.Series{Name: name, Style: report.Line}
	for _, r := range readings {
		series.Add(float64(r.Step), r.Value)
	}
	return series
}

func runCards(m *dynamics.Monitor) []report.Card {
	h, portrait := m.History, m.Portrait
	if len(h) == 0 || portrait == nil {
		return nil
	}
	loss := report.Chart{Title: "Loss", Caption: "The objective at each step.", X: stepAxis, Y: report.Axis{Label: "loss", Log: true}}
	gradient := report.Chart{Title: "Gradient norm", Caption: "It falls to zero at a minimum.", X: stepAxis, Y: report.Axis{Label: "norm", Log: true}}
	if portrait.Stochastic {
		loss.Caption, gradient.Caption = "The loss of batches, averaged over neighbouring steps.", "That of batches, whose noise keeps it above zero."
		// The last record is of the returned point, which would be drawn as a jump if that is an earlier one.
		if m.BestStep != nil && len(h) > 1 {
			portrait.Sharpness = slices.DeleteFunc(portrait.Sharpness, func(s dynamics.StepValue) bool { return s.Step == h.LastStep() })
			h = h[:len(h)-1]
		}
		h = mergeSegments(h)
	}
	if m.BestStep != nil {
		loss.Marker = &report.Marker{X: float64(*m.BestStep), Label: "restored weights"}
		loss.Caption += fmt.Sprintf(" The run ended by restoring the weights of step %d, which had the lowest validation loss.", *m.BestStep)
	}
	loss.Series = []report.Series{historySeries(h, "training", func(s dynamics.Segment) float64 { return s.Loss }), stepValueSeries(m.Validation, "validation")}
	gradient.Series = []report.Series{historySeries(h, "gradient norm", func(s dynamics.Segment) float64 { return s.GradNorm })}
	rate := report.Chart{
		Title: "Rate", Caption: "The learning rate, or the length of step that a search chose.", X: stepAxis, Y: report.Axis{Label: "rate"},
		Series: []report.Series{historySeries(h, "rate", func(s dynamics.Segment) float64 { return s.Rate })},
	}
	return []report.Card{loss, pathChart(m), sharpnessChart(h, portrait), gradient, rate, dynamicsTable(portrait, m.History)}
}

// mergeSegments joins the segments of a noisy run until there are about a hundred, but keeps the first steps separate.
func mergeSegments(h dynamics.History) (merged dynamics.History) {
	for _, s := range h {
		n := len(merged)
		if n == 0 || merged[n-1].Steps > min(h.LastStep()/80, s.Step/6) {
			merged = append(merged, s)
			continue
		}
		last := merged[n-1]
		s.Steps += last.Steps
		weight := float64(last.Steps) / float64(s.Steps)
		s.Loss, s.GradNorm = s.Loss+weight*(last.Loss-s.Loss), s.GradNorm+weight*(last.GradNorm-s.GradNorm)
		merged[n-1] = s
	}
	return merged
}

func sharpnessChart(h dynamics.History, p *dynamics.Portrait) report.Chart {
	chart := report.Chart{
		Title: "Sharpness", Caption: "The largest Hessian eigenvalue along the run.", X: stepAxis, Y: report.Axis{Label: "curvature", Log: true},
		Series: []report.Series{stepValueSeries(p.Sharpness, "sharpness")},
	}
	if p.StabilityBound == 0 || len(p.Sharpness) == 0 {
		return chart
	}
	// The limit of a learning rate that decays to zero would dominate the axis.
	maxSharpness := slices.Max(chart.Series[0].Y)
	minLimit := math.Inf(1)
	for _, s := range h {
		minLimit = min(minLimit, p.StabilityBound/s.Rate)
	}
	limit := historySeries(h, "stable limit", func(s dynamics.Segment) float64 {
		if limit := p.StabilityBound / s.Rate; limit <= 20*max(maxSharpness, minLimit) {
			return limit
		}
		return math.NaN()
	})
	limit.Style = report.Dashed
	chart.Series, chart.Caption = append(chart.Series, limit), "The largest Hessian eigenvalue. Above the limit, this learning rate is unstable."
	return chart
}

// pathChart shows the path on the curve of one parameter, or on the contours of two.
func pathChart(m *dynamics.Monitor) report.Chart {
	grid := m.Portrait.Map
	if grid == nil {
		return report.Chart{}
	}
	names := m.Names
	if len(names) != len(grid.Low) {
		names = []string{"parameter 1, as the descent scales it", "parameter 2"}
	}
	path := report.Series{Name: "path", Style: report.Path}
	chart := report.Chart{Title: "Path", X: report.Axis{Label: names[0], Range: []float64{grid.Low[0], grid.High[0]}}}
	if len(grid.Low) == 2 {
		for _, s := range m.History {
			path.Add(s.X[0], s.X[1])
		}
		chart.Caption, chart.Y = "From the ring to the disc, over contours of the loss.", report.Axis{Label: names[1], Range: []float64{grid.Low[1], grid.High[1]}}
		chart.Series, chart.Heatmap = []report.Series{path}, &report.Heatmap{Side: grid.Side, Values: grid.Loss}
		return chart
	}
	curve := report.Series{Name: "loss", Style: report.Line}
	for i, loss := range grid.Loss {
		curve.Add(grid.Low[0]+(grid.High[0]-grid.Low[0])*float64(i)/float64(grid.Side-1), loss)
	}
	for _, s := range m.History {
		if s.X[0] >= grid.Low[0] && s.X[0] <= grid.High[0] {
			path.Add(s.X[0], s.Loss)
		}
	}
	chart.Caption, chart.Y, chart.Series = "From the ring to the disc, along the loss.", report.Axis{Label: "loss"}, []report.Series{curve, path}
	return chart
}
