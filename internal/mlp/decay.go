package mlp

import (
	"math"

	"github.com/descent/descent"
	"github.com/descent/descent/internal/num"
)

const (
	maxAdaptiveDecayRows = 5000 // with more, a constant decay does as well
	gapSampleRows        = 512  // training rows that the gap is measured on
)

// An adaptiveDecay raises the weight decay with the generalization gap between the
// validation and training losses. Few noisy rows need strong decay, but it would keep a network
// from fitting clean ones, and only the gap tells the two apart.
type adaptiveDecay struct {
	slope, maxIncrease float64 // in units of the plan's decay
	// Each loss is relative to its initial value, so that an outlier in one set makes no gap.
	initialValidationLoss, initialTrainingLoss float64
	gap                                        float64
}

func newAdaptiveDecay(p *plan, validation, training float64) *adaptiveDecay {
	const strength, maxExtraDecay = 380, 0.7
	return &adaptiveDecay{
		slope: strength / math.Sqrt(float64(p.rows)) / p.defaultDecay(), maxIncrease: maxExtraDecay / p.defaultDecay(),
		initialValidationLoss: validation, initialTrainingLoss: training,
	}
}

// updateGap takes the losses of one iterate.
func (d *adaptiveDecay) updateGap(validation, training float64) {
	const samplingRatio = 1.25 // a ratio of the losses that sampling noise can explain
	if gap := validation/d.initialValidationLoss - samplingRatio*training/d.initialTrainingLoss; num.Finite(gap) {
		d.gap = max(gap, 0)
	}
}

// factor is the schedule of the decay.
func (d *adaptiveDecay) factor(_, _ int) float64 { return 1 + min(d.slope*d.gap, d.maxIncrease) }

// Slots implements [descent.Stateful].
func (d *adaptiveDecay) Slots(s *descent.Slots[float32]) { s.Float("gap", &d.gap) }
