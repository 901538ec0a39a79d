package cli

import (
	"cmp"
	"slices"

	"github.com/descent/descent/explain"
	"github.com/descent/descent/internal/metric"
	"github.com/descent/descent/internal/report"
	"github.com/descent/descent/train"
)

// scoreStyles holds each score's label, and whether it is a fraction.
var scoreStyles = map[string]struct {
	label     string
	isPercent bool
}{
	"rmse": {"root mean squared error", false}, "mae": {"mean absolute error", false}, "r2": {"R²", false},
	"deviance_explained": {"deviance explained", true}, "actual_over_expected": {"actual / expected", false}, "coverage": {"coverage", true},
	"accuracy": {"accuracy", true}, "log_loss": {"log loss", false}, "auc": {"AUC", false}, "pr_auc": {"PR-AUC", false},
	"precision": {"precision", true}, "recall": {"recall", true},
}

func labelScore(name string) string { return cmp.Or(scoreStyles[name].label, name) }

func formatNamedScore(score metric.Named) string {
	if scoreStyles[score.Name].isPercent {
		return formatPercent(score.Value)
	}
	return formatQuantity(score.Value)
}

// isRepeatedScore reports the deviance explained of a loss under which it is R².
func (v *modelView) isRepeatedScore(name string) bool {
	return name == "deviance_explained" && v.model.Description().Loss.Family().Quadratic
}

// listKeyMetrics returns the few scores that head the page.
func (v *modelView) listKeyMetrics() (metrics []report.Metric) {
	const maxScores = 3
	scores, baseline := v.scores.Named(), v.scores.Baseline.Named()
	for _, name := range []string{"auc", "accuracy", "coverage", "deviance_explained", "actual_over_expected", "r2", "rmse", "mae"} {
		i := slices.IndexFunc(scores, func(s metric.Named) bool { return s.Name == name })
		if i >= 0 && len(metrics) < maxScores && !v.isRepeatedScore(name) && (name != "r2" || len(metrics) == 0) {
			metrics = append(metrics, report.Metric{Name: labelScore(name), Value: formatNamedScore(scores[i]), Detail: "baseline " + formatNamedScore(baseline[i])})
		}
	}
	if v.Confusion != nil && len(v.Confusion.Classes) == 2 {
		class := slices.Index(v.Confusion.Classes, v.Curves[0].Class)
		metrics = append(metrics, report.Metric{
			Name: quote(v.Curves[0].Class) + " rows found", Value: formatPercent(v.Confusion.Recall(class)),
			Detail: formatQuantity(v.Confusion.Weights[class][class]) + " of " + formatQuantity(v.Confusion.Total(class)),
		})
	}
	return append(metrics, report.Metric{Name: "rows scored", Value: formatCount(v.scores.Rows), Detail: string(v.CurveSample.Source)})
}

func (v *modelView) buildScoreTable() report.Table {
	header, sets := []string{"score", string(v.CurveSample.Source), "baseline"}, []*train.Scores{v.scores, v.scores.Baseline}
	if v.CurveSample.Source != explain.Training {
		header, sets = append(header, "training"), append(sets, v.trainingScores)
	}
	table := report.Table{Title: "Scores", Caption: "The baseline is the best prediction that uses no column, on the same rows.", Rows: [][]string{header}}
	classes := v.model.Description().Schema.Classes
	if len(classes) > 2 {
		table.Caption += " Precision and recall are means over the classes."
	}
	for i, score := range v.scores.Named() {
		row := []string{labelScore(score.Name)}
		if len(classes) == 2 && slices.Contains([]string{"pr_auc", "precision", "recall"}, score.Name) {
			row[0] += " of " + quote(classes[1])
		}
		for _, set := range sets {
			row = append(row, formatNamedScore(set.Named()[i]))
		}
		if !v.isRepeatedScore(score.Name) {
			table.Rows = append(table.Rows, row)
		}
	}
	return table
}
