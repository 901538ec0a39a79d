package terms

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"math"
	"slices"

	"github.com/descent/descent/internal/advice"
	"github.com/descent/descent/internal/block"
	"github.com/descent/descent/internal/cluster"
	"github.com/descent/descent/internal/kernel"
	"github.com/descent/descent/internal/machine"
	"github.com/descent/descent/internal/pool"
	"github.com/descent/descent/internal/schema"
	"github.com/descent/descent/internal/store"
)

// bytesPerFeature is the least memory that a sparse feature takes in the schema, the solver and the results.
const bytesPerFeature = 256

// A learner derives a design from the rows of its inputs.
type learner struct {
	*Formula
	ctx     context.Context
	workers *pool.Pool
	rows    *store.Data[float64]
	schema  *schema.Schema
}

// Learn returns the schema of the formula's terms. The source holds the formula's inputs, without a transform, but for any
// of the dot that give no feature. Learn may be called only once.
func (f *Formula) Learn(ctx context.Context, workers *pool.Pool, source *store.Data[float64]) (*schema.Schema, error) {
	summary, err := source.Reader(workers).Summary()
	if err != nil {
		return nil, err
	}
	l := &learner{f, ctx, workers, source, source.SchemaWithMeanFill(summary)}
	l.schema.Design = &schema.Design{Formula: string(f.source), NoIntercept: f.noIntercept, Offset: f.Offset}
	if err := l.bindInputs(); err != nil {
		return nil, err
	}
	for _, v := range f.variables {
		if err := l.learnVariable(v); err != nil {
			return nil, err
		}
		l.schema.Design.Variables = append(l.schema.Design.Variables, v.Variable)
	}
	l.addTerms()
	if err := l.checkSize(); err != nil {
		return nil, err
	}
	if err := l.learnCells(); err != nil {
		return nil, err
	}
	return l.schema, l.schema.Check()
}

// errorAt reports what the rows show to be wrong with a part of the formula.
func (l *learner) errorAt(offset int, format string, args ...any) error {
	return advice.Invalid(advice.Formula, "%w", l.source.ErrorAt(offset, format, args...))
}

// bindInputs renumbers the inputs as the schema does, and removes the terms of those that it lacks.
func (l *learner) bindInputs() error {
	indexByKey := map[Input]int{}
	for i, in := range l.schema.Inputs {
		indexByKey[Input{Position: in.Position, Kind: in.Kind}] = i
	}
	findInput := func(input int) (int, bool) {
		index, found := indexByKey[Input{Position: l.Inputs[input].Position, Kind: l.Inputs[input].Kind}]
		return index, found
	}
	isAbsent := func(input int) bool {
		_, found := findInput(input)
		return !found
	}
	for i, in := range l.Inputs {
		if in.Named && isAbsent(i) {
			return fmt.Errorf("column %d, which the formula names, is empty or holds a single date or time; leave it out", in.Position+1)
		}
	}
	l.terms = slices.DeleteFunc(l.terms, func(t term) bool {
		return slices.ContainsFunc(t, func(index int) bool { return slices.ContainsFunc(l.variables[index].Inputs(), isAbsent) })
	})
	l.removeUnused()
	renumber := func(input *int) { *input, _ = findInput(*input) }
	for _, v := range l.variables {
		v.visitInputs(renumber)
	}
	l.Offset.VisitInputs(renumber)
	return nil
}

func (l *learner) learnVariable(v *variable) error {
	const maxListed = 12
	switch {
	case v.reference != nil:
		levels := l.schema.Inputs[v.Input].Levels
		v.Reference = l.schema.NewLevelIndex(levels).Find(v.reference.Text)
		if v.Reference == schema.Unseen {
			return l.errorAt(v.reference.Offset, "%q has no level %q; its levels include %q", v.Name, v.reference.Text, levels[:min(len(levels), maxListed)])
		}
	case v.Basis == nil || v.Basis.Kind == schema.RawPolynomial:
	case v.Basis.Kind == schema.Polynomial:
		return l.learnPolynomial(v)
	default:
		return l.learnKnots(v)
	}
	return nil
}

// addTerms adds the formula's terms, and one for each indicator of imputed values.
func (l *learner) addTerms() {
	d := l.schema.Design
	isFactor := func(index int) bool { return d.Variables[index].Kind == schema.FactorVariable }
	for i, full := range chooseCoding(l.terms, isFactor, l.noIntercept) {
		// A main effect keeps every level, as it does without a formula. An unpenalised fit pins the first.
		if t := l.terms[i]; len(t) == 1 && isFactor(t[0]) && l.variables[t[0]].reference == nil {
			full = t
		}
		d.Terms = append(d.Terms, schema.Term{Variables: l.terms[i], Full: full})
	}
	for i, in := range l.schema.Inputs {
		if in.Indicator {
			d.Terms = append(d.Terms, schema.Term{Variables: []int{len(d.Variables)}})
			d.Variables = append(d.Variables, schema.Variable{Name: in.IndicatorName(), Kind: schema.IndicatorVariable, Input: i})
		}
	}
}

// termError reports a term that is too large, at its last variable.
func (l *learner) termError(t *schema.TermLayout, format string, args ...any) error {
	offset := 0
	if index := slices.Max(t.Variables); index < len(l.variables) {
		offset = l.variables[index].offset
	}
	return l.errorAt(offset, "the term %s %s", t.Name, fmt.Sprintf(format, args...))
}

// checkSize refuses terms whose rows would be too wide, or exceed the memory by being far larger than their source.
func (l *learner) checkSize() error {
	const maxSpilledGrowth, valueBytes = 100, 8
	layouts := l.schema.TermLayouts()
	valueCount := 0
	for _, t := range layouts {
		valueCount += t.ProductCount
		switch bytes := int64(valueCount) * int64(l.rows.Rows()) * valueBytes; {
		case valueCount > schema.MaxRowValues:
			return l.termError(&t, "gives a row over %d values, which is the limit", schema.MaxRowValues)
		case l.schema.CountLevelCombinations(t.Factors) > schema.MaxLevelCombinations:
			return l.termError(&t, "has %.3g combinations of levels, and the limit is %.3g", l.schema.CountLevelCombinations(t.Factors), float64(schema.MaxLevelCombinations))
		case valueCount > maxSpilledGrowth*(len(l.schema.Inputs)+1) && bytes > machine.HeapLimit():
			return l.termError(&t, "expands the rows past the memory limit: %v", &machine.MemoryError{Required: bytes, Available: machine.HeapLimit()})
		}
	}
	return nil
}

// sweep visits this rank's rows. Groups run in parallel, and the tiles of each in order.
func (l *learner) sweep(groupCount int, visit store.Visitor[float64]) error {
	const tileRows = 512
	err := l.rows.LocalData().Reader(l.workers).Each(groupCount, tileRows, func(worker, group int, tile *block.Block[float64]) {
		if l.ctx.Err() == nil {
			visit(worker, group, tile)
		}
	})
	l.rows.Communicator().FailIfError(err)
	return cmp.Or(err, context.Cause(l.ctx))
}

// sumRows returns the sums that visit accumulates, over all ranks. They do not depend on the thread count.
func (l *learner) sumRows(size int, visit func(worker int, sums []float64, tile *block.Block[float64])) ([]float64, error) {
	groupCount := l.rows.LocalData().GroupCount(size)
	partial, total := make([][]float64, groupCount), make([]float64, size)
	for group := range partial {
		const cacheLineValues = 8
		partial[group] = make([]float64, size, size+cacheLineValues)
	}
	if err := l.sweep(groupCount, func(worker, group int, tile *block.Block[float64]) { visit(worker, partial[group], tile) }); err != nil {
		return nil, err
	}
	for _, sums := range partial {
		kernel.Add(total, total, sums)
	}
	l.rows.Communicator().Sum(total)
	return total, l.rows.Communicator().Err()
}

// A cellCollector finds, on one worker, the cells that occur in the terms with several factors.
type cellCollector struct {
	row          *schema.Row
	codes        []map[uint64]struct{} // by term
	featureCount int
}

// learnCells sets the cells of each term with factors, and the statistics of its products.
func (l *learner) learnCells() error {
	layouts, expander := l.schema.TermLayouts(), schema.NewExpander(l.schema)
	var crossed, valued []int // the terms with several factors, and with both factors and numbers
	sumCount := 1             // the weight, and then a sum and a sum of squares for each product
	for i, t := range layouts {
		if len(t.Factors) > 1 {
			crossed = append(crossed, i)
		}
		if t.Factors != nil && t.Numbers != nil {
			valued, sumCount = append(valued, i), sumCount+2*t.ProductCount
		}
	}
	maxFeatures, collectors := int(machine.HeapLimit()/bytesPerFeature), make([]cellCollector, l.workers.Size())
	for i := range collectors {
		collectors[i] = cellCollector{row: expander.NewRow(slices.Concat(crossed, valued)), codes: make([]map[uint64]struct{}, len(layouts))}
		for _, term := range crossed {
			collectors[i].codes[term] = map[uint64]struct{}{}
		}
	}
	sums, err := l.sumRows(sumCount, func(worker int, sums []float64, tile *block.Block[float64]) {
		c := &collectors[worker]
		for r := 0; r < tile.Rows && len(crossed)+len(valued) > 0 && c.featureCount <= maxFeatures; r++ {
			_ = c.row.Load(tile, r) // Expand reports a value that is not finite
			c.addCells(layouts, crossed)
			addProductMoments(sums, c.row, valued, tile.Weight(r))
		}
	})
	if err != nil {
		return err
	}
	setProductStatistics(layouts, valued, sums)
	featureCount := 0
	for i, t := range layouts {
		codes := l.listCodes(&t, collectors, i)
		featureCount += len(codes) * t.ProductCount
		if featureCount > maxFeatures {
			return l.termError(&t, "brings the model to over %d coefficients, which is past the memory limit of %d MiB", maxFeatures, machine.HeapLimit()>>20)
		}
		for _, code := range codes {
			t.Cells = expander.AppendCell(t.Cells, i, code)
		}
	}
	return l.rows.Communicator().Err()
}

func (c *cellCollector) addCells(layouts []schema.TermLayout, terms []int) {
	for _, term := range terms {
		code, hasEntry := c.row.CellCode(term)
		if _, found := c.codes[term][code]; hasEntry && !found {
			c.codes[term][code] = struct{}{}
			c.featureCount += layouts[term].ProductCount
		}
	}
}

// listCodes returns the ascending codes of a term's cells on all ranks.
func (l *learner) listCodes(t *schema.TermLayout, collectors []cellCollector, term int) (codes []uint64) {
	if len(t.Factors) == 1 {
		v := &l.schema.Design.Variables[t.Factors[0]]
		for level := range l.schema.Inputs[v.Input].Levels {
			if level != v.Reference || t.Full != nil {
				codes = append(codes, uint64(level))
			}
		}
	}
	if len(t.Factors) <= 1 {
		return codes
	}
	var local []uint64
	for _, c := range collectors {
		local = slices.AppendSeq(local, maps.Keys(c.codes[term]))
	}
	for _, other := range cluster.Gather(l.rows.Communicator(), local) {
		codes = append(codes, other...)
		slices.Sort(codes)
		codes = slices.Compact(codes)
	}
	return codes
}

func addProductMoments(sums []float64, row *schema.Row, terms []int, weight float64) {
	sums[0] += weight
	next := 1
	for _, term := range terms {
		for _, product := range row.Products(term) {
			sums[next] += weight * product
			sums[next+1] += weight * product * product
			next += 2
		}
	}
}

func setProductStatistics(layouts []schema.TermLayout, terms []int, sums []float64) {
	const relativeVarianceFloor = 1e-14 // a variance below it is rounding error
	weight, sums := sums[0], sums[1:]
	for _, term := range terms {
		t := layouts[term]
		for range t.ProductCount {
			mean, square := sums[0]/weight, sums[1]/weight
			variance := square - mean*mean
			if variance <= relativeVarianceFloor*square {
				variance = cmp.Or(square, 1)
			}
			t.Means, t.Deviations, sums = append(t.Means, mean), append(t.Deviations, math.Sqrt(variance)), sums[2:]
		}
	}
}
