package explainer

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"strconv"

	"github.com/descent/descent/internal/block"
	"github.com/descent/descent/internal/schema"
)

// A featureSet is some features of a row.
type featureSet struct {
	dense                  []int
	firstSparse, endSparse int32
}

func (f *featureSet) hasSparse(index int32) bool {
	return index >= f.firstSparse && index < f.endSparse
}

// A column is a source column with its features. Each feature of indexed data is a column with no input.
type column struct {
	name  string
	input *schema.Input
	featureSet
}

// listColumns lists the source columns, or the indexed features that occur in rows.
func listColumns(s *schema.Schema, rows *block.Block[float64]) []column {
	if s.Indexed {
		return listSparseFeatures(rows, &featureSet{endSparse: math.MaxInt32}, func(feature int32) string { return strconv.Itoa(int(s.Indices[feature])) })
	}
	var columns []column
	isUsed := make([]bool, len(s.Inputs)) // an input that only an offset reads is no predictor
	for _, group := range s.FeatureGroups() {
		for _, input := range group.Inputs {
			isUsed[input] = true
		}
	}
	source, indexByName := s.Source(), map[string]int{}
	denseCount := source.DenseCount()
	for i, group := range source.FeatureGroups() {
		if !isUsed[i] {
			continue
		}
		index, found := indexByName[group.Name] // a formula may read one column both as a factor and as a number
		if !found {
			index, indexByName[group.Name] = len(columns), len(columns)
			columns = append(columns, column{name: group.Name})
		}
		columns[index].addInput(&s.Inputs[i], group, denseCount)
	}
	return columns
}

// listSparseFeatures returns a column for each sparse feature of a set that occurs in rows.
func listSparseFeatures(rows *block.Block[float64], features *featureSet, getName func(feature int32) string) (columns []column) {
	for _, feature := range slices.Compact(slices.Sorted(slices.Values(rows.Indices))) {
		if features.hasSparse(feature) {
			columns = append(columns, column{name: getName(feature), featureSet: featureSet{firstSparse: feature, endSparse: feature + 1}})
		}
	}
	return columns
}

func (c *column) addInput(in *schema.Input, group schema.FeatureGroup, denseCount int) {
	if c.input == nil || in.DenseCount() > 0 {
		c.input = in
	}
	if in.DenseCount() == 0 {
		c.firstSparse, c.endSparse = int32(group.First-denseCount), int32(group.End-denseCount)
	}
	for j := range in.DenseCount() {
		c.dense = append(c.dense, group.First+j)
	}
}

// replaceFeatures makes dst the given rows of src, each with a set of features from its donor, a row of donorRows. It sets no targets or weights.
func replaceFeatures(dst, src, donorRows *block.Block[float64], rows, donors []int, features *featureSet) {
	dst.Reset(src.Columns)
	dst.Rows = len(rows)
	for i, row := range rows {
		dst.Dense = append(dst.Dense, src.Row(row)...)
		for _, j := range features.dense {
			dst.Dense[i*src.Columns+j] = donorRows.Dense[donors[i]*src.Columns+j]
		}
		if len(src.Offsets) > 0 {
			dst.Offsets = append(dst.Offsets, src.Offsets[row])
		}
		if len(src.RowStart) > 0 { // in three ranges, so that sorted entries stay sorted
			appendEntries(dst, src, row, 0, features.firstSparse)
			appendEntries(dst, donorRows, donors[i], features.firstSparse, features.endSparse)
			appendEntries(dst, src, row, features.endSparse, math.MaxInt32)
			dst.EndSparseRow()
		}
	}
}

// appendEntries appends a row's sparse entries whose indices are in [from, to).
func appendEntries(dst, src *block.Block[float64], row int, from, to int32) {
	indices, values := src.SparseRow(row)
	for k, index := range indices {
		if index < from || index >= to {
			continue
		}
		dst.Indices = append(dst.Indices, index)
		if values != nil {
			dst.Values = append(dst.Values, values[k])
		}
	}
}

// screenColumns returns the count columns whose features have the largest sum of squared correlations with the outputs z.
func screenColumns(columns []column, count int, rows *block.Block[float64], z []float64) []column {
	const maxOutputs = 10
	dense, sparse := make([]float64, rows.Columns), map[int32]float64{}
	for output := range slices.Chunk(z[:min(len(z), maxOutputs*rows.Rows)], rows.Rows) {
		addSquaredCorrelations(dense, sparse, rows, output)
	}
	sparseFeatures := slices.Sorted(maps.Keys(sparse))
	scores, order := make([]float64, len(columns)), make([]int, len(columns))
	for i, c := range columns {
		order[i] = i
		for _, j := range c.dense {
			scores[i] += dense[j]
		}
		first, _ := slices.BinarySearch(sparseFeatures, c.firstSparse)
		end, _ := slices.BinarySearch(sparseFeatures, c.endSparse)
		for _, feature := range sparseFeatures[first:end] {
			scores[i] += sparse[feature]
		}
	}
	slices.SortStableFunc(order, func(a, b int) int { return cmp.Compare(scores[b], scores[a]) })
	selected := make([]column, min(count, len(columns)))
	for i := range selected {
		selected[i] = columns[order[i]]
	}
	return selected
}

// addSquaredCorrelations adds for each feature the variance of output that a line through it explains.
// It subtracts what an unrelated feature would get, which would otherwise favour columns of many levels.
func addSquaredCorrelations(dense []float64, sparse map[int32]float64, rows *block.Block[float64], output []float64) {
	n := float64(rows.Rows)
	var total moments
	for _, v := range output {
		total.add(v-output[0], 0)
	}
	mean, variance := output[0]+total.sum/n, total.centredSquares(n)/n
	denseMoments, sparseMoments := make([]moments, rows.Columns), map[int32]moments{}
	for r, v := range output {
		for j, x := range rows.Row(r) {
			denseMoments[j].add(x-rows.Dense[j], v-mean)
		}
		indices, values := rows.SparseRow(r)
		for k, index := range indices {
			m := sparseMoments[index]
			m.add(block.ValueAt(values, k), v-mean)
			sparseMoments[index] = m
		}
	}
	score := func(m moments) float64 {
		if squares := m.centredSquares(n); squares > 0 {
			return m.products*m.products/squares - variance
		}
		return -variance
	}
	for j, m := range denseMoments {
		dense[j] += score(m)
	}
	for index, m := range sparseMoments {
		sparse[index] += score(m)
	}
}

// moments are the sums of x, x² and x·y.
type moments struct{ sum, squares, products float64 }

func (m *moments) add(x, y float64) {
	m.sum, m.squares, m.products = m.sum+x, m.squares+x*x, m.products+x*y
}

func (m *moments) centredSquares(count float64) float64 { return m.squares - m.sum*m.sum/count }
