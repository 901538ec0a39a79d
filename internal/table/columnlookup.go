package table

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/text/unicode/norm"

	"github.com/descent/descent/internal/schema"
)

// Find returns the index of the column that name refers to: by its name,
// without regard to case or outer spaces unless that is ambiguous, or else by
// its number from 1.
func Find(columns []Column, name string) (int, error) {
	name = norm.NFC.String(strings.TrimSpace(name))
	if i := slices.IndexFunc(columns, func(c Column) bool { return c.Name == name }); i >= 0 {
		return i, nil
	}
	var matches []Column
	found, key := 0, schema.Fold(name)
	for i, c := range columns {
		if schema.Fold(c.Name) == key {
			matches, found = append(matches, c), i
		}
	}
	switch number, err := strconv.Atoi(name); {
	case len(matches) == 1:
		return found, nil
	case len(matches) > 1:
		return 0, fmt.Errorf("%q could be any of the columns %s: give the name in its own letter case", name, ListNames(matches))
	case err == nil && number >= 1 && number <= len(columns):
		return number - 1, nil
	}
	if near := findSimilarNames(columns, key); len(near) > 0 {
		return 0, fmt.Errorf("no column %q: did you mean %s?", name, ListNames(near))
	}
	return 0, fmt.Errorf("no column %q: the columns are %s", name, ListNames(columns))
}

// findSimilarNames returns the columns closest in spelling to key, if any is close.
func findSimilarNames(columns []Column, key string) []Column {
	const maxNameBytes = 100
	var near []Column
	runes := []rune(key)
	limit := (len(runes) + 1) / 3
	for _, c := range columns {
		name := schema.Fold(c.Name)
		if len(name) > maxNameBytes || len(key) > maxNameBytes {
			continue
		}
		d := editDistance(runes, []rune(name))
		if len(key) >= 3 && strings.Contains(name, key) {
			d = min(d, (len(runes)+1)/3)
		}
		if d < limit {
			near, limit = near[:0], d
		}
		if d == limit {
			near = append(near, c)
		}
	}
	return near[:min(len(near), maxExamples)]
}

func editDistance(a, b []rune) int {
	row := make([]int, len(b)+1)
	for j := range row {
		row[j] = j
	}
	for i := range a {
		diagonal := row[0]
		row[0] = i + 1
		for j := range b {
			if a[i] != b[j] {
				diagonal++
			}
			diagonal, row[j+1] = row[j+1], min(diagonal, row[j]+1, row[j+1]+1)
		}
	}
	return row[len(b)]
}
