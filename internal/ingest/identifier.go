package ingest

import (
	"math"
	"slices"
	"strings"
	"unicode"

	"github.com/descent/descent/internal/num"
)

// isIdentifierName accepts names such as id, row_no, CustomerID and "Unnamed: 0", but not "paid".
func isIdentifierName(name string) bool {
	words := strings.FieldsFunc(strings.ToLower(name), func(r rune) bool { return !unicode.IsLetter(r) && r != '#' })
	if len(words) == 0 {
		return name == "...1" // what readr calls a blank first name
	}
	last := words[len(words)-1]
	isOrdinary := last == "bid" || last == "aid" || last == "mid" || slices.ContainsFunc(wordsEndingInID, func(word string) bool { return strings.HasSuffix(last, word) })
	return words[0] == "id" || words[0] == "unnamed" || strings.HasSuffix(last, "id") && !isOrdinary ||
		slices.Contains(identifierSuffixes, last) || slices.Contains(identifierNames, strings.Join(words, ""))
}

var (
	identifierSuffixes = strings.Fields("pk key #")
	wordsEndingInID    = strings.Fields("paid acid liquid fluid valid solid grid humid lipid rapid hybrid covid")
	identifierNames    = strings.Fields(`index idx indexlevel no nr instant row rowid rowno rownum rownumber rowname rownames rowindex
		record recordno recordnumber serial serialno serialnumber sno srno slno obs`)
)

// isMostlyDistinct reports whether text with distinctCount values in cellCount cells is an identifier or free text.
func isMostlyDistinct(distinctCount, cellCount int) bool {
	const minDistinct, minUnique, maxPercent = 20, 6, 70
	return distinctCount >= minDistinct && 100*distinctCount > maxPercent*cellCount || distinctCount >= minUnique && distinctCount == cellCount
}

// A uniquenessTest decides whether a numeric column holds integers that each occur once.
type uniquenessTest struct {
	Distinct      distinctCounter
	CellCount     int
	HasNonInteger bool
	maxCells      int // later blocks are not examined
}

func newUniquenessTest(format1 bool) *uniquenessTest {
	const format1Cells = 100_000
	if format1 {
		return &uniquenessTest{Distinct: newDistinctCounter(8 * format1Cells), maxCells: format1Cells}
	}
	return &uniquenessTest{Distinct: newDistinctCounter(sketchCapacity), maxCells: math.MaxInt}
}

func (u *uniquenessTest) isUndecided() bool { return !u.HasNonInteger && u.CellCount < u.maxCells }

func (u *uniquenessTest) add(v float64) {
	u.HasNonInteger = u.HasNonInteger || v != math.Trunc(v)
	u.CellCount++
	u.Distinct.add(num.Mix(math.Float64bits(v + 0)))
}

func (u *uniquenessTest) merge(other *uniquenessTest) {
	u.HasNonInteger = u.HasNonInteger || other.HasNonInteger
	u.CellCount += other.CellCount
	u.Distinct.add(other.Distinct.Hashes...)
}

func (u *uniquenessTest) isUnique() bool {
	const minCells, minEstimatedPercent = 3, 95 // six standard errors of the estimate below 100
	count, exact := u.Distinct.count()
	return !u.HasNonInteger && u.CellCount >= minCells && (count == u.CellCount || !exact && 100*count >= minEstimatedPercent*u.CellCount)
}

// sketchCapacity gives estimates a standard error of 0.8%.
const sketchCapacity = 1 << 14

// A distinctCounter counts distinct values in bounded memory from the smallest of their
// hashes (a k-minimum-values sketch). The result does not depend on their order.
type distinctCounter struct {
	Hashes   []uint64
	capacity int
	maxHash  uint64 // greater ones cannot be among the smallest
}

func newDistinctCounter(capacity int) distinctCounter {
	return distinctCounter{capacity: capacity, maxHash: math.MaxUint64}
}

func (d *distinctCounter) add(hashes ...uint64) {
	for _, hash := range hashes {
		if hash <= d.maxHash {
			d.Hashes = append(d.Hashes, hash)
		}
	}
	if len(d.Hashes) >= 2*d.capacity {
		d.compact()
	}
}

func (d *distinctCounter) compact() {
	slices.Sort(d.Hashes)
	d.Hashes = slices.Compact(d.Hashes)
	if len(d.Hashes) >= d.capacity {
		d.Hashes, d.maxHash = d.Hashes[:d.capacity], d.Hashes[d.capacity-1]
	}
}

// count is exact below the capacity.
func (d *distinctCounter) count() (distinctCount int, exact bool) {
	d.compact()
	if len(d.Hashes) < d.capacity {
		return len(d.Hashes), true
	}
	return int(float64(d.capacity-1) * 0x1p64 / float64(d.maxHash)), false
}
