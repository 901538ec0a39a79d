package schema

import (
	"slices"
	"sync"

	"github.com/descent/descent/internal/block"
	"github.com/descent/descent/internal/num"
)

// An Expander applies a design to rows of its source schema. Many goroutines may use one.
type Expander struct {
	variables  []compiledVariable
	terms      []compiledTerm
	offset     *Function // nil if there is none
	valueCount int       // of the numeric variables
	hasSparse  bool
	hasValues  bool
	rows       sync.Pool // of *Row
}

type compiledVariable struct {
	function *Function // nil unless it has an Expr
	pieces   Pieces    // nil unless it has a Basis
	// source is the index in a source row of its first dense feature or, for a factor, of its entry.
	source       int
	first, width int // its range in Row.values; empty for a factor
	firstFeature int32
	levelCount   int32
}

type compiledTerm struct {
	TermLayout
	references []int32 // for each factor, the level that has no features, or -1
	// A cell is found by its code in one of these. Each holds the cell's index plus 1.
	cellTable []int32
	cellMap   map[uint64]int32
}

// DenseStarts returns the index of each input's first dense feature in the source schema.
func (s *Schema) DenseStarts() []int {
	starts := make([]int, len(s.Inputs))
	for i := 1; i < len(starts); i++ {
		starts[i] = starts[i-1] + s.Inputs[i-1].DenseCount()
	}
	return starts
}

// NewExpander prepares a schema that has a design.
func NewExpander(s *Schema) *Expander {
	x := &Expander{hasValues: s.HasSparseValues()}
	starts, spans := s.DenseStarts(), s.Source().LevelSpans()
	for i := range s.Design.Variables {
		v := &s.Design.Variables[i]
		c := compiledVariable{first: x.valueCount, width: s.variableWidth(v)}
		switch v.Kind {
		case FactorVariable:
			c.source, c.width = slices.IndexFunc(spans, func(span LevelSpan) bool { return span.Input == v.Input }), 0
			c.firstFeature, c.levelCount = int32(spans[c.source].First), int32(len(s.Inputs[v.Input].Levels))
		case CalendarVariable:
			c.source = starts[v.Input]
		case IndicatorVariable:
			c.source = starts[v.Input] + s.Inputs[v.Input].DenseCount() - 1
		default:
			c.function = v.Expr.Compile(v.Name, starts)
		}
		if v.Basis != nil {
			c.pieces = v.Basis.Pieces()
		}
		x.variables, x.valueCount = append(x.variables, c), x.valueCount+c.width
	}
	for _, layout := range s.TermLayouts() {
		x.terms, x.hasSparse = append(x.terms, x.compileTerm(s, layout)), x.hasSparse || layout.Factors != nil
	}
	if s.Design.Offset != nil {
		x.offset = s.Design.Offset.Compile(OffsetName, starts)
	}
	x.rows.New = func() any { return x.NewRow(nil) }
	return x
}

func (x *Expander) compileTerm(s *Schema, layout TermLayout) compiledTerm {
	const maxTableSlotsPerCell = 16
	t := compiledTerm{TermLayout: layout}
	if t.Factors == nil {
		return t
	}
	for _, index := range t.Factors {
		reference := int32(s.Design.Variables[index].Reference)
		if slices.Contains(t.Full, index) {
			reference = -1
		}
		t.references = append(t.references, reference)
	}
	if count := s.CountLevelCombinations(t.Factors); count <= float64(maxTableSlotsPerCell*t.CellCount) {
		t.cellTable = make([]int32, int(count))
	} else {
		t.cellMap = make(map[uint64]int32, t.CellCount)
	}
	for cell := range t.CellCount {
		code := uint64(0)
		for i, index := range slices.Backward(t.Factors) {
			code = code*uint64(x.variables[index].levelCount) + uint64(t.Cells[cell*len(t.Factors)+i])
		}
		if t.cellTable != nil {
			t.cellTable[code] = int32(cell + 1)
		} else {
			t.cellMap[code] = int32(cell + 1)
		}
	}
	return t
}

// AppendCell appends the level of each of a term's factors in the cell with a code from [Row.CellCode].
func (x *Expander) AppendCell(cells []int32, term int, code uint64) []int32 {
	for _, index := range x.terms[term].Factors {
		levelCount := uint64(x.variables[index].levelCount)
		cells, code = append(cells, int32(code%levelCount)), code/levelCount
	}
	return cells
}

// Expand appends the rows of source to dst, with their targets, weights and keys, and with the
// design's offset added to theirs. It reports the first row that has no finite value, and appends all.
func (x *Expander) Expand(dst, source *block.Block[float64]) (err *DomainError) {
	row := x.rows.Get().(*Row)
	defer x.rows.Put(row)
	rowCount := dst.Rows
	dst.Append(&block.Block[float64]{Y: source.Y, Weights: source.Weights, Offsets: source.Offsets, Keys: source.Keys}, 0, source.Rows)
	dst.Rows = rowCount
	for r := range source.Rows {
		rowErr := row.appendTo(dst, source, r)
		if rowErr != nil && err == nil {
			err, rowErr.Row = rowErr, r
		}
	}
	return err
}

// A Row holds the values of a design's variables for one row. It serves one goroutine.
type Row struct {
	expander *Expander
	loaded   []int // the variables that Load evaluates
	values   []float64
	levels   []int32 // by variable
	products []float64
	source   block.Block[float64] // for [Encoder.Append]
}

// NewRow returns an empty row for the given terms, or for all if terms is nil.
func (x *Expander) NewRow(terms []int) *Row {
	var loaded []int
	for i, t := range x.terms {
		if terms == nil || slices.Contains(terms, i) {
			loaded = append(loaded, t.Variables...)
		}
	}
	slices.Sort(loaded)
	return &Row{expander: x, loaded: slices.Compact(loaded), values: make([]float64, x.valueCount), levels: make([]int32, len(x.variables))}
}

// Load evaluates the variables for row r of source.
func (row *Row) Load(source *block.Block[float64], r int) (err *DomainError) {
	dense := source.Row(r)
	for _, i := range row.loaded {
		v := &row.expander.variables[i]
		values := row.values[v.first:][:v.width]
		switch {
		case v.width == 0:
			row.levels[i] = source.Indices[int(source.RowStart[r])+v.source] - v.firstFeature
		case v.function == nil:
			copy(values, dense[v.source:])
		default:
			values[0] = v.function.Evaluate(dense)
			if v.pieces != nil {
				v.pieces.Evaluate(values, values[0])
			}
			if !num.Finite(values[v.width-1]) && err == nil {
				err = v.function.Explain(dense)
			}
		}
	}
	return err
}

// Products returns the products of a term's numeric variables. They are valid until the next call.
func (row *Row) Products(term int) []float64 {
	t := &row.expander.terms[term]
	if len(t.Numbers) == 1 {
		v := &row.expander.variables[t.Numbers[0]]
		return row.values[v.first:][:v.width]
	}
	row.products = block.Resize(row.products, t.ProductCount)
	products, count := row.products, 1
	products[0] = 1
	for _, index := range t.Numbers {
		v := &row.expander.variables[index]
		for j := v.width - 1; j >= 0; j-- { // descending, since j = 0 overwrites its operands
			for k, product := range products[:count] {
				products[j*count+k] = product * row.values[v.first+j]
			}
		}
		count *= v.width
	}
	return products
}

// unseenCode is the code of a cell with a level that training did not see.
const unseenCode = MaxLevelCombinations

// CellCode returns the mixed-radix number of the levels of a term's factors, of which
// the first varies fastest. It reports false if a reference level leaves the row without an entry.
func (row *Row) CellCode(term int) (code uint64, hasEntry bool) {
	t, isUnseen := &row.expander.terms[term], false
	for i := len(t.Factors) - 1; i >= 0; i-- {
		level, levelCount := row.levels[t.Factors[i]], row.expander.variables[t.Factors[i]].levelCount
		if level == t.references[i] {
			return 0, false
		}
		code, isUnseen = code*uint64(levelCount)+uint64(level), isUnseen || level == levelCount
	}
	if isUnseen {
		return unseenCode, true
	}
	return code, true
}

// findCell returns the index of the row's cell in a term, CellCount for the stand-in, or -1 if it has no entry.
func (row *Row) findCell(term int) int {
	t := &row.expander.terms[term]
	code, hasEntry := row.CellCode(term)
	cell := -1
	switch {
	case !hasEntry:
		return -1
	case code == unseenCode:
		return t.CellCount
	case t.cellTable != nil:
		cell += int(t.cellTable[code])
	default:
		cell += int(t.cellMap[code])
	}
	if cell < 0 && len(t.Full) == len(t.Factors) {
		return t.CellCount
	}
	return cell
}

// appendTo appends the features of row r of source. If dst has no offset for that row yet, it is 0.
func (row *Row) appendTo(dst, source *block.Block[float64], r int) *DomainError {
	x := row.expander
	err := row.Load(source, r)
	for i := range x.terms {
		t := &x.terms[i]
		if t.Factors == nil {
			dst.Dense = append(dst.Dense, row.Products(i)...)
			continue
		}
		cell := row.findCell(i)
		if cell < 0 {
			continue
		}
		for k := range t.ProductCount {
			dst.Indices = append(dst.Indices, int32(t.First+k*(t.CellCount+1)+cell))
		}
		if x.hasValues {
			dst.Values = append(dst.Values, row.Products(i)...)
		}
	}
	if x.hasSparse {
		dst.EndSparseRow()
	}
	if x.offset != nil {
		offset := x.offset.Evaluate(source.Row(r))
		if !num.Finite(offset) && err == nil {
			err = x.offset.Explain(source.Row(r))
		}
		if len(dst.Offsets) == dst.Rows {
			dst.Offsets = append(dst.Offsets, 0)
		}
		dst.Offsets[dst.Rows] += offset
	}
	dst.Rows++
	return err
}
