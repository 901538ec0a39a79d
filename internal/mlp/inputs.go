package mlp

import (
	"cmp"
	"math"
	"slices"

	"github.com/descent/descent/internal/block"
	"github.com/descent/descent/internal/cluster"
	"github.com/descent/descent/internal/fitted"
	"github.com/descent/descent/internal/kernel"
	"github.com/descent/descent/internal/pool"
	"github.com/descent/descent/internal/store"
)

const (
	// A column is heavy-tailed if it reaches this many median absolute
	// deviations (MADs) from its median. A million normal values reach about seven.
	heavyTailDeviations = 12
	// maxStandardScore is the furthest from zero that a value of any other column is scaled to.
	maxStandardScore = 4
	// kneeDeviations is where a heavy tail turns logarithmic, in MADs.
	kneeDeviations = 3
	// normalMAD is the MAD of a standard normal, rounded as resumed runs expect it.
	normalMAD = 0.6745
	// maxScaledValue keeps a scaled value, and its square, within float32.
	maxScaledValue = 1e18
)

// chooseScaling derives the scaling from the training rows. It applies to stored values.
func chooseScaling[T kernel.Float](workers *pool.Pool, data *store.Data[T], summary *store.Summary) (*fitted.Scaling, error) {
	s := fitted.NewScaling(fitted.ScaledFeatureCount(data.Schema()))
	var err error
	if data.Schema().Indexed {
		err = scaleEntries(s, data)
	} else if data.Dense() > 0 {
		err = scaleColumns(s, workers, data, summary)
	}
	s.Prepare(data.Schema())
	return s, err
}

// scalingInUserUnits returns the same scaling for values that have not been stored.
func scalingInUserUnits(s *fitted.Scaling, transform store.ColumnTransform) *fitted.Scaling {
	if len(transform.Scale) == 0 {
		return s
	}
	raw := *s
	raw.Centre, raw.Scale = slices.Clone(s.Centre), slices.Clone(s.Scale)
	for j, scale := range transform.Scale {
		raw.Centre[j], raw.Scale[j] = transform.Raw(j, s.Centre[j]), s.Scale[j]*scale
	}
	return &raw
}

// columnStats describes one dense feature.
type columnStats struct {
	low, high, mean, deviation float64
	sample                     []float64
}

func scaleColumns[T kernel.Float](s *fitted.Scaling, workers *pool.Pool, data *store.Data[T], summary *store.Summary) error {
	const sampleCells, minSampleRows, maxSampleRows = 1 << 18, 256, 4096
	low, high, err := data.Reader(workers).Extremes()
	if err != nil {
		return err
	}
	var sample block.Block[T]
	sample.Reset(data.Dense())
	err = visitWeightedRows(data.Sample(min(max(sampleCells/data.Dense(), minSampleRows), maxSampleRows), 0), sample.Append)
	buffers := make([][]float64, workers.Size())
	workers.Run(data.Dense(), func(worker, j int) {
		c := columnStats{float64(low[j]), float64(high[j]), summary.Mean[j], math.Sqrt(summary.Variance[j]), buffers[worker][:0]}
		for r := range sample.Rows {
			c.sample = append(c.sample, float64(sample.Row(r)[j]))
		}
		buffers[worker] = c.sample
		c.setScaling(s, j)
	})
	return err
}

// visitWeightedRows visits, in order, the rows that have weight.
func visitWeightedRows[T kernel.Float](data *store.Data[T], visit func(tile *block.Block[T], from, to int)) error {
	const tileRows = 16
	return data.Reader(nil).Each(1, tileRows, func(_, _ int, tile *block.Block[T]) {
		for r := range tile.Rows {
			if tile.Weight(r) > 0 {
				visit(tile, r, r+1)
			}
		}
	})
}

// setScaling sets feature j of a scaling. A column with light tails is standardised,
// except that no value exceeds maxStandardScore, as that of a rare indicator would.
// One with a heavy tail is scaled by its median and MAD.
func (c *columnStats) setScaling(s *fitted.Scaling, j int) {
	if !(c.low < c.high) {
		s.Scale[j], s.Knee[j] = 1, 1 // its bounds clamp it to zero
		return
	}
	centre, mad := medianAndMAD(c.sample)
	knee := math.Inf(1)
	spread := max(c.deviation, max(c.high-c.mean, c.mean-c.low)/maxStandardScore)
	if mad > 0 && max(c.high-centre, centre-c.low) > heavyTailDeviations*mad {
		knee = kneeDeviations * mad
		// Values that spread over orders of magnitude below the median too get a logarithm throughout.
		if firstDecile := c.sample[len(c.sample)/10] - c.low; firstDecile > 0 && centre-c.low > heavyTailDeviations*firstDecile && c.high-centre > heavyTailDeviations*(centre-c.low) {
			centre, knee, mad = c.low, firstDecile/10, 0
		}
		spread = max(mad/normalMAD, knee*compressedRMS(c.sample, centre, knee))
	} else {
		centre = c.mean
	}
	setFeatureScaling(s, j, centre, spread, knee, c.low, c.high)
}

// setFeatureScaling clamps a feature at twice its training distance from the centre.
func setFeatureScaling(s *fitted.Scaling, j int, centre, spread, knee, low, high float64) {
	scaled := func(v float64) float32 { return float32(min(max(v/spread, -maxScaledValue), maxScaledValue)) }
	s.Centre[j], s.Scale[j], s.Knee[j] = centre, 1/spread, scaled(knee)
	s.Low[j], s.High[j] = scaled(2*(low-centre)), scaled(2*(high-centre))
}

// compressedRMS is the root mean square of the compressed values, in units of the knee.
func compressedRMS(values []float64, centre, knee float64) float64 {
	var squares float64
	for _, v := range values {
		z := float64(fitted.CompressTail(float32(min(math.Abs(v-centre)/knee, maxScaledValue)), 1))
		squares += z * z
	}
	return math.Sqrt(squares / float64(len(values)))
}

// medianAndMAD sorts values, and returns their median and the median distance
// from it of those that differ from it, which is 0 if none does.
func medianAndMAD(values []float64) (median, mad float64) {
	if len(values) == 0 {
		return 0, 0
	}
	slices.Sort(values)
	median = values[len(values)/2]
	below, _ := slices.BinarySearch(values, median)
	above, _ := slices.BinarySearch(values, math.Nextafter(median, math.Inf(1)))
	for range (below + len(values) - above + 1) / 2 {
		if above == len(values) || below > 0 && median-values[below-1] < values[above]-median {
			below--
			mad = median - values[below]
		} else {
			mad = values[above] - median
			above++
		}
	}
	return median, mad
}

// entryStats describes the stored values of one feature of indexed data.
type entryStats struct {
	count, nonZero                  int
	low, high, sum, sumLogMagnitude float64
}

// scaleEntries keeps zero at zero, so that rows stay sparse. Only a feature that
// every row has is centred.
func scaleEntries[T kernel.Float](s *fitted.Scaling, data *store.Data[T]) error {
	stats, rows := make([]entryStats, data.Sparse()), 0
	var logs []float64
	err := visitWeightedRows(data.LocalData(), func(tile *block.Block[T], r, _ int) {
		rows++
		indices, values := tile.SparseRow(r)
		kernel.PrefetchAt(stats, indices)
		logs = block.Resize(logs, len(indices))
		if values == nil {
			clear(logs)
		} else {
			kernel.Convert(logs, values)
			kernel.Abs(logs, logs)
			kernel.Log(logs, logs)
		}
		for i, j := range indices {
			stats[j].add(block.ValueAt(values, i), logs[i])
		}
	})
	data.Communicator().SumCounts(&rows)
	allReduceEntryStats(data.Communicator(), stats)
	for j, e := range stats {
		size, mean := math.Exp(e.sumLogMagnitude/float64(max(e.nonZero, 1))), e.sum/float64(max(e.count, 1))
		if width := e.high - e.low; e.count == rows && width > 0 && width < heavyTailDeviations*size {
			setFeatureScaling(s, j, mean, width/4, math.Inf(1), e.low, e.high)
		} else {
			setFeatureScaling(s, j, 0, cmp.Or(size, 1), kneeDeviations*size, min(e.low, 0), max(e.high, 0))
		}
	}
	return err
}

func (e *entryStats) add(v, logMagnitude float64) {
	e.count++
	if e.count == 1 {
		e.low, e.high = v, v
	}
	e.low, e.high, e.sum = min(e.low, v), max(e.high, v), e.sum+v
	if v != 0 {
		e.nonZero++
		e.sumLogMagnitude += logMagnitude
	}
}

func allReduceEntryStats(comm *cluster.Communicator, stats []entryStats) {
	if comm == nil {
		return
	}
	local := make([][6]float64, len(stats))
	for j, e := range stats {
		local[j] = [6]float64{float64(e.count), float64(e.nonZero), e.low, e.high, e.sum, e.sumLogMagnitude}
	}
	clear(stats)
	for _, other := range cluster.Gather(comm, local) {
		for j, v := range other {
			e := &stats[j]
			if e.count == 0 {
				e.low, e.high = v[2], v[3]
			}
			if v[0] > 0 {
				*e = entryStats{e.count + int(v[0]), e.nonZero + int(v[1]), min(e.low, v[2]), max(e.high, v[3]), e.sum + v[4], e.sumLogMagnitude + v[5]}
			}
		}
	}
}
