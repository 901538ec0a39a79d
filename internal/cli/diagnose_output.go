package cli

import (
	"fmt"
	"math"
	"slices"
	"strconv"

	"github.com/descent/descent/dynamics"
	"github.com/descent/descent/internal/num"
	"github.com/descent/descent/internal/report"
)

type diagnosisReport struct {
	diagnosis *dynamics.Diagnosis

	LambdaMax      jsonNumber `json:"lambda_max"`
	LambdaMin      jsonNumber `json:"lambda_min"`
	Condition      jsonNumber `json:"condition"`
	MaxStableLR    jsonNumber `json:"max_stable_lr"`
	BestLR         jsonNumber `json:"best_lr"`
	BestMomentum   jsonNumber `json:"best_momentum"`
	BestMomentumLR jsonNumber `json:"best_momentum_lr"`
	NoiseScale     jsonNumber `json:"noise_scale"`
	findingsReport

	MeasuredAt     string           `json:"measured_at"`
	LambdaMaxStart jsonNumber       `json:"lambda_max_start"`
	NoiseScaleLate jsonNumber       `json:"noise_scale_late"`
	PLConstant     jsonNumber       `json:"pl_constant"`
	Convex         *bool            `json:"convex"` // null if neither known nor refuted
	Variance       []varianceReport `json:"gradient_variance"`
	Trials         []trialReport    `json:"trials"`

	Rows       int      `json:"rows"`
	Parameters int      `json:"parameters"`
	Seconds    timings  `json:"seconds"`
	Notes      noteList `json:"notes"`
}

type varianceReport struct {
	Batch     int        `json:"batch"`
	Measured  jsonNumber `json:"measured"`
	Predicted jsonNumber `json:"predicted"`
}

type trialReport struct {
	Name     string     `json:"name"`
	Rate     jsonNumber `json:"lr,omitempty"`
	Momentum jsonNumber `json:"momentum,omitempty"`
	Batch    int        `json:"batch,omitempty"`
	Steps    int        `json:"steps"`
	Seconds  float64    `json:"seconds"`
	Loss     jsonNumber `json:"loss"`
	Diverged bool       `json:"diverged"`
}

func newDiagnosisReport(d *dynamics.Diagnosis, rows int, notes []string) *diagnosisReport {
	c := d.Curvature
	rate, momentum := c.BestMomentum()
	r := &diagnosisReport{
		diagnosis: d, LambdaMax: jsonNumber(c.Max), LambdaMin: jsonNumber(c.Min), Condition: jsonNumber(c.Condition()), MaxStableLR: jsonNumber(c.StableRate()),
		BestLR: jsonNumber(c.BestRate()), BestMomentum: jsonNumber(momentum), BestMomentumLR: jsonNumber(rate), NoiseScale: jsonNumber(d.Noise.Scale),
		MeasuredAt: "start", LambdaMaxStart: jsonNumber(d.StartSharpness), NoiseScaleLate: jsonNumber(d.LateNoiseScale), PLConstant: jsonNumber(d.PL),
		Rows: rows, Parameters: d.Parameters, Notes: notes,
	}
	if d.AtMinimum {
		r.MeasuredAt = "minimum"
	}
	if d.Convexity.Known || d.Convexity.Refuted {
		r.Convex = &d.Convexity.Known
	}
	if d.Rows > 0 {
		r.Notes = append(r.Notes, fmt.Sprintf("measured the curvature and the trials on %d of the %d rows", d.Rows, rows))
	}
	if c.Singular {
		r.Notes = append(r.Notes, "left out the null space of the Hessian, since descent need not move in it")
	}
	for _, v := range d.Noise.Measured {
		r.Variance = append(r.Variance, varianceReport{v.Batch, jsonNumber(v.Variance), jsonNumber(d.Noise.Predicted(v.Batch))})
	}
	for _, t := range slices.Concat(d.Rates, d.Momenta, d.Batches) {
		repeated := slices.ContainsFunc(r.Trials, func(other trialReport) bool {
			return other.Rate == jsonNumber(t.Rate) && other.Momentum == jsonNumber(t.Momentum) && other.Batch == t.Batch
		})
		if !repeated && len(t.Points) > 0 {
			end := t.Points[len(t.Points)-1]
			r.Trials = append(r.Trials, trialReport{t.Name, jsonNumber(t.Rate), jsonNumber(t.Momentum), t.Batch, end.Step, end.Seconds, jsonNumber(end.Loss), t.Diverged})
		}
	}
	return r
}

func (r *diagnosisReport) measurements() measurements {
	d, rows := r.diagnosis, measurements{{"measure", "value"}}
	rows.addCurvature(d.Curvature)
	rows.addNumber("fastest rate of plain descent", float64(r.BestLR))
	if !math.IsNaN(float64(r.BestMomentum)) {
		rows.addText("fastest momentum", formatNumber(float64(r.BestMomentum)))
		rows.addNumber("its rate", float64(r.BestMomentumLR))
	}
	if d.AtMinimum && math.Abs(d.StartSharpness/d.Curvature.Max-1) > 0.02 {
		rows.addNumber("largest eigenvalue at the start", d.StartSharpness)
	}
	rows.addText("convex", describeConvexity(d.Convexity))
	rows.addNumber("Polyak-Łojasiewicz constant, estimated", d.PL)
	rows.addNumber("useful batch at the start, up to about", math.Ceil(min(d.Noise.Scale, float64(r.Rows))))
	rows.addNumber("and after 99% of the decrease", math.Ceil(min(d.LateNoiseScale, float64(r.Rows))))
	return rows
}

func (r *diagnosisReport) trialRows() [][]string {
	rows := [][]string{{"trial", "rate", "steps", "ms", "loss"}}
	for _, t := range r.Trials {
		rate, loss := "-", formatNumber(float64(t.Loss))
		if t.Rate > 0 {
			rate = formatEstimate(float64(t.Rate))
		}
		if t.Diverged {
			loss = "diverged"
		}
		rows = append(rows, []string{t.Name, rate, strconv.Itoa(t.Steps), formatEstimate(1000 * t.Seconds), loss})
	}
	return rows
}

func (r *diagnosisReport) describeScope() string {
	return fmt.Sprintf("measured at the %s, in the coordinates that --method gd descends in", r.MeasuredAt)
}

func (r *diagnosisReport) toText(title string) *textBuilder {
	var p textBuilder
	p.printLine("%s\n%s", title, r.describeScope())
	p.printTable(r.measurements())
	if len(r.Trials) > 0 {
		p.printTable(r.trialRows())
	}
	p.printLine("")
	if len(r.Findings) == 0 {
		p.printLine("found nothing wrong")
	}
	for _, finding := range r.Findings {
		p.printLine("finding: %s", finding)
	}
	return &p
}

func (r *diagnosisReport) toPage(title string) *report.Page {
	d := r.diagnosis
	p := &report.Page{Title: title, Severity: report.Good, Headline: "Nothing is wrong", Reason: dynamics.FromReason(r.describeScope()).String(), Findings: r.Findings, Notes: r.Notes}
	if n := len(r.Findings); n == 1 {
		p.Severity, p.Headline = report.Warning, "One finding"
	} else if n > 1 {
		p.Severity, p.Headline = report.Warning, fmt.Sprintf("%d findings", n)
	}
	for _, fact := range (namedNumbers{
		{"condition number", float64(r.Condition)}, {"largest stable rate", float64(r.MaxStableLR)}, {"best momentum", float64(r.BestMomentum)},
		{"noise scale", float64(r.NoiseScale)}, {"parameters", float64(r.Parameters)},
	}) {
		if num.Finite(fact.value) {
			p.Metrics = append(p.Metrics, report.Metric{Name: fact.name, Value: strconv.FormatFloat(fact.value, 'g', 4, 64)})
		}
	}
	byStep, bySecond := stepAxis, report.Axis{Label: "seconds", Log: true}
	cards := []report.Card{
		trialChart(d, d.Rates, "Rates", "Plain descent at fractions of the largest stable rate.", byStep),
		trialChart(d, d.Momenta, "Momentum", "At half the stable rate, against the default method.", byStep),
	}
	byStep.Log = true
	cards = append(cards,
		trialChart(d, d.Batches, "Batch size, by steps", "Each at a constant rate that is stable for it. Large batches make better steps.", byStep),
		trialChart(d, d.Batches, "Batch size, by seconds", "Small batches make cheaper ones, until they reach their noise floor.", bySecond),
		trialChart(d, d.Momenta, "Momentum, by seconds", "The same runs on all rows, by elapsed time.", bySecond),
		varianceChart(d.Noise),
		report.Table{Title: "Measurements", Caption: "Exact for least squares; otherwise they hold near that point.", Rows: r.measurements()},
		report.Table{Title: "Trials", Caption: "Short runs from the same start.", Rows: r.trialRows()})
	p.Sections = []report.Section{{Cards: cards}}
	return p
}

// trialChart plots the relative optimality gap, until a run leaves the range of the chart.
func trialChart(d *dynamics.Diagnosis, trials []dynamics.Trial, title, caption string, x report.Axis) report.Chart {
	const top, bottom = 30, 1e-10
	chart := report.Chart{Title: title, Caption: caption, X: x, Y: report.Axis{Label: "relative optimality gap", Log: true}}
	for _, t := range trials {
		series := report.Series{Name: t.Name, Style: report.Line}
		for _, p := range t.Points {
			at, gap := p.Seconds, (p.Loss-d.BestLoss)/(d.StartLoss-d.BestLoss)
			if x.Integer {
				at = float64(p.Step)
			}
			if !(gap > bottom) || t.Rate == 0 && p.Step > trials[0].Points[len(trials[0].Points)-1].Step {
				break
			}
			series.Add(at, min(gap, top))
			if gap > top && t.Diverged {
				break
			}
		}
		chart.Series = append(chart.Series, series)
	}
	return chart
}

func varianceChart(noise dynamics.Noise) report.Chart {
	measured, predicted := report.Series{Name: "measured", Style: report.Line}, report.Series{Name: "theory", Style: report.Dashed}
	for _, v := range noise.Measured {
		measured.Add(float64(v.Batch), v.Variance)
		predicted.Add(float64(v.Batch), noise.Predicted(v.Batch))
	}
	return report.Chart{
		Title: "Gradient noise", Caption: "The variance of a batch's gradient, at the start.",
		X: report.Axis{Label: "batch", Log: true, Integer: true}, Y: report.Axis{Label: "variance", Log: true}, Series: []report.Series{measured, predicted},
	}
}
