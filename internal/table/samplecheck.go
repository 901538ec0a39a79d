package table

import (
	"encoding/binary"
	"strings"
	"sync/atomic"

	"github.com/descent/descent/internal/table/cell"
)

// sampleChecks find the cells that contradict a provisional kind although they can be read as it.
type sampleChecks struct {
	digitColumns []int         // Number columns whose sample had only runs of digits
	suspects     []atomic.Bool // by column: it is Text, but has typed cells that its sample lacked
}

func newSampleChecks(d *delimited, fields []Field) *sampleChecks {
	checks := &sampleChecks{suspects: make([]atomic.Bool, d.width)}
	for _, f := range fields {
		parser := d.fieldParser(d.parsers, f)
		if f.Kind == Empty && parser.provisional && parser.kind == Number && !parser.profile.hasNonDigit {
			checks.digitColumns = append(checks.digitColumns, f.Column)
		}
	}
	return checks
}

// hasZeroPaddedCode reports whether a cell of digitColumns is a code such as 02134.
func (s *sampleChecks) hasZeroPaddedCode(g *grid) bool {
	const zeroDigit, zeroDigitMask = '0' | '0'<<8, 0xf0ff
	// The second mask makes a quote a space.
	const spaceZero, spaceZeroMask = ' ' | '0'<<8, 0xffff &^ (' ' ^ '"')
	text := g.text[:cap(g.text)] // padded
	for r := 0; r < g.rows && len(s.digitColumns) > 0; r++ {
		bounds := g.bounds[r*g.stride:]
		for _, c := range s.digitColumns {
			start := binary.LittleEndian.Uint16(text[bounds[c]:])
			if start&zeroDigitMask != zeroDigit && start&spaceZeroMask != spaceZero {
				continue
			}
			if b := g.cell(r, c); len(b) >= minCodeDigits && b[0] == '0' && cell.IsDigits(b) {
				return true
			}
		}
	}
	return false
}

// checkLevels marks a Text column as suspect if a block's levels include a typed cell.
// A block with maxNumericColumnWords levels does too, since profiling then ends sooner than checking.
func (s *sampleChecks) checkLevels(column int, levels []string) {
	if s.suspects[column].Load() {
		return
	}
	for _, level := range levels {
		if len(levels) > maxNumericColumnWords || isTypedLevel(level) {
			s.suspects[column].Store(true)
			return
		}
	}
}

func isTypedLevel(level string) bool {
	if !strings.ContainsAny(level, "0123456789") {
		return false
	}
	var p columnProfile
	b := []byte(level)
	return p.addAmount(b, 1) || p.addTime(b, 1)
}
