package ingest

import (
	"fmt"
	"math"
	"slices"

	"github.com/descent/descent/internal/advice"
	"github.com/descent/descent/internal/block"
	"github.com/descent/descent/internal/cluster"
	"github.com/descent/descent/internal/kernel"
	"github.com/descent/descent/internal/num"
	"github.com/descent/descent/internal/table"
)

// A TargetRange is the interval of the valid targets. The zero value allows any.
type TargetRange struct {
	Lowest, Highest float64
	Requirement     string // says what the loss needs, for an error
}

func (r *TargetRange) excludes(y float64) bool {
	return r.Requirement != "" && (y < r.Lowest || y > r.Highest)
}

// A rowFilter reads each row's target, weight, offset and keys, and decides whether to keep the row.
type rowFilter struct {
	targetField, weightField, offsetField, exposureField int // noField if absent
	nextField                                            int // the first after those
	keys                                                 []keyDecoder
	response                                             *responseEvaluator // nil if the target is the cell itself
	// The fields of inputs that must not be missing: in a row with a target, and in any row since an offset needs them.
	requiredFields, offsetInputFields []int
	targetRange                       TargetRange

	kept    []int
	skipped skipCounts
}

const noField = -1

// A classDecoder returns the class of a target cell, or NaN if its label means missing.
type classDecoder func(cell float64) (float64, error)

// newRowFilter numbers the fields that are present, in order from firstField.
func newRowFilter(firstField int, hasTarget, hasWeight, hasOffset, hasExposure bool) rowFilter {
	takeField := func(present bool) int {
		if !present {
			return noField
		}
		firstField++
		return firstField - 1
	}
	f := rowFilter{targetField: takeField(hasTarget), weightField: takeField(hasWeight), offsetField: takeField(hasOffset), exposureField: takeField(hasExposure)}
	f.nextField = firstField
	return f
}

// requireFirstFields skips the rows that lack any of the first count fields.
func (f *rowFilter) requireFirstFields(count int) {
	for field := range count {
		f.requiredFields = append(f.requiredFields, field)
	}
}

// apply returns the rows of b to keep, and appends their targets, weights, offsets and keys to out. decodeClass may be nil.
func (f *rowFilter) apply[T kernel.Float](out *block.Block[T], b *table.Block, decodeClass classDecoder) (kept []int, err error) {
	f.kept = f.kept[:0]
	for i := range f.keys {
		f.keys[i].prepare(b)
	}
	for r := range b.Rows {
		cells := rowCells(b, r)
		y, weight, offset := cellOr(cells, f.targetField, 0), cellOr(cells, f.weightField, 1), cellOr(cells, f.offsetField, 0)
		exposure, isUndefined := cellOr(cells, f.exposureField, 1), false
		if decodeClass != nil && !math.IsNaN(y) {
			y, err = decodeClass(y)
			if err != nil {
				return nil, &table.CellError{Row: r, Field: f.targetField, Problem: err.Error()}
			}
		}
		if f.response != nil {
			y, isUndefined = f.response.evaluate(cells)
		}
		lacksOffset := math.IsNaN(offset) || f.offsetInputFields != nil && hasMissingCell(cells, f.offsetInputFields)
		switch {
		case weight < 0:
			return nil, &table.CellError{Row: r, Field: f.weightField, Problem: fmt.Sprintf("the weight %v is negative; weights must be 0 or more", weight)}
		case f.targetField == noField && (lacksOffset || math.IsNaN(exposure)):
			return nil, f.newMissingOffsetError(cells, r)
		case exposure < 0 || exposure == 0 && (f.targetField == noField || y != 0 && !math.IsNaN(y) && weight != 0):
			return nil, &table.CellError{Row: r, Field: f.exposureField, Problem: fmt.Sprintf("the exposure is %v; it must be positive, since its logarithm is the offset", exposure)}
		case math.IsNaN(y):
			f.skipped[noTarget]++
		case math.IsNaN(weight):
			f.skipped[noWeight]++
		case lacksOffset:
			f.skipped[noOffset]++
		case weight == 0:
			f.skipped[zeroWeight]++
		case math.IsNaN(exposure):
			f.skipped[noExposure]++
		case exposure == 0:
			f.skipped[zeroExposure]++
		case f.keys != nil && f.findMissingKey(cells) != block.KeyCount:
			f.skipped[noKey+f.findMissingKey(cells)]++
		case f.requiredFields != nil && hasMissingCell(cells, f.requiredFields):
			f.skipped[missingInput]++
		case isUndefined:
			return nil, f.response.explain(cells, r)
		case f.targetRange.excludes(y):
			problem := fmt.Sprintf("the target %v is out of range: %s; correct it, name it with %v, or choose another %v", y, f.targetRange.Requirement, advice.NA, advice.Loss)
			return nil, &table.CellError{Row: r, Field: f.targetField, Problem: problem}
		default:
			f.kept = append(f.kept, r)
			out.Y = append(out.Y, y)
			if f.weightField != noField {
				out.Weights = append(out.Weights, weight)
			}
			if f.exposureField != noField {
				out.Offsets = append(out.Offsets, offset+math.Log(exposure))
			} else if f.offsetField != noField {
				out.Offsets = append(out.Offsets, offset)
			}
			for i := range f.keys {
				d := &f.keys[i]
				out.Keys[d.key] = append(out.Keys[d.key], d.decode(cells))
			}
		}
	}
	return f.kept, nil
}

func (f *rowFilter) newMissingOffsetError(cells []float64, row int) error {
	fields := slices.Concat([]int{f.exposureField, f.offsetField}, f.offsetInputFields)
	field, role := fields[slices.IndexFunc(fields, func(field int) bool { return math.IsNaN(cellOr(cells, field, 0)) })], "offset"
	if field == f.exposureField {
		role = "exposure"
	}
	return &table.CellError{Row: row, Field: field, Problem: "the " + role + " is missing, and the model cannot predict without it"}
}

func hasMissingCell(cells []float64, fields []int) bool {
	for _, field := range fields {
		if math.IsNaN(cells[field]) {
			return true
		}
	}
	return false
}

// findMissingKey returns the first key that a row lacks, or block.KeyCount.
func (f *rowFilter) findMissingKey(cells []float64) block.Key {
	for i := range f.keys {
		if math.IsNaN(f.keys[i].decode(cells)) {
			return f.keys[i].key
		}
	}
	return block.KeyCount
}

func rowCells(b *table.Block, r int) []float64 {
	width := len(b.Values) / b.Rows
	return b.Values[r*width : (r+1)*width]
}

func cellOr(cells []float64, field int, fallback float64) float64 {
	if field == noField {
		return fallback
	}
	return cells[field]
}

// The reasons to skip a row.
const (
	noTarget = iota
	noWeight
	zeroWeight
	noOffset
	noExposure
	zeroExposure
	missingInput
	noKey // plus the key
)

var skipReasons = [...]string{
	noTarget: "no target", noWeight: "no weight", zeroWeight: "a weight of 0", noOffset: "no offset",
	noExposure: "no exposure", zeroExposure: "an exposure and a target of 0", missingInput: "a missing input",
	noKey + block.ClusterKey: "no cluster", noKey + block.GroupKey: "no group", noKey + block.TimeKey: "no time",
}

// skipCounts counts skipped rows by reason.
type skipCounts [len(skipReasons)]int

func (s *skipCounts) notes() []string {
	var notes []string
	for reason, rowCount := range s {
		if rowCount > 0 {
			notes = append(notes, fmt.Sprintf("left out %s with %s", num.FormatCount(rowCount, "row"), skipReasons[reason]))
		}
	}
	return notes
}

// sumOverRanks replaces each count by its sum over the ranks.
func sumOverRanks(comm *cluster.Communicator, counts []int) {
	if comm == nil {
		return
	}
	pointers := make([]*int, len(counts))
	for i := range counts {
		pointers[i] = &counts[i]
	}
	comm.SumCounts(pointers...)
}
