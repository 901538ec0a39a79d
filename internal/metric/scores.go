package metric

import (
	"fmt"
	"math"

	"github.com/descent/descent/internal/loss"
)

// Scores are weighted means over some rows. One that does not apply is NaN.
type Scores struct {
	Rows    int
	Weight  float64 // of all rows
	Classes int     // 0 for a regression

	Loss float64 // without penalties
	// DevianceExplained is 1 − Loss/Baseline.Loss.
	DevianceExplained float64

	RMSE, MAE, R2 float64
	// ActualOverExpected is the sum of the targets over that of the predictions, under a log or logit link.
	ActualOverExpected float64
	// Coverage is the fraction of targets at or below the predicted quantile.
	Coverage float64

	Accuracy, LogLoss float64
	// Precision and Recall are those of the positive class of two, and otherwise unweighted means over the classes.
	Precision, Recall float64
	// AUC and PRAUC, which is the average precision, need two classes.
	AUC, PRAUC float64

	// Baseline scores the model without features: an intercept, fitted to these rows, plus their offsets.
	// It is nil if Rows is 0, and in a baseline.
	Baseline *Scores

	kind loss.Kind
}

// A Named is a score with its key in JSON output.
type Named struct {
	Name  string
	Value float64
}

// Named lists the scores, other than Loss, that suit the loss.
func (s *Scores) Named() []Named {
	explained := Named{"deviance_explained", s.DevianceExplained}
	switch s.Classes {
	case 0:
		list := []Named{{"rmse", s.RMSE}, {"mae", s.MAE}, {"r2", s.R2}, explained}
		if s.kind.Family().Link != loss.IdentityLink {
			list = append(list, Named{"actual_over_expected", s.ActualOverExpected})
		}
		if s.kind.Family().Nonsmooth {
			list = append(list, Named{"coverage", s.Coverage})
		}
		return list
	case 2:
		return []Named{{"accuracy", s.Accuracy}, {"log_loss", s.LogLoss}, {"auc", s.AUC}, {"pr_auc", s.PRAUC}, {"precision", s.Precision}, {"recall", s.Recall}, explained}
	default:
		return []Named{{"accuracy", s.Accuracy}, {"log_loss", s.LogLoss}, {"precision", s.Precision}, {"recall", s.Recall}, explained}
	}
}

// LikelihoodRatio is twice the gain in log-likelihood over the baseline. Where the loss has no fixed
// scale, that of the likelihood is estimated from the loss. It is NaN without a baseline.
func (s *Scores) LikelihoodRatio() float64 {
	switch {
	case s.Baseline == nil:
		return math.NaN()
	case s.kind.Family().Dispersion == loss.UnitDispersion:
		return 2 * max(s.Weight, float64(s.Rows)) * (s.Baseline.Loss - s.Loss)
	}
	return float64(s.Rows) * math.Log(s.Baseline.Loss/s.Loss)
}

// NoiseGain is about the 95th percentile of the [Scores.LikelihoodRatio] that
// the given number of coefficients reach on their training rows, if the target is noise.
func NoiseGain(coefficients int) float64 {
	const normalQuantile, minGain = 1.645, 1
	if coefficients == 0 {
		return minGain
	}
	variance := 2 / (9 * float64(coefficients)) // of the Wilson–Hilferty approximation to the chi-squared distribution
	return float64(coefficients) * math.Pow(1-variance+normalQuantile*math.Sqrt(variance), 3)
}

// NoBetterThanBaseline reports whether the gain over the baseline is within what chance gives. Pass the
// number of unpenalised coefficients if these rows were fitted, and otherwise 0. Too few rows give false.
func (s *Scores) NoBetterThanBaseline(coefficients int) bool {
	const minRows = 30
	return s.Rows >= minRows && s.Baseline.Loss > minBaselineLoss && s.LikelihoodRatio() <= NoiseGain(coefficients)
}

// DescribeBaselineGap is a clause for scores that are [Scores.NoBetterThanBaseline].
func (s *Scores) DescribeBaselineGap() string {
	text := fmt.Sprintf("the model is no better than the baseline without features: its mean loss is %.4g against %.4g", s.Loss, s.Baseline.Loss)
	if s.Loss < s.Baseline.Loss {
		text += ", a difference within chance"
	}
	return text
}
