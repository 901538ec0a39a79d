package train

import (
	"cmp"
	"math"

	"github.com/descent/descent/internal/advice"
	"github.com/descent/descent/internal/loss"
	"github.com/descent/descent/internal/schema"
	"github.com/descent/descent/internal/store"
	"github.com/descent/descent/internal/trainer"
)

// Loss names what a fit minimises. The empty name chooses by the target: two
// labels, 0 and 1, or ±1 give Logistic; more labels give Softmax; other numbers
// give Squared. In sparse data, a few whole numbers are labels.
type Loss string

// The losses.
const (
	Squared          Loss = "squared"
	Logistic         Loss = "logistic" // becomes Binomial if the target holds proportions
	Softmax          Loss = "softmax"
	Binomial         Loss = "binomial" // of proportions, whose weights are the numbers of trials
	Poisson          Loss = "poisson"
	NegativeBinomial Loss = "negative-binomial" // estimates its dispersion by maximum likelihood
	Gamma            Loss = "gamma"
	Tweedie          Loss = "tweedie"
	Huber            Loss = "huber"
	Quantile         Loss = "quantile"
	SquaredHinge     Loss = "squared-hinge"
)

const tweediePowerSetting advice.Setting = "TweediePower"

// newLossFunction checks a loss and its constants. The kind stays empty if the target is to decide it.
func newLossFunction(name Loss, quantile, huberDelta, tweediePower float64) (loss.Function, error) {
	const defaultQuantile, defaultPower = 0.5, 1.5
	f := loss.Function{Kind: loss.Kind(name), Quantile: quantile, Delta: huberDelta, Power: tweediePower}
	switch {
	case name != "":
	case quantile != 0:
		f.Kind = loss.Quantile
	case huberDelta != 0:
		f.Kind = loss.Huber
	case tweediePower != 0:
		f.Kind = loss.Tweedie
	}
	switch family := f.Family(); {
	case f.Kind != "" && !f.Kind.Valid():
		return f, advice.Invalid(advice.Loss, "unknown loss %q; choose from %v", name, loss.Names())
	case !(quantile >= 0 && quantile < 1):
		return f, advice.Invalid(advice.Quantile, "the quantile is %v, and must lie between 0 and 1", quantile)
	case !(huberDelta >= 0) || math.IsInf(huberDelta, 0):
		return f, advice.Invalid(advice.HuberDelta, "the Huber threshold is %v, and must be positive", huberDelta)
	case quantile != 0 && !family.Nonsmooth, huberDelta != 0 && !family.Thresholded:
		return f, advice.Invalid(advice.Loss, "the %s loss takes no quantile or Huber threshold", f.Kind)
	case tweediePower != 0 && !family.Powered:
		return f, advice.Invalid(tweediePowerSetting, "the %s loss takes no Tweedie power", f.Kind)
	case tweediePower != 0 && !(tweediePower > 1 && tweediePower < 2):
		return f, advice.Invalid(tweediePowerSetting, "the Tweedie power is %v, and must lie strictly between 1 and 2; the power 1 is %v, and 2 is %v",
			tweediePower, advice.Loss.To(loss.Poisson), advice.Loss.To(loss.Gamma))
	case family.Nonsmooth:
		f.Quantile = cmp.Or(quantile, defaultQuantile)
	case family.Powered:
		f.Power = cmp.Or(tweediePower, defaultPower)
	}
	return f, nil
}

// adaptLoss returns the kind of loss that serves the requested one on the given data, or an error if none does.
func adaptLoss(kind loss.Kind, s *schema.Schema, summary *store.Summary, notes *trainer.Notes) (loss.Kind, error) {
	target := summary.Target
	fractional := target.Values == nil || len(target.Values) > 2
	for _, value := range target.Values {
		fractional = fractional || value != math.Trunc(value)
	}
	proportions := len(s.Classes) == 0 && target.Min >= 0 && target.Max <= 1 && fractional
	switch domain := kind.Family().Domain; {
	case domain == loss.TwoClasses && proportions:
		kind = loss.Binomial
		notes.Addf("fitted %q as a proportion of successes, by the %s loss; each row's weight is its number of trials", s.Target.Name, kind)
	case domain == loss.Proportions && len(s.Classes) > 0:
		kind = loss.Logistic
	}
	if s.Exposure != nil && kind.Family().Link != loss.LogLink {
		return kind, advice.Invalid(advice.Loss, "the exposure %q multiplies the mean, which needs a log link, and the %s loss has none; choose %s, %s, %s or %s",
			s.Exposure.Name, kind, loss.Poisson, loss.NegativeBinomial, loss.Gamma, loss.Tweedie)
	}
	return kind, nil
}
