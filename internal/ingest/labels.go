package ingest

import (
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/descent/descent/internal/store"
	"github.com/descent/descent/internal/table"
)

// A labelColumn encodes a text target.
type labelColumn struct {
	*dictionary
	format1   bool
	naIsClass bool // among two-letter codes, NA is one more code
	hasCodes  bool
	droppedNA bool
}

var errTooManyLabels = fmt.Errorf("the target has over %d different labels, which is too many to be classes; is it the right column?", store.MaxClasses)

// ambiguousLabels mean a missing value among numbers, but are ordinary classes among words.
var ambiguousLabels = strings.Fields("none nil missing - -- – — . ..")

// isMissingToken reports whether text is what programs write for a missing value, such as NA or NULL.
func isMissingToken(text string) bool {
	isCapitalizedWord := text == "Na" || text == "Nan" || text == "Nat" || text == "Null"
	return text != "" && !isCapitalizedWord && table.LooksMissing(text) && !slices.Contains(ambiguousLabels, strings.ToLower(text))
}

func (l *labelColumn) meansMissing(label string) bool {
	if label == "NA" && l.naIsClass {
		return false
	}
	return isMissingToken(label) || l.format1 && table.LooksMissing(label)
}

func isTwoLetterCode(label string) bool {
	return len(label) == 2 && label != "NA" && label != "NO" && strings.Trim(label, "ABCDEFGHIJKLMNOPQRSTUVWXYZ") == ""
}

// decoder interns the labels in a field of b. It returns nil if l is nil.
func (l *labelColumn) decoder(b *table.Block, field int) classDecoder {
	if l == nil {
		return nil
	}
	labels := b.Levels[field]
	l.hasCodes = l.hasCodes || slices.ContainsFunc(labels, isTwoLetterCode)
	l.naIsClass = l.naIsClass || l.hasCodes && (l.format1 || !l.droppedNA)
	codes := make([]float64, len(labels))
	for i, label := range labels {
		if l.meansMissing(label) {
			codes[i], l.droppedNA = math.NaN(), l.droppedNA || label == "NA"
		} else {
			codes[i] = float64(l.intern(label))
		}
	}
	return func(cell float64) (float64, error) {
		if codes[int(cell)] >= store.MaxClasses {
			return 0, errTooManyLabels
		}
		return codes[int(cell)], nil
	}
}

func (l *labelColumn) count(codes ...float64) {
	for _, code := range codes {
		l.RowCounts[int(code)]++
	}
}

// buildClasses leaves out labels whose rows were all skipped, which format 1 did not.
func (l *labelColumn) buildClasses(opts *Options) *levelSet {
	if l.format1 {
		return l.buildLevels(opts.levelMatching(), 0)
	}
	return l.buildLevels(opts.levelMatching(), 1)
}
