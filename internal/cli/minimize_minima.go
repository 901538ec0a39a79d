package cli

import "strconv"

// A minimumReport is one of the distinct minima that --starts found.
type minimumReport struct {
	Loss   jsonNumber   `json:"loss"`
	Starts int          `json:"starts"`
	Params namedNumbers `json:"params"`
}

func nameValues(names []string, values []float64) namedNumbers {
	named := make(namedNumbers, len(names))
	for i, name := range names {
		named[i] = namedNumber{name, values[i]}
	}
	return named
}

// printMinima lists the lowest minima, by their first variables.
func (p *textBuilder) printMinima(minima []minimumReport) {
	const maxRows, maxVariables = 20, 8
	if len(minima) == 0 {
		return
	}
	rows := [][]string{{"minimum", "loss", "starts"}}
	for i, m := range minima[:min(len(minima), maxRows)] {
		row := []string{strconv.Itoa(i + 1), formatNumber(float64(m.Loss)), strconv.Itoa(m.Starts)}
		for _, v := range m.Params[:min(len(m.Params), maxVariables)] {
			row = append(row, formatNumber(v.value))
			if i == 0 {
				rows[0] = append(rows[0], v.name)
			}
		}
		rows = append(rows, row)
	}
	p.printTable(rows)
	if len(minima) > maxRows {
		p.printLine("  and %d more, which --json lists", len(minima)-maxRows)
	}
}
