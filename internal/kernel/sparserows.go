package kernel

import "slices"

// A SparseRow is scratch space for giving a stored row to [SumRows] and [AddToRows].
type SparseRow[T Float] struct {
	rows []int
	ones []T
}

// Entries widens indices, and supplies ones if values is nil. The results hold until the next call.
func (s *SparseRow[T]) Entries(indices []int32, values []T) (rows []int, factors []T) {
	s.rows = slices.Grow(s.rows[:0], len(indices))[:len(indices)]
	for i, j := range indices {
		s.rows[i] = int(j)
	}
	if values != nil {
		return s.rows, values
	}
	for len(s.ones) < len(indices) {
		s.ones = append(s.ones, 1)
	}
	return s.rows, s.ones
}

// SumRows sets sum to Σ factors[i]·(row rows[i] of table), whose rows are as long as sum.
func SumRows[T Float](sum, table []T, rows []int, factors []T) {
	checkRows(rows, len(table), len(sum))
	sumRows(len(rows), sum, table, len(sum), rows, prefixOf(factors, len(rows)))
}

func sumRowsGo[T Float](n int, sum, table []T, cols int, rows []int, factors []T) {
	clear(sum)
	for i, r := range rows[:n] {
		axpyGo(cols, sum, factors[i], row(table, r, cols), sum)
	}
}

// AddToRows adds factors[i]·x to row rows[i] of table, whose rows are as long as x.
func AddToRows[T Float](table, x []T, rows []int, factors []T) {
	checkRows(rows, len(table), len(x))
	addToRows(len(rows), table, x, len(x), rows, prefixOf(factors, len(rows)))
}

func addToRowsGo[T Float](n int, table, x []T, cols int, rows []int, factors []T) {
	for i, r := range rows[:n] {
		axpyGo(cols, row(table, r, cols), factors[i], x, row(table, r, cols))
	}
}

func checkRows(rows []int, size, cols int) {
	for _, r := range rows {
		require(uint(r) < 1<<31 && (r+1)*cols <= size)
	}
}
