package cli

import (
	"math"
	"slices"
	"strings"

	"github.com/descent/descent/dynamics"
	"github.com/descent/descent/internal/num"
)

// addLossCurve adds a small picture of the run, if a terminal will show it.
func (o *output) addLossCurve(p *textBuilder) {
	if !o.quiet && !o.streaming && isTerminal(o.cmd.OutOrStdout()) {
		p.printLossCurve(o.monitor.History)
	}
}

// printLossCurve draws in block characters, on a logarithmic scale where the loss spans a wide range.
func (p *textBuilder) printLossCurve(h dynamics.History) {
	const width, height, minSteps = 48, 4, 8
	h = slices.DeleteFunc(slices.Clone(h), func(s dynamics.Segment) bool { return !num.Finite(s.Loss) })
	if len(h) < minSteps {
		return
	}
	losses := columnMeans(h, min(width, len(h)))
	low, high := slices.Min(losses), slices.Max(losses)
	scale, name := func(v float64) float64 { return v }, ""
	if low > 0 && high > 30*low {
		scale, name = math.Log, ", log scale"
	}
	if low == high {
		return
	}
	blocks := []rune(" ▁▂▃▄▅▆▇█")
	labels := [height]string{0: formatNumber(high), height - 1: formatNumber(low)}
	margin := max(len(labels[0]), len(labels[height-1]))
	p.printLine("")
	for row, label := range labels {
		line := make([]rune, len(losses))
		for i, loss := range losses {
			eighths := 1 + int(math.Round((8*height-1)*(scale(loss)-scale(low))/(scale(high)-scale(low))))
			line[i] = blocks[min(max(eighths-8*(height-1-row), 0), 8)]
		}
		p.printLine("  %*s │%s", margin, label, strings.TrimRight(string(line), " "))
	}
	p.printLine("  %*s  loss over %d steps%s", margin, "", h.LastStep(), name)
}

// columnMeans cuts a run into columns of equally many steps.
func columnMeans(h dynamics.History, columns int) []float64 {
	sums, steps, span := make([]float64, columns), make([]float64, columns), h.LastStep()-h[0].Step+1
	for _, s := range h {
		column := (s.Step - h[0].Step) * columns / span
		sums[column] += s.Loss * float64(s.Steps)
		steps[column] += float64(s.Steps)
	}
	for i := range sums {
		sums[i] /= steps[i]
		if steps[i] == 0 {
			sums[i] = sums[i-1]
		}
	}
	return sums
}
