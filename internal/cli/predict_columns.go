package cli

import (
	"math"
	"strconv"
	"strings"

	"github.com/descent/descent/internal/block"
	"github.com/descent/descent/internal/fitted"
	"github.com/descent/descent/internal/table"
	"github.com/descent/descent/internal/table/cell"
)

// extraColumns are those that predict reads besides the model's inputs: the kept ones, and then perhaps the weights.
type extraColumns struct {
	fields     []table.Field
	keptNames  []string
	hasWeights bool
}

// findExtraColumns resolves the lists of --keep. A list is split at commas unless it is a column's name.
func findExtraColumns(source *table.Source, m *fitted.Model, keep []string) (extra extraColumns, err error) {
	columns := source.Columns()
	for _, list := range keep {
		names := []string{list}
		if _, err := table.Find(columns, list); err != nil {
			names = strings.Split(list, ",")
		}
		for _, name := range names {
			position, err := table.Find(columns, name)
			if err != nil {
				return extra, usagef("--keep: %v", err)
			}
			extra.fields = append(extra.fields, table.Field{Column: position, Kind: table.Text, Verbatim: true})
			extra.keptNames = append(extra.keptNames, columns[position].Name)
		}
	}
	if s := m.Description().Schema; m.IntervalsUseWeights() && s.Weights != nil && source.HasHeader() && !s.Headerless {
		if position, err := table.Find(columns, s.Weights.Name); err == nil {
			extra.fields = append(extra.fields, table.Field{Column: position, Kind: table.Number, Notation: new(table.Notation(s.Weights.Notation))})
			extra.hasWeights = true
		}
	}
	return extra, nil
}

// read formats the kept cells of a block, whose extra fields begin at firstField, and gives its rows their weights.
func (extra *extraColumns) read(kept *rowPrefixes, rows *block.Block[float64], b *table.Block, firstField int) {
	width := firstField + len(extra.fields)
	kept.text, kept.starts = kept.text[:0], append(kept.starts[:0], 0)
	for r := range b.Rows {
		cells := b.Values[r*width:][:width]
		for field := firstField; field < firstField+len(extra.keptNames); field++ {
			if !math.IsNaN(cells[field]) {
				kept.text = appendCSVText(kept.text, b.Levels[field][int(cells[field])])
			}
			kept.text = append(kept.text, ',')
		}
		kept.starts = append(kept.starts, len(kept.text))
		if extra.hasWeights {
			rows.Weights = append(rows.Weights, cells[width-1])
		}
	}
}

// rowPrefixes holds the text that begins each row of output. The zero value has none.
type rowPrefixes struct {
	text   []byte
	starts []int // of each row, and then the end
}

func (p rowPrefixes) get(row int) []byte {
	if len(p.starts) == 0 {
		return nil
	}
	return p.text[p.starts[row]:p.starts[row+1]]
}

// from returns the prefixes of the rows from the given one on.
func (p rowPrefixes) from(row int) rowPrefixes {
	return rowPrefixes{p.text, p.starts[min(row, len(p.starts)):]}
}

// appendCSVText quotes a cell so that a spreadsheet shows it as text, and never runs it as a formula.
func appendCSVText(line []byte, text string) []byte {
	if looksLikeFormula(text) {
		text = "'" + text
	}
	if !strings.ContainsAny(text, ",\"\r\n") && strings.TrimSpace(text) == text {
		return append(line, text...)
	}
	return append(append(append(line, '"'), strings.ReplaceAll(text, `"`, `""`)...), '"')
}

// looksLikeFormula is false for a signed number or amount, which a spreadsheet takes as a value.
func looksLikeFormula(text string) bool {
	text = strings.TrimLeft(text, " \t\r\n")
	if len(text) < 2 || !strings.ContainsAny(text[:1], "=+-@") {
		return false
	}
	_, err := strconv.ParseFloat(text, 64)
	_, isAmount := cell.ParseAmount([]byte(text))
	return err != nil && !isAmount
}
