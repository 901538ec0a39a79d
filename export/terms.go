package export

import (
	"math"
	"slices"

	"github.com/descent/descent/internal/formula"
	"github.com/descent/descent/internal/schema"
)

// traceDesign is [schema.Expander]. Its argument has the features of each input.
func (p *pipeline) traceDesign(inputs []features) (*features, error) {
	s := p.description.Schema
	firstFeature := func(input int) value { return inputs[input].dense[0] }
	numbers := make([][]value, len(s.Design.Variables))
	for i, v := range s.Design.Variables {
		switch v.Kind {
		case schema.FactorVariable:
		case schema.NumberVariable:
			numbers[i] = []value{p.traceFinite(v.Expr, firstFeature)}
		case schema.BasisVariable:
			numbers[i] = p.traceBasis(v.Basis.Pieces(), p.traceFinite(v.Expr, firstFeature))
		case schema.CalendarVariable:
			numbers[i] = inputs[v.Input].dense[:len(s.Inputs[v.Input].Parts)]
		case schema.IndicatorVariable:
			numbers[i] = inputs[v.Input].dense[s.Inputs[v.Input].DenseCount()-1:]
		default:
			return nil, unsupportedf("the term %q, which is of the kind %s", v.Name, v.Kind)
		}
	}
	f := &features{offset: p.Const(0)}
	for _, t := range s.TermLayouts() {
		products := []value{p.Const(1)}
		for _, variable := range t.Numbers {
			products = multiplyAll(products, numbers[variable])
		}
		if t.Factors == nil {
			f.dense = append(f.dense, products...)
			continue
		}
		index, cells, err := p.traceCell(&t, inputs)
		if err != nil {
			return nil, err
		}
		for k, product := range products {
			f.sparse = append(f.sparse, entry{index, shiftFeatures(cells, t.First+k*(t.CellCount+1)), product})
		}
	}
	if s.Design.Offset != nil {
		f.offset = p.traceFinite(s.Design.Offset, func(input int) value {
			return p.apply(ifMissing, p.columns[input], p.Const(math.NaN()), firstFeature(input))
		})
	}
	return f, nil
}

// multiplyAll returns the product of each pair, with a varying fastest.
func multiplyAll(a, b []value) (products []value) {
	for _, y := range b {
		for _, x := range a {
			products = append(products, x.Mul(y))
		}
	}
	return products
}

// traceFinite returns e, or NaN where a prediction would fail because e is infinite.
func (p *pipeline) traceFinite(e *schema.Expr, input func(int) value) value {
	if e.Op == schema.OpInput {
		return input(e.Input)
	}
	return p.requireFinite(p.toRows(p.traceExpr(e, input)))
}

// comparisons has the result of each operator where its left side is less than, equal to and greater than its right side.
var comparisons = map[string][3]float64{"<": {1, 0, 0}, "<=": {1, 1, 0}, "==": {0, 1, 0}, ">": {0, 0, 1}, ">=": {0, 1, 1}, "!=": {1, 0, 1}}

func (p *pipeline) traceExpr(e *schema.Expr, input func(int) value) value {
	switch e.Op {
	case schema.OpConst:
		return p.Const(e.Value)
	case schema.OpInput:
		return input(e.Input)
	}
	var args []value
	for _, arg := range e.Args {
		args = append(args, p.traceExpr(arg, input))
	}
	if results, isComparison := comparisons[e.Op]; isComparison {
		notLess := p.Const(results[1])
		args[0] = p.toRows(args[0])
		if results[1] != results[2] {
			notLess = p.apply(ifLess, nil, args[1], args[0], p.Const(results[2]), notLess)
		}
		return p.apply(ifLess, nil, args[0], args[1], p.Const(results[0]), notLess)
	}
	if result, known := formula.BuildOperation(e.Op, args...); known {
		return result
	}
	return p.Fail("export", "the operation %q has no graph", e.Op)
}

// traceBasis is [schema.Pieces.Evaluate], as a linear map of the powers of x within each piece.
func (p *pipeline) traceBasis(pieces schema.Pieces, x value) []value {
	width := len(pieces[0].Coefficients)
	var powers []value
	var coefficients []float64
	for i, piece := range pieces {
		isInside := p.Const(1)
		if i > 0 {
			isInside = p.apply(ifLess, nil, x, p.Const(piece.Start), p.Const(0), isInside)
		}
		if i+1 < len(pieces) {
			isInside = p.apply(ifLess, nil, x, p.Const(pieces[i+1].Start), isInside, p.Const(0))
		}
		for k := range piece.Coefficients[0] {
			powers = append(powers, isInside.Mul(x.Shift(-piece.Origin).Power(float64(k))))
			for _, polynomial := range piece.Coefficients {
				coefficients = append(coefficients, polynomial[k])
			}
		}
	}
	basis := joinColumns(powers).Affine(p.Data(coefficients, len(powers), width), p.Data(make([]float64, width)))
	columns := make([]value, width)
	for j := range columns {
		columns[j] = basis.Column(j)
	}
	return columns
}

// traceCell follows the rules of [schema.Term]. It returns an index, and for each of its values
// the cell, CellCount for the stand-in, or noFeature.
func (p *pipeline) traceCell(t *schema.TermLayout, inputs []features) (index value, cells []int, err error) {
	const maxExactInteger = 1 << 53
	s, factorCount := p.description.Schema, len(t.Factors)
	// A code is the mixed-radix number of the levels. A reference level makes it negative, and an unseen one at least codeCount.
	codeCount := s.CountLevelCombinations(t.Factors)
	referenceCode := -codeCount * float64(factorCount+1)
	if -referenceCode*float64(factorCount) >= maxExactInteger {
		return index, nil, unsupportedf("the term %q, which has %.3g combinations of levels", t.Name, codeCount)
	}
	code, stride, cellCodes := p.Const(0), 1.0, make([]float64, t.CellCount)
	var digits []float64
	for i, variable := range t.Factors {
		v := &s.Design.Variables[variable]
		digits = nil
		for level := range s.Inputs[v.Input].Levels {
			digits = append(digits, float64(level)*stride)
		}
		for cell := range cellCodes {
			cellCodes[cell] += digits[t.Cells[cell*factorCount+i]]
		}
		if !slices.Contains(t.Full, variable) {
			digits[v.Reference] = referenceCode
		}
		stride, digits, index = stride*float64(len(digits)), append(digits, codeCount), inputs[v.Input].sparse[0].index
		code = code.Add(p.Data(digits).Lookup(index))
	}
	standIn, noEntry := t.CellCount, t.CellCount+1
	table := &codeTable{indices: map[int]int{-1: noEntry, int(codeCount): standIn}, fallback: noEntry}
	if len(t.Full) == factorCount {
		table.fallback = standIn
	}
	for cell, cellCode := range cellCodes {
		table.indices[int(cellCode)] = cell
	}
	cells = slices.Concat(listRange(0, t.CellCount+1), []int{noFeature})
	if factorCount > 1 {
		code = code.Max(p.Const(-1)).Min(p.Const(codeCount))
		return p.addPrimitive(p.Indices("", len(cells)), primitive{kind: findCode, codes: table}, code), cells, nil
	}
	cellsByLevel := make([]int, len(digits))
	for level, digit := range digits {
		cellsByLevel[level] = cells[table.find(max(-1, int(digit)))]
	}
	return index, cellsByLevel, nil
}

// A codeTable maps whole numbers to indices.
type codeTable struct {
	indices  map[int]int
	fallback int
}

func (t *codeTable) find(code int) int {
	if index, found := t.indices[code]; found {
		return index
	}
	return t.fallback
}
