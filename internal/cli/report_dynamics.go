package cli

import (
	"fmt"
	"math"

	"github.com/descent/descent/dynamics"
	"github.com/descent/descent/internal/num"
	"github.com/descent/descent/internal/report"
)

// measurements gathers named values for a table, and skips those that could not be measured.
type measurements [][]string

func (m *measurements) addText(name, value string) {
	if value != "" {
		*m = append(*m, []string{name, value})
	}
}

func (m *measurements) addNumber(name string, value float64) {
	if num.Finite(value) {
		m.addText(name, formatEstimate(value))
	}
}

func (m *measurements) addCurvature(c dynamics.Curvature) {
	smallest, condition := "smallest Hessian eigenvalue", "condition number"
	if !c.Converged {
		smallest, condition = smallest+", at most", condition+", at least"
	}
	m.addNumber("largest Hessian eigenvalue", c.Max)
	m.addNumber(smallest, c.Min)
	m.addNumber(condition, c.Condition())
	m.addNumber("largest stable rate of plain descent", c.StableRate())
}

func describeConvexity(c dynamics.Convexity) string {
	switch {
	case c.Known:
		return "yes, by its form"
	case c.Counterexample != nil:
		return fmt.Sprintf("no: %s above a chord", formatEstimate(c.Counterexample.Excess))
	case c.Refuted:
		return "no: the Hessian has a negative eigenvalue"
	}
	return "not refuted, which proves nothing"
}

func dynamicsTable(p *dynamics.Portrait, h dynamics.History) report.Table {
	table := report.Table{Title: "Dynamics", Caption: "Estimates, from the run and from the curvature where it ended."}
	if p.Rows > 0 {
		table.Caption = fmt.Sprintf("Estimates, from the run and from the curvature of %d rows where it ended.", p.Rows)
	}
	rows := measurements{{"measure", "value"}}
	rows.addText("regime", string(p.Regime))
	if !math.IsNaN(p.PredictedContraction) && !math.IsNaN(h.Contraction()) {
		rows.addText("contraction a step, observed", formatNumber(h.Contraction()))
		rows.addText("contraction a step, predicted", formatNumber(p.PredictedContraction))
	}
	rows.addCurvature(p.Curvature)
	if !math.IsNaN(p.Curvature.Max) {
		rows.addText("convex", describeConvexity(p.Convexity))
	}
	if constant, gap := h.PolyakLojasiewicz(); !p.Stochastic {
		rows.addNumber("Polyak-Łojasiewicz constant", constant)
		rows.addNumber("optimality gap, if that holds", gap)
	}
	table.Rows = rows
	return table
}
