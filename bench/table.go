package main

import (
	"cmp"
	"fmt"
	"os"
	"slices"
	"strings"
)

const tableHeader = "| Name | Workload | descent | Fastest peer | Ratio | Target | Result (ours, peer's) |\n|---|---|---|---|---|---|---|\n"

func (s sample) cost() string {
	var text string
	switch {
	case s.Seconds >= 0.9995:
		text = fmt.Sprintf("%.3g s", s.Seconds)
	case s.Seconds >= 0.9995e-3:
		text = fmt.Sprintf("%.3g ms", s.Seconds*1e3)
	default:
		text = fmt.Sprintf("%.3g µs", s.Seconds*1e6)
	}
	if s.Bytes > 0 {
		text += fmt.Sprintf(", %d MiB", s.Bytes>>20)
	}
	return text
}

func formatRows(name string, comparisons []comparison) string {
	var rows strings.Builder
	for _, c := range comparisons {
		var peer, ratio, target, result string
		if c.quality != "" {
			result = fmt.Sprintf("%s %.7g", c.quality, c.ours.Quality)
		}
		if len(c.peers) > 0 {
			fastest := slices.MinFunc(c.peers, func(a, b entry) int { return cmp.Compare(a.Seconds, b.Seconds) })
			times := fastest.Seconds / c.ours.Seconds
			peer, ratio = fastest.name+" "+fastest.cost(), fmt.Sprintf("**%.3g×**", times)
			if c.target > 0 {
				target = fmt.Sprintf("%g×", c.target)
			}
			if times < c.target {
				target += ", missed"
			}
			if c.quality != "" {
				result += fmt.Sprintf(", %.7g", fastest.Quality)
			}
		}
		fmt.Fprintf(&rows, "| `%s` | %s | %s | %s | %s | %s | %s |\n", name, c.title, c.ours.cost(), peer, ratio, target, result)
	}
	return rows.String()
}

// updatePage replaces one workload's rows in the page's table, and keeps the table in the given order.
func updatePage(path string, order []string, name, rows string) error {
	page, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	before, rest, found := strings.Cut(string(page), tableHeader)
	if !found {
		return fmt.Errorf("%s has no table of results", path)
	}
	byName := map[string]string{}
	for strings.HasPrefix(rest, "| `") {
		var row string
		row, rest, _ = strings.Cut(rest, "\n")
		byName[strings.Split(row, "`")[1]] += row + "\n"
	}
	byName[name] = rows
	table := tableHeader
	for _, name := range order {
		table += byName[name]
	}
	return os.WriteFile(path, []byte(before+table+rest), 0o644)
}
