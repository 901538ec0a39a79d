package inference

import (
	"cmp"
	"math"
	"slices"
)

// A density estimates each row's density of residuals at the fitted quantile. It is a uniform kernel
// over the Hall-Sheather window (Powell, 1991), shrunk towards the pooled density where the window has few rows.
type density struct {
	low, high     float64 // the window
	interpolated  float64 // residuals up to this size are zero by construction, and say nothing of the density
	pooled, local float64 // the factor of every row, and the addition for a row in the window
}

func (d *density) contains(residual float64) bool {
	return residual >= d.low && residual <= d.high && math.Abs(residual) > d.interpolated
}

func (d *density) at(residual float64) float64 {
	if d.contains(residual) {
		return d.pooled + d.local
	}
	return d.pooled
}

// hallSheather is the half-width, in probability, that is optimal for a 95% interval (Hall and Sheather, 1988).
func hallSheather(quantile, rows float64) float64 {
	const criticalValue = 1.959963984540054
	q := math.Sqrt2 * math.Erfinv(2*quantile-1)
	squaredDensity := math.Exp(-q*q) / (2 * math.Pi)
	return math.Cbrt(criticalValue * criticalValue * 1.5 * squaredDensity / (2*q*q + 1) / rows)
}

type weightedValue = struct{ Value, Weight float64 }

func estimateDensity(fit Fit) *density {
	const (
		rowsPerParameter = 5    // in the window, at which the local and pooled estimates count equally
		minWidth         = 1e-3 // of the residual scale; a narrower window holds only ties
	)
	sample := fit.Residuals()
	scale := sample.Scale()
	var rows []weightedValue
	var weight, squaredWeight float64
	for _, row := range sample.Rows { // which Scale has sorted by absolute value
		if row.Weight > 0 {
			rows = append(rows, row)
			weight += row.Weight
			squaredWeight += row.Weight * row.Weight
		}
	}
	d := &density{interpolated: -1, pooled: 1 / scale}
	// The optimum interpolates one row for each parameter.
	if skipped := min(fit.Parameters*len(sample.Rows)/fit.Rows, len(rows)-2); skipped > 0 {
		d.interpolated, rows = math.Abs(rows[skipped-1].Value), rows[skipped:]
	}
	slices.SortFunc(rows, func(a, b weightedValue) int { return cmp.Compare(a.Value, b.Value) })
	cumulative := make([]float64, len(rows)+1)
	for i, row := range rows {
		cumulative[i+1] = cumulative[i] + row.Weight
	}
	effectiveRows := weight * weight / squaredWeight * float64(fit.Rows) / float64(len(sample.Rows))
	total, quantile := cumulative[len(rows)], fit.Loss.Quantile
	for halfWidth := hallSheather(quantile, effectiveRows); halfWidth < 2; halfWidth *= 2 {
		first, _ := slices.BinarySearch(cumulative, (quantile-halfWidth)*total)
		last, _ := slices.BinarySearch(cumulative, (quantile+halfWidth)*total)
		first, last = max(min(first-1, len(rows)-2), 0), min(last, len(rows)-1)
		d.low, d.high = rows[first].Value, rows[last].Value
		if d.high-d.low > minWidth*scale {
			probability := (cumulative[last] - cumulative[first]) / total
			count := probability * effectiveRows
			localShare := count / (count + rowsPerParameter*float64(fit.Parameters))
			pooled := probability / (d.high - d.low)
			d.pooled, d.local = (1-localShare)*pooled, localShare*pooled/d.windowShare(rows, weight)
			break
		}
	}
	return d
}

// windowShare is the share of the total weight that has the local factor.
func (d *density) windowShare(rows []weightedValue, total float64) float64 {
	var inside float64
	for _, row := range rows {
		if d.contains(row.Value) {
			inside += row.Weight
		}
	}
	return inside / total
}
