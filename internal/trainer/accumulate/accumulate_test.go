package accumulate

import (
	"math"
	"testing"
)

func TestGradientIsTheWeightedMean(t *testing.T) {
	var g Gradient[float64]
	mean := []float64{math.NaN()}
	for range 2 {
		g.Reset()
		for _, chunk := range [][2]float64{{math.NaN(), 0}, {10, 2}, {math.NaN(), 0}, {4, 10}, {1, 4}} {
			g.Destination(mean)[0] = chunk[0]
			g.Add(mean, chunk[1])
		}
		if math.Abs(mean[0]-4) > 1e-15 || g.Weight() != 16 {
			t.Errorf("mean %v of weight %v, expected 4 of weight 16", mean[0], g.Weight())
		}
	}
}
