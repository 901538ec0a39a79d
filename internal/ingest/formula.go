package ingest

import (
	"context"
	"math"
	"slices"

	"github.com/descent/descent/internal/advice"
	"github.com/descent/descent/internal/kernel"
	"github.com/descent/descent/internal/num"
	"github.com/descent/descent/internal/pool"
	"github.com/descent/descent/internal/schema"
	"github.com/descent/descent/internal/store"
	"github.com/descent/descent/internal/table"
	"github.com/descent/descent/internal/terms"
)

// readTerms stores the formula's inputs in float64, learns its knots and cells from them, and expands them.
func readTerms[T kernel.Float](ctx context.Context, source *table.Source, opts Options) (*store.Data[T], []string, error) {
	const sourceShare = 3 // the inputs take one part in this many of the budget
	storage := terms.Storage{Budget: opts.MemoryBudget - opts.MemoryBudget/sourceShare, KeepSource: opts.KeepSource}
	opts.MemoryBudget /= sourceShare
	inputs, err := readColumns[float64](ctx, source, &opts)
	if err != nil {
		return nil, nil, err
	}
	defer inputs.data.Close()
	workers := pool.New(opts.Threads)
	defer workers.Close()
	s, err := inputs.formula.Learn(ctx, workers, inputs.data)
	if err != nil {
		return nil, nil, err
	}
	storage.Transform, err = terms.ChooseTransform[T](inputs.data, s)
	if err != nil {
		return nil, nil, err
	}
	storage.Transform.Rounded = opts.CanRereadAsFloat64 && store.IsFloat32[T]()
	data, err := terms.Expand[T](ctx, workers, inputs.data, s, storage)
	return data, slices.Concat(inputs.notes, inputs.formula.Notes), err
}

// assignFormulaRoles sets the target and the inputs from a formula.
func (r *roles) assignFormulaRoles(resolver *columnResolver, named *namedColumns, opts *Options) (err error) {
	columns := make([]inputColumn, len(resolver.columns))
	t := terms.Table{Target: terms.NoColumn, Find: func(name string) (int, error) { return table.Find(resolver.columns, name) }}
	for i := range columns {
		columns[i] = named.describe(resolver, i, opts)
		t.Columns = append(t.Columns, terms.Column{Name: columns[i].Name, Kind: schemaKinds[columns[i].kind], InDot: r.isFeature(named, i, opts)})
	}
	if named.target != nil {
		t.Target = named.target.Position
	}
	r.formula, err = terms.Parse(opts.Formula, t)
	if err != nil {
		return err
	}
	if len(named.features) > 0 && !r.formula.HasDot {
		return advice.Invalid(advice.Features, "%v selects the columns of a formula's dot, and %v has none", advice.Features, advice.Formula)
	}
	r.target = columns[r.formula.Target]
	if r.formula.TargetIsFactor {
		r.target.forceKind(table.Text)
	} else if r.formula.Response != nil && r.target.kind == table.Text {
		r.target.forceKind(table.Number)
	}
	for _, input := range r.formula.Inputs {
		in := columns[input.Position]
		if named.ignored[in.Position] {
			return advice.Invalid(advice.Ignore, "%v and %v both name %q", advice.Ignore, advice.Formula, in.Name)
		}
		if input.Kind != schemaKinds[in.kind] {
			in.forceKind(tableKinds[input.Kind])
		}
		in.requested, in.inFormula = in.requested || input.Named, input.Named
		r.addFeature(in)
	}
	byPosition := func(a, b inputColumn) int { return a.Position - b.Position }
	slices.SortFunc(r.numbers, byPosition)
	slices.SortFunc(r.texts, byPosition)
	return nil
}

// findNumericFields returns the field of each of the formula's inputs, or noField for a factor.
func (r *roles) findNumericFields() []int {
	fields := make([]int, len(r.formula.Inputs))
	for i, input := range r.formula.Inputs {
		fields[i] = noField
		if input.Kind != schema.Text {
			fields[i], _ = slices.BinarySearchFunc(r.numbers, input.Position, func(in inputColumn, position int) int { return in.Position - position })
		}
	}
	return fields
}

// A domainChecker finds the cells at which a term has no finite value while their location is still known.
type domainChecker struct {
	functions []*schema.Function
	// For each of the formula's inputs, its field and its first candidate feature.
	fields, features []int
}

func newDomainChecker(r *roles, numeric *numericEncoder) (c domainChecker) {
	if r.formula == nil {
		return c
	}
	c.fields = r.findNumericFields()
	c.features = make([]int, len(c.fields))
	for i, field := range c.fields {
		if field != noField {
			c.features[i] = numeric.columns[field].firstFeature
		}
	}
	c.functions = r.formula.CompileExpressions(c.features)
	return c
}

// checkRows checks the rows that numeric has just encoded.
func (c *domainChecker) checkRows(numeric *numericEncoder, b *table.Block, kept []int) error {
	for i := 0; c.functions != nil && i < len(kept); i++ {
		row := numeric.getRawRow(b, kept, i)
		isMissing := func(input int) bool { return math.IsNaN(row[c.features[input]]) }
		for _, f := range c.functions {
			if !num.Finite(f.Evaluate(row)) && !slices.ContainsFunc(f.Inputs(), isMissing) {
				return c.locate(f.Explain(row), kept[i])
			}
		}
	}
	return nil
}

func (c *domainChecker) locate(err *schema.DomainError, row int) error {
	field := noField
	if err.Input != schema.NoInput {
		field = c.fields[err.Input]
	}
	return &table.CellError{Row: row, Field: field, Problem: err.Error()}
}

// A responseEvaluator computes the left side of a formula from a row's cells.
type responseEvaluator struct {
	function *schema.Function
	fields   []int // of its inputs
}

// newResponseEvaluator returns nil for a nil response. Its further columns are the fields from firstField on.
func newResponseEvaluator(response *schema.Response, targetField, firstField int) *responseEvaluator {
	if response == nil {
		return nil
	}
	fields := []int{targetField}
	for i := range response.Columns {
		fields = append(fields, firstField+i)
	}
	return &responseEvaluator{response.Expr.Compile(response.Text, fields), fields}
}

// evaluate returns NaN if a cell is missing. isUndefined reports that none is, and the value is not finite.
func (e *responseEvaluator) evaluate(cells []float64) (y float64, isUndefined bool) {
	if hasMissingCell(cells, e.fields) {
		return math.NaN(), false
	}
	y = e.function.Evaluate(cells)
	if !num.Finite(y) {
		return 0, true
	}
	return y, false
}

func (e *responseEvaluator) explain(cells []float64, row int) error {
	err := e.function.Explain(cells)
	return &table.CellError{Row: row, Field: e.fields[err.Input], Problem: err.Error()}
}
