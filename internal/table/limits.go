package table

import "fmt"

// Limits on what a file may hold.
const (
	maxColumns      = 250_000
	maxCellBytes    = 1 << 20
	maxLineBytes    = 16 << 20
	maxFeatureIndex = 1<<26 - 1 // in LIBSVM files
)

var (
	errTooWide  = fmt.Errorf("it has more than the limit of %d columns: save data this wide as LIBSVM", maxColumns)
	errLongLine = fmt.Errorf("the line is longer than the limit of %d MiB, or a quote in it is never closed", maxLineBytes>>20)
)
