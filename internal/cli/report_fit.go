package cli

import (
	"cmp"
	"fmt"
	"path/filepath"
	"slices"

	"github.com/descent/descent/dynamics"
	"github.com/descent/descent/explain"
	"github.com/descent/descent/internal/fitted"
	"github.com/descent/descent/internal/loss"
	"github.com/descent/descent/internal/report"
	"github.com/descent/descent/train"
)

func (job *fitJob) title(result *train.Result) string {
	file := filepath.Base(job.path)
	if job.path == "-" {
		file = "standard input"
	}
	if result.Model == nil {
		return file + ": " + cmp.Or(job.model.formula.text, "a fit with the "+string(result.LossName)+" loss")
	}
	return file + ": " + describeModel(fitted.FromHandle(result.Model))
}

// A modelView formats what was measured of a fitted model.
type modelView struct {
	*explain.Explanation
	model *fitted.Model
	// scores are those of the rows of the curves: out-of-fold, held-out or else training.
	scores, trainingScores *train.Scores
}

// addFitToPage puts the model before the optimizer. Only a run that failed keeps its status as the headline, and comes first.
func (job *fitJob) addFitToPage(p *report.Page, result *train.Result, findings []dynamics.Finding) error {
	if result.Model == nil || tooLateToScore(result) {
		return nil
	}
	v, err := job.measureModel(result)
	if err != nil {
		return err
	}
	quality, err := v.buildQualitySection(result)
	if err != nil {
		return err
	}
	sections := []report.Section{quality}
	if len(v.Columns) > 0 {
		sections = append(sections, v.buildColumnSection())
	} else if job.timeoutContext.Err() != nil {
		p.Notes = append(slices.Clone(p.Notes), "left out the importance and partial dependence of columns, since the run was interrupted or out of time")
	}
	sections = append(sections, buildCoefficientSections(v.model)...)
	optimizer := p.Sections[0]
	optimizer.Title = "Optimizer"
	if !result.Status.OK() {
		p.Sections = slices.Insert(sections, 0, optimizer)
		return nil
	}
	optimizer.Caption, optimizer.Metrics = p.Headline+". "+p.Reason, p.Metrics
	sections = append(sections, optimizer)
	p.Sections, p.Metrics = sections, v.listKeyMetrics()
	v.setHeadline(p, findings)
	return nil
}

func (job *fitJob) measureModel(result *train.Result) (*modelView, error) {
	training, heldOut, err := result.Scores()
	if err != nil {
		return nil, err
	}
	v := &modelView{model: fitted.FromHandle(result.Model), scores: cmp.Or(result.CrossValidation(), &heldOut), trainingScores: &training}
	if v.scores.Rows == 0 {
		v.scores = &training
	}
	opts := train.ExplainOptions{Seed: job.recipe.Seed}
	if job.classes.positive != "" {
		opts.Class = v.model.Description().Schema.Classes[1]
	}
	v.Explanation, err = result.Explain(job.timeoutContext, opts)
	if v.Explanation == nil {
		return nil, err
	}
	return v, nil // an error then only says why there are no columns
}

// setHeadline states the model's quality. It is green only for a model that is better than the baseline on held-out rows, with no finding.
func (v *modelView) setHeadline(p *report.Page, findings []dynamics.Finding) {
	const minHeldOutRows, roundingError = 30, 1e-9
	rowCount, source := formatCount(v.scores.Rows), v.CurveSample.Source
	p.Headline, p.Reason = "Better than the baseline", "Scored on "+rowCount+" held-out rows, which the model was not fitted to."
	switch source {
	case explain.OutOfFold:
		p.Reason = "Scored by cross-validation: each of " + rowCount + " rows was predicted by a model that was fitted without it."
	case explain.HeldOut:
		if v.model.Description().Network != nil {
			p.Reason += " They did decide when training stopped, so the scores may be a little optimistic."
		}
	case explain.Training:
		p.Headline = "Fitted, but not tested on held-out rows"
		p.Reason = "There are only training scores, from the " + rowCount + " rows that the model was fitted to. It may do worse on new rows; --cv 5 measures that."
	}
	isTested := source != explain.Training && v.scores.Rows >= minHeldOutRows
	if !isTested && source != explain.Training {
		p.Headline = "Fitted, but tested on too few rows to judge"
	}
	if !isTested && p.Severity == report.Good {
		p.Severity = report.Neutral
	}
	if headline, finding := v.describeMissedClass(); headline != "" {
		p.Headline, p.Severity, p.Findings = headline, report.Warning, slices.Concat([]string{finding}, p.Findings)
	}
	hasCause := func(cause dynamics.Cause) bool {
		return slices.ContainsFunc(findings, func(f dynamics.Finding) bool { return f.Cause == cause })
	}
	switch {
	case hasCause(dynamics.NoBetterThanBaseline), !(v.scores.DevianceExplained > roundingError):
		p.Headline, p.Severity = "No better than the baseline", report.Bad
	case hasCause(dynamics.Leak):
		p.Headline = "A column may give away the target"
	case hasCause(dynamics.Overfitting):
		p.Headline = "The model overfits"
	}
}

// describeMissedClass returns empty strings unless the model predicts few rows of some class correctly.
func (v *modelView) describeMissedClass() (headline, finding string) {
	if v.Confusion == nil {
		return "", ""
	}
	class, found := v.Confusion.FindMissedClass()
	if !found {
		return "", ""
	}
	label, foundWeight := v.Confusion.Classes[class], v.Confusion.Weights[class][class]
	headline = "Finds none of the " + quote(label) + " rows"
	if foundWeight > 0 {
		headline = "Finds only " + formatPercent(v.Confusion.Recall(class)) + " of the " + quote(label) + " rows"
	}
	finding = fmt.Sprintf("The model predicts %s for %s of the %s rows of that class, so its accuracy says little.",
		quote(label), formatQuantity(foundWeight), formatQuantity(v.Confusion.Total(class)))
	if curves := &v.Curves[0]; len(v.Confusion.Classes) == 2 && curves.Class == label {
		best := curves.FindBestF1()
		finding += fmt.Sprintf(" Flagging rows from a probability of %s finds %s of them, and %s of the flagged rows are then %s, against %s of all rows.",
			formatEstimate(best.Threshold), formatPercent(best.Recall), formatPercent(best.Precision), quote(label), formatPercent(curves.Mean))
	}
	return headline, finding
}

func (v *modelView) buildQualitySection(result *train.Result) (report.Section, error) {
	section := report.Section{
		Title: "Quality", Caption: "How well the model predicts. The charts show " + describeSample(v.CurveSample) + ".",
		Cards: []report.Card{v.buildScoreTable()},
	}
	add := func(cards ...report.Card) { section.Cards = append(section.Cards, cards...) }
	d, isRanked := v.model.Description(), v.Curves[0].Cutoffs != nil
	if v.Confusion != nil {
		add(v.buildConfusionTable(), v.buildROCChart(), v.buildPrecisionRecallChart(), v.buildCalibrationChart(), v.buildLiftChart())
		if len(v.Curves) == 1 && isRanked {
			add(v.buildThresholdTable(), v.buildActualExpectedTable())
		}
		return section, nil
	}
	add(v.buildActualExpectedChart(), v.buildActualExpectedTable())
	if isRanked && d.Loss.Family().Link != loss.IdentityLink {
		add(v.buildLiftChart())
	}
	// Single rows of counts and amounts with many zeros show bands, not the fit.
	if d.Loss.Family().Domain == loss.NonNegativeReals && len(d.Schema.Inputs) > 1 {
		return section, nil
	}
	cards, err := buildScatterCards(result, v.CurveSample.Source == explain.HeldOut)
	add(cards...)
	return section, err
}

// buildCoefficientSections returns no section for a model without named parameters.
func buildCoefficientSections(m *fitted.Model) []report.Section {
	const maxCoefficients = 10_000
	rows, total := parameterRows(m, maxCoefficients)
	if total == 0 {
		return nil
	}
	caption := "There are no intervals, since this fit has no standard errors."
	if description := describeStdErrors(m); description != "" {
		caption = "With 95% confidence intervals; " + description + "."
	}
	if slices.Contains(rows[0], "importance") {
		caption += " A term's importance here is the standard deviation of its contribution to the linear predictor."
	}
	if total > maxCoefficients {
		caption += fmt.Sprintf(" Of %s, those with the most effect are shown; descent inspect --all lists the rest.", formatCount(total))
	}
	section := report.Section{Title: "Coefficients", Caption: "The model's parameters, in the file's own units."}
	for _, line := range describeLikelihood(m) {
		if line != "" {
			section.Caption += " " + dynamics.FromReason(line).String()
		}
	}
	section.Cards = []report.Card{report.Table{Title: "Estimates", Caption: caption, Rows: rows}}
	return []report.Section{section}
}
