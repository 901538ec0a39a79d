package cli

import (
	"fmt"
	"math"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/descent/descent/internal/num"
)

// A textBuilder is text for a person to read.
type textBuilder struct{ strings.Builder }

func (p *textBuilder) printLine(format string, args ...any) {
	p.WriteString(sanitize(fmt.Sprintf(format, args...)) + "\n")
}

// cellIndent begins a cell that belongs to an earlier one of its column.
const cellIndent = "  "

// printTable writes a blank line and then rows in aligned columns.
func (p *textBuilder) printTable(rows [][]string) {
	const gap = 3
	var widths []int
	cleaned := make([][]string, len(rows))
	for r, row := range rows {
		cleaned[r] = make([]string, len(row))
		for c, cell := range row {
			if strings.ContainsFunc(cell, unicode.IsSpace) {
				indent := ""
				if strings.HasPrefix(cell, cellIndent) {
					indent = cellIndent
				}
				cell = indent + strings.Join(strings.Fields(cell), " ")
			}
			if c == len(widths) {
				widths = append(widths, 0)
			}
			cleaned[r][c], widths[c] = sanitize(cell), max(widths[c], utf8.RuneCountInString(cell))
		}
	}
	p.WriteString("\n")
	for _, row := range cleaned {
		padding := 2 // spaces, which are written only before more text
		for c, cell := range row {
			if cell != "" {
				p.WriteString(strings.Repeat(" ", padding))
				p.WriteString(cell)
				padding = 0
			}
			padding += widths[c] - utf8.RuneCountInString(cell) + gap
		}
		p.WriteString("\n")
	}
}

// sanitize spells settings as flags, and replaces control characters, which would act on the terminal.
func sanitize(text string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsControl(r) && r != '\n' && r != '\t' {
			return unicode.ReplacementChar
		}
		return r
	}, withFlags(text))
}

// formatNumber shows a number to six digits, and without an exponent at moderate magnitudes.
func formatNumber(v float64) string {
	if math.IsNaN(v) {
		return "-"
	}
	if size := math.Abs(v); size >= 1e5 && size < 1e12 {
		return strconv.FormatFloat(v, 'f', 0, 64)
	}
	return strconv.FormatFloat(v+0, 'g', 6, 64)
}

func joinAlternatives(words []string) string {
	last := len(words) - 1
	return strings.Join(words[:last], ", ") + " or " + words[last]
}

// printStatus writes how a run ended.
func (p *textBuilder) printStatus(r *runReport) {
	p.printLine("%s: %s", r.Status, r.Reason)
	if !math.IsNaN(float64(r.Loss)) {
		p.printLine("%s", describeRun(r))
	}
}

func describeRun(r *runReport) string {
	line := fmt.Sprintf("loss %.10g after %s of %s, in %.3g s", float64(r.Loss), num.FormatCount(r.Steps, "step"), r.Method, r.Seconds.Read+r.Seconds.Fit)
	if r.ValidationLoss != nil {
		line += fmt.Sprintf("; validation loss %.6g", float64(*r.ValidationLoss))
	}
	return line
}
