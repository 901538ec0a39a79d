package table

import (
	"bytes"
	"slices"

	"github.com/descent/descent/internal/table/cell"
)

const maxFooterLines = 10

// dropFooter removes the notes and the proven totals below the table.
func (g *grid) dropFooter() {
	end := len(g.spans)
	for end > 0 && g.isTrailer(g.spans[end-1]) {
		end--
	}
	if g.width > 1 && !g.keepRecords {
		end = min(end, g.findFooter())
	}
	for _, s := range g.spans[end:] {
		if g.isPhrase(s) && g.width > 1 {
			g.skipRecord(s, skippedFooter)
		} else if !g.isBlank(g.line(s)) && g.width > 1 {
			g.skipRecord(s, skippedTotal)
		}
	}
	g.spans = g.spans[:end]
}

// isTrailer reports whether s is empty, or closes a table pasted from Markdown or a database client.
func (g *grid) isTrailer(s span) bool {
	line := cell.Trim(g.line(s))
	count, isCount := bytes.CutPrefix(line, []byte("("))
	count, unit, _ := bytes.Cut(count, []byte(" "))
	isCount = isCount && cell.IsDigits(count) && bytes.HasPrefix(unit, []byte("row"))
	return s.end-s.first == 1 && (len(line) == 0 || string(line) == "```" || isCount || g.width > 1 && isRule(line))
}

// findTail returns the index of the last record that is not blank, a phrase or labelled as a summary.
func (g *grid) findTail() int {
	labelled := 0
	for i, s := range slices.Backward(g.spans) {
		label, _, _ := g.firstValue(s)
		if label == nil {
			continue
		}
		labelled++
		if labelled > maxFooterLines || !g.isPhrase(s) && !g.hasTotalLabel(s) && !containsLabel(statisticLabels, label) {
			return i
		}
	}
	return 0
}

// findFooter returns the index of the footer's first record. A phrase belongs to it
// if it cannot be a row, or stands below a record that belongs to it.
func (g *grid) findFooter() int {
	end, tail := len(g.spans), g.findTail()
	for i := end - 1; i >= tail; i-- {
		s := g.spans[i]
		label, _, _ := g.firstValue(s)
		switch {
		case label == nil:
			end = i
		case g.isPhrase(s):
			isNote := bytes.ContainsAny(label, " :`") || isRule(label) || containsLabel(totalLabels, label)
			if isNote && (s.end-s.first < g.requiredCells || g.typed[0] && g.width > 2) {
				end = i
			}
		case g.mayBeFooterTotal(i, tail) && g.findTotals().footerLines[string(g.line(s))]:
			end = i
		default:
			if containsLabel(totalLabels, label) && !g.isSubtotal(s) {
				g.skipRecord(s, keptTotal)
			}
			return end
		}
	}
	return end
}

// mayBeFooterTotal reports whether record i is worth a pass over the file.
func (g *grid) mayBeFooterTotal(i, tail int) bool {
	const fewRows, minFactor = 50, 1.5 // the sums of few rows may lie within their range
	s := g.spans[i]
	if i > tail || g.hasTotalLabel(s) || g.holdsWholeTable && (i < fewRows || len(g.value(s, 0)) == 0) {
		return true
	}
	return (i > 0 || !g.holdsWholeTable) && g.exceedsOthers(s, g.spans[:i], minFactor)
}

// isPhrase reports whether s holds only text in its first cell, as a title or a note does.
func (g *grid) isPhrase(s span) bool {
	value, column, hasOthers := g.firstValue(s)
	return !hasOthers && column == 0 && !cell.IsTyped(value) && !cell.IsMissing(value)
}

// firstValue returns a record's first cell that is not blank, its column, and whether there are others.
func (g *grid) firstValue(s span) (first []byte, column int, hasOthers bool) {
	for c := range s.end - s.first {
		value := g.value(s, c)
		if len(value) > 0 && first != nil {
			return first, column, true
		}
		if len(value) > 0 {
			first, column = value, c
		}
	}
	return first, column, false
}
