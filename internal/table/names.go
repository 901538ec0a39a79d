package table

import (
	"fmt"
	"strconv"
	"strings"

	"golang.org/x/text/unicode/norm"
)

var lineBreaks = strings.NewReplacer("\r\n", " ", "\n", " ", "\r", " ")

// nameColumns makes columns with unique names from a header's cells. It
// returns a note if it had to rename any.
func nameColumns(header []string) ([]Column, []string) {
	columns := make([]Column, len(header))
	taken := make(map[string]bool, len(header))
	for i, name := range header {
		name = norm.NFC.String(lineBreaks.Replace(strings.TrimSpace(name)))
		columns[i] = Column{Name: name, Unnamed: name == ""}
		taken[name] = true
	}
	var renamed []Column
	copies := make(map[string]int, len(header))
	for i := range columns {
		c := &columns[i]
		if c.Unnamed {
			c.Name, _ = reserveName(strconv.Itoa(i+1), 1, taken)
		} else if base := c.Name; copies[base] == 0 {
			copies[base] = 1
		} else {
			c.Name, copies[base] = reserveName(base, copies[base], taken)
			renamed = append(renamed, *c)
		}
	}
	if len(renamed) == 0 {
		return columns, nil
	}
	return columns, []string{"column names repeat, so the later ones are called " + ListNames(renamed)}
}

// reserveName takes base, or else base with the first free suffix above n.
func reserveName(base string, n int, taken map[string]bool) (string, int) {
	name := base
	for taken[name] {
		n++
		name = base + "_" + strconv.Itoa(n)
	}
	taken[name] = true
	return name, n
}

// truncateCell cuts a value short for a message.
func truncateCell(b []byte) string {
	const maxBytes = 60
	if len(b) > maxBytes {
		return strings.ToValidUTF8(string(b[:maxBytes]), "") + "…"
	}
	return string(b)
}

func quoteCell(b []byte) string { return strconv.Quote(truncateCell(b)) }

// ListNames quotes the names of columns for a message, and only counts those past the first few.
func ListNames(columns []Column) string {
	const shown = 20
	var names []string
	for _, c := range columns[:min(len(columns), shown)] {
		names = append(names, quoteCell([]byte(c.Name)))
	}
	list := strings.Join(names, ", ")
	if len(columns) > shown {
		list += fmt.Sprintf(" and %d more", len(columns)-shown)
	}
	return list
}
