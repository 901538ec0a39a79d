package train

import (
	"fmt"
	"math"
	"regexp"
	"slices"

	"github.com/descent/descent/dynamics"
	"github.com/descent/descent/internal/advice"
	"github.com/descent/descent/internal/block"
	"github.com/descent/descent/internal/loss"
)

const exposureSetting advice.Setting = "Exposure"

var (
	logarithmName = regexp.MustCompile(`(?i)log|^l_?(n|exp)|[^a-z]ln`)
	exposureName  = regexp.MustCompile(`(?i)expos`)
)

// checkRawExposure finds an offset that holds exposures where a log link needs their logarithms.
func (t *task[T]) checkRawExposure() (*dynamics.Finding, error) {
	const sampleRows = 4096
	s := t.data.Schema()
	if s.Offset == nil || s.Exposure != nil || t.loss.Family().Link != loss.LogLink || logarithmName.MatchString(s.Offset.Name) {
		return nil, nil
	}
	var rows block.Block[float64]
	rows.Reset(s.DenseCount())
	if err := t.sample(false, sampleRows, func(tile *block.Block[float64]) { rows.Append(tile, 0, tile.Rows) }); err != nil {
		return nil, err
	}
	lowest, highest := slices.Min(rows.Offsets), slices.Max(rows.Offsets)
	// Logarithms between 0 and 1 would need every exposure to lie between 1 and e. Fractions of a year do so themselves.
	isFraction := lowest > 0 && highest <= 1
	if lowest < 0 || lowest == highest || !isFraction && !exposureName.MatchString(s.Offset.Name) && !fitsBetterAsExposure(&rows, highest) {
		return nil, nil
	}
	return &dynamics.Finding{
		Cause: dynamics.RawExposure, Use: []dynamics.Assignment{exposureSetting.To(s.Offset.Name)}, Drop: []dynamics.Setting{advice.Offset},
		Text: fmt.Sprintf("The offset %q runs from %.3g to %.3g and looks like an exposure, but an offset is added to the logarithm of the mean, "+
			"so the mean grows with exp(%[1]s) and not in proportion to it", s.Offset.Name, lowest, highest),
	}, nil
}

// fitsBetterAsExposure compares the Poisson likelihoods of two models without features,
// whose means are proportional to the offset and to its exponential.
func fitsBetterAsExposure(rows *block.Block[float64], highestOffset float64) bool {
	const minLogLikelihoodRatio = 2
	var total, ratio, exposure, exponential float64
	for i, offset := range rows.Offsets {
		weight := rows.Weight(i)
		if count := weight * rows.Y[i]; count > 0 {
			total += count
			ratio += count * (math.Log(offset) - (offset - highestOffset))
		}
		exposure += weight * offset
		exponential += weight * math.Exp(offset-highestOffset)
	}
	return ratio-total*math.Log(exposure/exponential) > minLogLikelihoodRatio
}
