package mlp

import (
	"cmp"
	"math"
	"slices"

	"github.com/descent/descent/internal/block"
	"github.com/descent/descent/internal/kernel"
	"github.com/descent/descent/internal/loss"
	"github.com/descent/descent/internal/store"
)

// medianSampleRows is enough rows for a median.
const medianSampleRows = 8192

// minFrequency keeps the logit of a class or proportion finite.
const minFrequency = 1e-6

// A targetScaling relates the network's outputs and loss, which are of about unit size,
// to the user's: an output is shift + scale times the network's.
type targetScaling struct {
	loss.Function
	family         *loss.Family
	classifies     bool
	shift, scale   float64
	divisor        float64 // of the targets: scale, or under a log link their mean
	lossUnit       float64
	meanWeight     float64   // of a training row
	initialOutputs []float32 // about those of the best constant model
}

func newTargetScaling[T kernel.Float](function loss.Function, data *store.Data[T], summary *store.Summary) (*targetScaling, error) {
	t := &targetScaling{
		Function: function, family: function.Family(), classifies: function.Kind.Classifies(),
		scale: 1, divisor: 1, lossUnit: 1, meanWeight: summary.Weight / float64(data.Rows()),
		initialOutputs: make([]float32, function.Kind.Outputs(len(data.Schema().Classes))),
	}
	offsets, exposure := moments{}, moments{mean: 1}
	var err error
	if data.HasOffsets() {
		if offsets, err = weightedMoments(data, func(_, offset float64) float64 { return offset }); err != nil {
			return nil, err
		}
	}
	switch {
	case t.classifies:
		t.shift = -offsets.mean
		t.setPriorOutputs(summary)
	case t.family.Link == loss.LogitLink:
		t.shift = loss.LogitLink.Output(min(max(summary.Target.Mean, minFrequency), 1-minFrequency)) - offsets.mean
	case t.family.Link == loss.LogLink:
		if data.HasOffsets() {
			exposure, err = weightedMoments(data, func(_, offset float64) float64 { return math.Exp(offset - offsets.mean) })
		}
		t.divisor = cmp.Or(summary.Target.Mean, 1)
		t.shift, t.lossUnit = math.Log(t.divisor/exposure.mean)-offsets.mean, t.family.Unit(function, t.divisor)
	case t.family.Robust():
		err = scaleRobustly(t, data)
	default:
		var residuals moments
		residuals, err = weightedMoments(data, func(y, offset float64) float64 { return y - offset })
		t.setScale(residuals.mean, math.Sqrt(residuals.variance))
	}
	return t, err
}

func (t *targetScaling) setScale(shift, scale float64) {
	if scale == 0 {
		scale = 1e-9 * cmp.Or(math.Abs(shift), 1) // a constant target is predicted by the shift
	}
	t.shift, t.scale, t.divisor, t.lossUnit = shift, scale, scale, t.family.Unit(t.Function, scale)
}

func scaleRobustly[T kernel.Float](t *targetScaling, data *store.Data[T]) error {
	var values []float64
	err := visitWeightedRows(data.Sample(medianSampleRows, 0), func(tile *block.Block[T], r, _ int) {
		values = append(values, tile.Y[r]-offsetAt(tile, r))
	})
	median, mad := medianAndMAD(values)
	t.setScale(median, mad/normalMAD)
	if t.family.Nonsmooth && len(values) > 0 {
		t.initialOutputs[0] = float32((values[int(t.Quantile*float64(len(values)))] - median) / t.scale)
	}
	return err
}

func offsetAt[T kernel.Float](rows *block.Block[T], r int) float64 {
	if len(rows.Offsets) == 0 {
		return 0
	}
	return rows.Offsets[r]
}

func (t *targetScaling) setPriorOutputs(summary *store.Summary) {
	frequencies := slices.Repeat([]float64{minFrequency}, max(2, len(t.initialOutputs)))
	for i, class := range summary.Target.Values {
		frequencies[int(class)] = max(minFrequency, summary.Target.Weights[i]/summary.Weight)
	}
	firstClass := len(frequencies) - len(t.initialOutputs) // a single output is that of class 1
	for c := range t.initialOutputs {
		t.initialOutputs[c] = float32(t.family.PriorOutput(frequencies, firstClass+c))
	}
}

// encode returns a row's target, weight and offset as the loss's graph takes them.
func (t *targetScaling) encode(y, weight, offset float64) (_, _, _ float64) {
	switch {
	case weight == 0: // whatever else it holds must not overflow
		return 0, 0, 0
	case t.classifies || t.family.Link == loss.LogitLink:
		offset += t.shift
	case t.family.Link == loss.LogLink:
		y, offset = y/t.divisor, offset+t.shift-math.Log(t.divisor)
	default:
		y, offset = min(max((y-offset-t.shift)/t.scale, -maxScaledValue), maxScaledValue), 0
	}
	return y, weight / t.meanWeight, offset
}

type moments struct{ mean, variance float64 }

// weightedMoments summarises a function of each row's target and offset, by Welford's method.
func weightedMoments[T kernel.Float](data *store.Data[T], statistic func(y, offset float64) float64) (moments, error) {
	var total, mean, squares float64
	err := visitWeightedRows(data.LocalData(), func(tile *block.Block[T], r, _ int) {
		v, weight := statistic(tile.Y[r], offsetAt(tile, r)), tile.Weight(r)
		total += weight
		deviation := v - mean
		mean += deviation * (weight / total)
		squares += weight * deviation * (v - mean)
	})
	if comm := data.Communicator(); comm != nil {
		localTotal, localMean := total, mean
		total = comm.SumScalar(localTotal)
		mean = comm.SumScalar(localTotal*localMean) / total
		squares = comm.SumScalar(squares + localTotal*(localMean-mean)*(localMean-mean))
	}
	return moments{mean, squares / total}, err
}
