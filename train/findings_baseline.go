package train

import (
	"fmt"
	"math"

	"github.com/descent/descent/dynamics"
	"github.com/descent/descent/internal/fitted"
	"github.com/descent/descent/internal/metric"
)

// checkBaseline reports a model that is no better than the one without features. It uses held-out
// rows if there are any. Otherwise it allows for the gain that the coefficients would make on noise.
func (r *Result) checkBaseline() (*dynamics.Finding, error) {
	m := fitted.FromHandle(r.Model)
	d, isHeldOut := m.Description(), !math.IsNaN(r.ValidationLoss)
	if d.Schema.DenseCount()+d.Schema.SparseCount() == 0 {
		return nil, nil
	}
	if scores := r.CrossValidation(); scores != nil {
		return baselineFinding(scores, 0, "out-of-fold"), nil
	}
	coefficients := 0
	if !isHeldOut && d.Network == nil && r.L1+r.L2 == 0 {
		coefficients = max(0, m.Body().ParameterCount()-d.OutputCount())
	}
	// A sample that is far better than its baseline spares a pass over all rows.
	const screeningRows, minScreeningGain, safetyFactor = 1024, 30, 4
	sample, err := r.rows.score(m, isHeldOut, screeningRows)
	if err != nil {
		return nil, err
	}
	gain := sample.LikelihoodRatio()
	if gain > minScreeningGain && gain*float64(r.Rows)/float64(sample.Rows) > safetyFactor*metric.NoiseGain(coefficients) {
		return nil, nil
	}
	training, heldOut, err := r.Scores()
	if isHeldOut {
		return baselineFinding(&heldOut, 0, "held-out"), err
	}
	return baselineFinding(&training, coefficients, "training"), err
}

func baselineFinding(scores *Scores, coefficients int, rowKind string) *dynamics.Finding {
	if !scores.NoBetterThanBaseline(coefficients) {
		return nil
	}
	return &dynamics.Finding{Cause: dynamics.NoBetterThanBaseline, Text: fmt.Sprintf("On the %s rows, %s", rowKind, scores.DescribeBaselineGap())}
}
