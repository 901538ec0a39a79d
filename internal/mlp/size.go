package mlp

import "slices"

const (
	baseBatchSize = 256
	// updateCost is the arithmetic that takes as long as updating one parameter, which waits on memory.
	updateCost = 24
	// negligibleMuonCost is the cost of a Muon update that any batch repays.
	negligibleMuonCost = 2e7
)

// A problemSize is what the defaults depend on.
type problemSize struct {
	rows, heldOutRows             int
	sparseFeatures, entriesPerRow int // the latter is a mean
	fanIn                         int // the maximum over the layers
	// The parameters that the optimizer has, and those of them, or beside them, for sparse features.
	params, sparseParams float64
	// The arithmetic of one row's gradient, and of one Muon update.
	rowCost, muonCost float64
}

func (f *fitter[T]) measureProblem() problemSize {
	s := problemSize{rows: f.data.Rows()}
	if f.heldOut != nil {
		s.heldOutRows = f.heldOut.Rows()
	}
	dense, sparse, entries := f.data.Dense(), f.data.Sparse(), f.data.Entries()/s.rows
	s.sparseFeatures, s.entriesPerRow, s.sparseParams = sparse, entries, float64(sparse)*float64(f.Spec.Hidden[0])
	for i, width := range slices.Concat(f.Spec.Hidden, []int{f.outputCount()}) {
		s.fanIn = max(s.fanIn, dense+entries)
		s.params += float64(dense+sparse+1) * float64(width)
		s.rowCost += 6 * float64(dense+entries+1) * float64(width)
		if long, short := float64(max(dense, width)), float64(min(dense, width)); i < len(f.Spec.Hidden) {
			s.muonCost += (3*long + 17*short) * short * short
		}
		dense, sparse, entries = width, 0, 0
	}
	return s
}

// defaultBatch is 256 rows, or as many more as it takes to outweigh a step's
// update, but leaves an epoch at least 24 steps.
func (s *problemSize) defaultBatch(muon bool) int {
	const minRows, maxRows = 32, 8192
	update := updateCost * s.params
	if muon {
		update += 3 * s.muonCost
	}
	return max(minRows, min(int(min(max(baseBatchSize, update/s.rowCost), maxRows))/16*16, s.rows/24))
}

// prefersMuon reports whether Muon's better steps are worth their cost, at the given rows in a step.
func (s *problemSize) prefersMuon(rows int) bool {
	return s.muonCost > 0 && s.muonCost < max(negligibleMuonCost, 3*s.rowCost*float64(rows))
}
