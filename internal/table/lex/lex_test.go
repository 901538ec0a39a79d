package lex

import (
	"encoding/csv"
	"fmt"
	"math"
	"math/rand/v2"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/descent/descent/internal/table/cell"
)

var commas = Syntax{Delimiters: [2]byte{',', ','}, Quotes: true}

func newPaddedText(text string) []byte { return slices.Grow([]byte(text), Padding) }

func drawDelimitedText(t *rapid.T) []byte {
	pieces := []string{"a", "bcdefghijklmnop", ",", ",", "\n", "\r\n", "\r", `"`, `""`, `,"x",`, `,"y,` + "\n" + `z",`, " "}
	return newPaddedText(strings.Join(rapid.SliceOfN(rapid.SampledFrom(pieces), 0, 80).Draw(t, "pieces"), ""))
}

func portableIndex(text []byte, s Syntax) Index {
	x := Index{Bounds: make([]uint32, len(text)+2)}
	x.buildPortable(text, s)
	return x
}

func TestBuildEqualsPortable(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		text := drawDelimitedText(t)
		for _, s := range []Syntax{commas, {Delimiters: [2]byte{',', ' '}}} {
			var got Index
			got.Build(text, s)
			expected := portableIndex(text, s)
			if !slices.Equal(got.Bounds, expected.Bounds) || got.LineEnds != expected.LineEnds || got.Multiline != expected.Multiline || got.Unclosed != expected.Unclosed {
				t.Fatalf("%q: got %+v, expected %+v", text, got, expected)
			}
		}
	})
}

func TestCellsEqualWhatEncodingCSVWrote(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		cells := rapid.SliceOfN(rapid.StringMatching(`[a",][a", \n]{0,70}[b",]`), 1, 20).Draw(t, "cells")
		var out strings.Builder
		if err := csv.NewWriter(&out).WriteAll([][]string{cells}); err != nil {
			t.Fatal(err)
		}
		text := newPaddedText(out.String())
		var x Index
		x.Build(text, commas)
		run := Run{N: len(x.Bounds) - 1, Bounds: x.Bounds, BoundStep: 1}
		var got []string
		for i := range run.N {
			got = append(got, string(cell.Unquote(run.Cell(text, i))))
		}
		if !slices.Equal(got, cells) {
			t.Fatalf("got %q", got)
		}
	})
}

func TestWholeRecordsEndsAtTheLastLineEnd(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		text := drawDelimitedText(t)
		expected := 0
		for _, b := range portableIndex(text, commas).Bounds[1:] {
			if c := text[b-1]; c == '\n' || c == '\r' && int(b) < len(text) {
				expected = int(b)
			}
		}
		if got := commas.CompleteLength(text); got != expected {
			t.Fatalf("%q: got %d, expected %d", text, got, expected)
		}
	})
}

func TestLines(t *testing.T) {
	for text, expected := range map[string]int{"": 0, "a": 0, "a\n\n": 2, "a\r\nb\r\n": 2, "a\rb\r": 2, "a\nb\r": 2, "a\r\nb\nc\rd\n": 4} {
		if got := CountLines([]byte(text)); got != expected {
			t.Errorf("Lines(%q) = %d, expected %d", text, got, expected)
		}
	}
}

func TestSqueeze(t *testing.T) {
	got := string(CollapseSpaces([]byte("  1   2\t\"a  b\" \r\n \n3 \t 4  5'6\"\n")))
	if expected := "1 2 \"a  b\"\r\n\n3 4 5'6\"\n"; got != expected {
		t.Errorf("got %q, expected %q", got, expected)
	}
}

func randomNumber(r *rand.Rand) string {
	digits := func(most int) string {
		b := make([]byte, r.IntN(most+1))
		for i := range b {
			b[i] = "00123456789"[r.IntN(11)]
		}
		return string(b)
	}
	pick := func(options ...string) string { return options[r.IntN(len(options))] }
	switch r.IntN(7) {
	case 0:
		return strconv.FormatFloat(r.NormFloat64()*math.Pow10(r.IntN(200)-100), "efg"[r.IntN(3)], r.IntN(21)-1, 64)
	case 1:
		return strconv.FormatFloat(r.NormFloat64(), 'f', r.IntN(22)-1, 64)
	case 2: // ties and their neighbours
		return strconv.FormatUint((1<<53|r.Uint64()>>11|1)<<r.IntN(10)+r.Uint64N(3)-1, 10) + pick("", ".0", "e0")
	case 3:
		return pick("", "-", "+") + digits(17)
	case 4:
		return pick("", "-", "+") + digits(9) + "." + digits(9)
	case 5:
		return pick("", "-") + digits(4) + pick(".", "") + digits(22) + pick("e", "E") + pick("", "-", "+") + digits(3)
	}
	return digits(3) + pick("", ".", "-", "e", "x", ":", "/", "_", "\x00", "\xb0") + digits(16) + pick("", ".", "-", "e", "e-") + digits(2)
}

func TestDecimalsEqualStrconv(t *testing.T) {
	grammar := regexp.MustCompile(`^[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?$`)
	r := rand.New(rand.NewPCG(1, 2))
	for round := range 3000 {
		cells := make([]string, 1+r.IntN(200))
		point, wrap := ".,"[round%2], []string{"", "", `"`, " "}[round/2%4]
		var line strings.Builder
		for i := range cells {
			cells[i] = randomNumber(r)
			line.WriteString(wrap + strings.ReplaceAll(cells[i], ".", string(point)) + strings.TrimSpace(wrap) + ";")
		}
		text := newPaddedText(line.String())
		var x Index
		x.Build(text, Syntax{Delimiters: [2]byte{';', ';'}, Quotes: true})
		step := 1 + round%3
		run := Run{N: (len(cells) + step - 1) / step, Bounds: x.Bounds, BoundStep: step, ValueStep: 2}
		run.Values = make([]float64, 2*run.N)
		all, wantAll := ParseDecimals(text, &run, point), true
		for i := range run.N {
			spelled, got := cells[i*step], run.Values[2*i]
			expected, err := strconv.ParseFloat(spelled, 64)
			if err != nil || !grammar.MatchString(spelled) {
				expected, wantAll = math.NaN(), wantAll && spelled+wrap == ""
			}
			if math.Float64bits(got) != math.Float64bits(expected) && (!math.IsNaN(got) || !math.IsNaN(expected)) || run.Values[2*i+1] != 0 {
				t.Fatalf("%q in %q: got %v, expected %v", spelled, wrap, got, expected)
			}
		}
		if all != wantAll {
			t.Fatalf("%q: reported %v", text, all)
		}
	}
}

func TestIndicesEqualPortable(t *testing.T) {
	r := rand.New(rand.NewPCG(3, 4))
	for range 5000 {
		line, expected := []byte("1"), make([]int32, r.IntN(30))
		for i, index := 0, r.IntN(3); i < len(expected); i, index = i+1, index+1+r.IntN(1<<r.IntN(22)) {
			line, expected[i] = fmt.Appendf(line, " %d:%d", index, r.IntN(20)), int32(index)
		}
		damaged := r.IntN(3) > 0
		if damaged {
			line[r.IntN(len(line))] = " :09/.\n\xb1"[r.IntN(8)]
		}
		text := newPaddedText(string(line) + "\n")
		var x Index
		x.Build(text, Syntax{Delimiters: [2]byte{' ', ':'}})
		if damaged {
			expected = make([]int32, (len(x.Bounds)-2)/2)
			expected = expected[:parseIndicesFrom(0, expected, text, x.Bounds[1:])]
		}
		if got := make([]int32, 40); !slices.Equal(got[:ParseIndices(got, text, x.Bounds[1:])], expected) {
			t.Fatalf("%q: got %v, expected %v", line, got, expected)
		}
	}
}
