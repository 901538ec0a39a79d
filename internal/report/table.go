package report

import (
	"fmt"
	"math"
	"strconv"
	"strings"

	"github.com/descent/descent/internal/num"
)

// A Table has its headings in its first row and first column, where a leading space indents one.
// It is left out if it has no other row.
type Table struct {
	Title, Caption string
	Rows           [][]string
	// Shades, if set, gives each cell a share of the accent colour, from 0 to 1.
	Shades [][]float64
	// Bars, if set, has a signed length for each row after the first, which is drawn beside its heading.
	Bars []float64
	// MinBarSpan is the least range that the bars' column stands for, so that several tables can share a scale.
	MinBarSpan float64
	// FullWidth gives the table a row of the page to itself, as many columns or rows also do.
	FullWidth bool
}

const (
	// maxNarrowColumns fit in half a page, and on one line of a phone.
	maxNarrowColumns = 5
	// maxExpandedRows are shown at once. A longer table shows collapsedRows until it is expanded or printed.
	maxExpandedRows, collapsedRows = 100, 40
)

func (t Table) write(m *htmlBuilder) {
	if len(t.Rows) < 2 {
		return
	}
	cardClass, tableClass, rowCount := "card", "list", len(t.Rows)-1
	if t.Shades != nil {
		tableClass = "matrix"
	}
	if len(t.Rows[0]) > maxNarrowColumns {
		cardClass += " wide"
	}
	if rowCount > collapsedRows {
		cardClass += " long"
	}
	if t.FullWidth || cardClass != "card" {
		cardClass += " full"
	}
	m.writef("<div class=\"%s\"><h3>%s</h3><p class=caption>%s</p><div class=scroll><table class=%s><thead>", cardClass, t.Title, t.Caption, tableClass)
	scale := newBarScale(t.Bars, t.MinBarSpan)
	for r := range t.Rows {
		switch {
		case r == 1:
			m.WriteString("<tbody>")
		case r == collapsedRows+1 && rowCount > maxExpandedRows:
			m.WriteString("<tbody class=more>")
		}
		t.writeRow(m, r, scale)
	}
	m.WriteString("</table></div>")
	if rowCount > maxExpandedRows {
		m.writef("<label class=expand><input type=checkbox> Show all %s rows</label>", strconv.Itoa(rowCount))
	}
	m.WriteString("</div>\n")
}

func (t Table) writeRow(m *htmlBuilder, r int, scale barScale) {
	const maxRunes, maxShadePercent = 120, 55
	m.WriteString("<tr>")
	for c, cell := range t.Rows[r] {
		cell = truncate(cell, maxRunes)
		switch {
		case c == 0 && strings.HasPrefix(cell, " "):
			m.writef("<th class=indented>%s</th>", cell)
		case r == 0 || c == 0:
			m.writef("<th>%s</th>", cell)
		case t.Shades != nil:
			m.writef("<td style=\"--shade:%s%%\">%s</td>", fmt.Sprintf("%.0f", maxShadePercent*t.Shades[r][c]), cell)
		default:
			m.writef("<td>%s</td>", cell)
		}
		if c == 0 && t.Bars != nil {
			m.WriteString("<td class=bar>")
			if r > 0 {
				scale.writeBar(m, t.Bars[r-1])
			}
			m.WriteString("</td>")
		}
	}
	m.WriteString("</tr>\n")
}

// A barScale is the range of a table's bars, which includes 0.
type barScale struct{ low, high float64 }

func newBarScale(lengths []float64, minSpan float64) (s barScale) {
	for _, length := range lengths {
		if num.Finite(length) {
			s.low, s.high = min(s.low, length), max(s.high, length)
		}
	}
	margin := max(0, minSpan-(s.high-s.low)) / 2
	return barScale{s.low - margin, s.high + margin}
}

func (s barScale) writeBar(m *htmlBuilder, length float64) {
	if length == 0 || !num.Finite(length) {
		return
	}
	class, percent := "positive", 100/(s.high-s.low)
	if length < 0 {
		class = "negative"
	}
	fmt.Fprintf(m, "<div class=%s style=\"margin-left:%.1f%%;width:%.1f%%\"></div>", class, percent*(min(length, 0)-s.low), percent*math.Abs(length))
}
