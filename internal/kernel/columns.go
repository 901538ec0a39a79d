package kernel

import "math"

// columnBlockRows is how many rows are summed at a time. A band stays in cache while
// its columns are walked, and short sums round less.
const columnBlockRows = 32

// ColumnSums adds each column's sum to sum.
func ColumnSums[T Float](sum, x []T, rows, cols int) {
	sum, x = prefixOf(sum, cols), matrixPrefixOf(x, rows, cols)
	if cols == 1 {
		sum[0] += T(Sum(x))
		return
	}
	for r := 0; r < rows; r += columnBlockRows {
		columnSums(sum, x[r*cols:], min(columnBlockRows, rows-r), cols)
	}
}

func columnSumsGo[T Float](sum, x []T, rows, cols int) {
	for r := range rows {
		addGo(cols, sum, sum, row(x, r, cols))
	}
}

// Moments adds each column's sum to sum and its sum of squares to sumSq.
func Moments[T Float](sum, sumSq, x []T, rows, cols int) {
	sum, sumSq, x = prefixOf(sum, cols), prefixOf(sumSq, cols), matrixPrefixOf(x, rows, cols)
	for r := 0; r < rows; r += columnBlockRows {
		moments(sum, sumSq, x[r*cols:], min(columnBlockRows, rows-r), cols)
	}
}

func momentsGo[T Float](sum, sumSq, x []T, rows, cols int) {
	for r := range rows {
		for j, v := range row(x, r, cols) {
			sum[j] += v
			sumSq[j] += v * v
		}
	}
}

// CentreRows sets dst = (src − shift)·scale in each row, and reports whether a result is NaN.
func CentreRows[T Float](dst []T, src, shift, scale []float64, rows, cols int) (hasNaN bool) {
	return math.IsNaN(centreRows(matrixPrefixOf(dst, rows, cols), matrixPrefixOf(src, rows, cols), prefixOf(shift, cols), prefixOf(scale, cols), rows, cols))
}

// centreRowsGo returns the sum of the results' magnitudes, which is NaN exactly when one of them is.
func centreRowsGo[T Float](dst []T, src, shift, scale []float64, rows, cols int) (magnitudes float64) {
	for r := range rows {
		for j, v := range row(src, r, cols) {
			v = (v - shift[j]) * scale[j]
			dst[r*cols+j] = T(v)
			magnitudes += math.Abs(v)
		}
	}
	return magnitudes
}
