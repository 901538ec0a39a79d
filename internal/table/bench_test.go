package table

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
)

func BenchmarkScan(b *testing.B) {
	r := rand.New(rand.NewPCG(5, 6))
	jobs := []string{"Exec-managerial", "Sales", "Craft-repair", "Other-service", "Transport-moving"}
	for _, test := range []struct {
		name, delimiter string
		rows, columns   int
		cell            func(column int) string
	}{
		{"small", ",", 1000, 10, func(int) string { return fmt.Sprintf("%.6f", r.NormFloat64()) }},
		{"decimals", ",", 100_000, 50, func(int) string { return fmt.Sprintf("%.6f", r.NormFloat64()) }},
		{"17 digits", ",", 50_000, 50, func(int) string { return fmt.Sprint(r.NormFloat64()) }},
		{"exponents", " ", 50_000, 50, func(int) string { return fmt.Sprintf("%.18e", r.NormFloat64()) }},
		{"integers", ",", 10_000, 784, func(int) string { return fmt.Sprint(r.IntN(256)) }},
		{"wide", ",", 300, 20_000, func(int) string { return fmt.Sprintf("%.4f", r.NormFloat64()) }},
		{"mixed", ",", 300_000, 15, func(column int) string {
			if column%3 == 0 {
				return fmt.Sprint(r.IntN(10000))
			}
			return `"` + jobs[r.IntN(len(jobs))] + `"`
		}},
		{"LIBSVM", " ", 50_000, 61, func(column int) string {
			if column == 0 {
				return "+1"
			}
			return fmt.Sprintf("%d:%.4f", column*1000+r.IntN(1000), r.Float64())
		}},
	} {
		b.Run(test.name, func(b *testing.B) {
			cells := make([]string, test.columns)
			text := joinLines(test.rows, func(int) string {
				for i := range cells {
					cells[i] = test.cell(i)
				}
				return strings.Join(cells, test.delimiter)
			})
			path := writeTempFile(b, text)
			b.SetBytes(int64(len(text)))
			b.ReportAllocs()
			for b.Loop() {
				s := mustOpen(b, path, Options{})
				if err := s.Scan(b.Context(), allFields(s, Empty), 0, Sink{}); err != nil {
					b.Fatal(err)
				}
				s.Close()
			}
		})
	}
}
