package block

// A Key is a per-row value that is no feature: it assigns the row to a cluster or to a side of a split.
type Key int

// The values of an identifier key are arbitrary finite numbers, of which only equality matters.
// All ranks must give one identifier the same value.
const (
	ClusterKey Key = iota // identifies a cluster of correlated rows, for standard errors
	GroupKey              // identifies a group of rows that a split does not separate
	TimeKey               // orders the rows in time
	KeyCount
)

// Keys holds one value per row for each key. The slice of an absent key is empty.
type Keys [KeyCount][]float64

// A KeySet records which keys are present.
type KeySet [KeyCount]bool

// Present returns the keys that have values.
func (k *Keys) Present() (present KeySet) {
	for key := range k {
		present[key] = len(k[key]) > 0
	}
	return present
}

// Truncate keeps at most rowCount values of each key.
func (k *Keys) Truncate(rowCount int) {
	for key := range k {
		k[key] = k[key][:min(rowCount, len(k[key]))]
	}
}
