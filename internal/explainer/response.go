// Package explainer measures a fitted model on a sample of rows: its curves, and the permutation
// importance and partial dependence of its source columns.
//
// Sample sizes and repeats follow from an estimate of the cost, never from a clock, so results are reproducible.
package explainer

import (
	"cmp"
	"math"
	"slices"

	"github.com/descent/descent/explain"
	"github.com/descent/descent/internal/block"
	"github.com/descent/descent/internal/fitted"
	"github.com/descent/descent/internal/kernel"
	"github.com/descent/descent/internal/loss"
)

const (
	maxCurveClasses     = 6
	maxConfusionClasses = 12
	// maxPositiveFraction is the frequency above which the curves of the positive class say little, and those of the other are drawn.
	maxPositiveFraction = 0.75
)

// A Response turns a model's outputs into the predictions that are plotted: a mean, a rate, or the probabilities of some classes.
type Response struct {
	loss        loss.Function
	labels      []string
	classes     []int // that have a curve; nil for a numeric target
	perExposure bool
}

// NewResponse gives curves to one class or, if that is negative, chooses by the classes' frequencies in a sample.
func NewResponse(d *fitted.Description, sample *block.Block[float64], class int) *Response {
	r := &Response{loss: d.Loss, labels: d.Schema.Classes, perExposure: d.Loss.Family().Link == loss.LogLink && len(sample.Offsets) > 0}
	switch {
	case len(r.labels) == 0:
	case class >= 0:
		r.classes = []int{class}
	case len(r.labels) == 2 && kernel.Sum(sample.Y) > maxPositiveFraction*float64(sample.Rows):
		r.classes = []int{0}
	case len(r.labels) == 2:
		r.classes = []int{1}
	default:
		r.classes = findFrequentClasses(len(r.labels), maxCurveClasses, sample.Y)
	}
	return r
}

// findFrequentClasses returns at most maxCount classes, in ascending order.
func findFrequentClasses(classCount, maxCount int, y []float64) []int {
	rowCounts, classes := make([]int, classCount), make([]int, classCount)
	for _, class := range y {
		rowCounts[int(class)]++
	}
	for i := range classes {
		classes[i] = i
	}
	slices.SortStableFunc(classes, func(a, b int) int { return cmp.Compare(rowCounts[b], rowCounts[a]) })
	return slices.Sorted(slices.Values(classes[:min(classCount, maxCount)]))
}

func (r *Response) curveCount() int { return max(1, len(r.classes)) }

// getExposure returns the unit that a row's actual and predicted values are divided by.
func (r *Response) getExposure(rows *block.Block[float64], row int) float64 {
	if r.perExposure {
		return math.Exp(rows.Offsets[row])
	}
	return 1
}

// predict returns a slice of predictions for each curve. They are valid until the buffer is used again.
func (r *Response) predict(buffer *[]float64, z []float64, rows *block.Block[float64]) [][]float64 {
	n := rows.Rows
	*buffer = block.Resize(*buffer, n*max(1, len(r.labels)))
	values := *buffer
	if r.classes == nil {
		link := r.loss.Family().Link
		for i := range values {
			output := z[i]
			if r.perExposure { // before the link, so that equal rates stay equal to rounding error
				output -= rows.Offsets[i]
			}
			values[i] = link.Mean(output)
		}
		return [][]float64{values}
	}
	r.loss.Kind.Probabilities(values, z, n)
	curves := make([][]float64, len(r.classes))
	for i, class := range r.classes {
		curves[i] = values[class*n:][:n]
	}
	return curves
}

// A Collector keeps the predictions of a sample's rows.
type Collector struct {
	response         *Response
	threshold        float64
	actual, weights  []float64
	predicted        [][]float64 // for each curve
	predictedClasses []int32
	buffer           []float64
}

// NewCollector returns an empty collector. Of two classes, it predicts the second if its probability exceeds threshold, for which 0 stands for 0.5.
func NewCollector(r *Response, threshold float64) *Collector {
	return &Collector{response: r, threshold: cmp.Or(threshold, 0.5), predicted: make([][]float64, r.curveCount())}
}

// Add keeps the outputs z of rows, whose targets must be on the scale that the model was fitted on.
func (c *Collector) Add(z []float64, rows *block.Block[float64]) {
	r := c.response
	curves := r.predict(&c.buffer, z, rows)
	for i, curve := range curves {
		if r.perExposure {
			roundRates(curve)
		}
		c.predicted[i] = append(c.predicted[i], curve...)
	}
	for row, y := range rows.Y {
		exposure := r.getExposure(rows, row)
		c.actual, c.weights = append(c.actual, y/exposure), append(c.weights, rows.Weight(row)*exposure)
		switch {
		case len(r.labels) > 2:
			c.predictedClasses = append(c.predictedClasses, int32(loss.Class(z, rows.Rows, row)))
		case len(r.labels) == 2 && c.buffer[rows.Rows+row] > c.threshold: // the probabilities of class 1
			c.predictedClasses = append(c.predictedClasses, 1)
		case len(r.labels) == 2:
			c.predictedClasses = append(c.predictedClasses, 0)
		}
	}
}

// roundRates removes the rounding error of an offset, by which rows with equal rates would be ranked.
func roundRates(rates []float64) {
	const mantissaScale = 1 << 30
	for i, rate := range rates {
		mantissa, exponent := math.Frexp(rate)
		rates[i] = math.Ldexp(math.Round(mantissa*mantissaScale)/mantissaScale, exponent)
	}
}

// Finish sets the curves, the confusion matrix and the number of their rows.
func (c *Collector) Finish(e *explain.Explanation) error {
	r := c.response
	e.CurveSample.Rows, e.PerExposure = len(c.actual), r.perExposure
	for i, predicted := range c.predicted {
		p, label := explain.Predictions{Actual: c.actual, Predicted: predicted, Weights: c.weights, Quantile: r.loss.Quantile}, ""
		if r.classes != nil {
			p.Actual, label = indicateClass(c.actual, r.classes[i]), r.labels[r.classes[i]]
		}
		curves, err := explain.NewCurves(p)
		if err != nil {
			return err
		}
		curves.Class = label
		e.Curves = append(e.Curves, curves)
	}
	if r.classes != nil {
		e.Confusion = c.countConfusion()
	}
	return nil
}

func indicateClass(y []float64, class int) []float64 {
	indicators := make([]float64, len(y))
	for i := range y {
		if int(y[i]) == class {
			indicators[i] = 1
		}
	}
	return indicators
}

func (c *Collector) countConfusion() *explain.Confusion {
	labels := c.response.labels
	classes := findFrequentClasses(len(labels), maxConfusionClasses, c.actual)
	confusion := &explain.Confusion{Pooled: len(classes) < len(labels), Threshold: c.threshold}
	indices := slices.Repeat([]int{len(classes)}, len(labels))
	for i, class := range classes {
		indices[class], confusion.Classes = i, append(confusion.Classes, labels[class])
	}
	size := slices.Max(indices) + 1
	for range size {
		confusion.Weights = append(confusion.Weights, make([]float64, size))
	}
	for row, class := range c.predictedClasses {
		confusion.Weights[indices[int(c.actual[row])]][indices[class]] += c.weights[row]
	}
	return confusion
}
