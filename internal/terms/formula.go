// Package terms reads a formula of model terms, with R's meaning, and expands rows by it.
//
// [Parse] resolves the formula against a table's columns. The caller stores the columns that it
// needs, [Formula.Learn] derives a [schema.Design] from those rows, and [Expand] applies that.
package terms

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/descent/descent/internal/advice"
	"github.com/descent/descent/internal/schema"
	"github.com/descent/descent/internal/syntax"
)

// A Table describes the columns that a formula may name.
type Table struct {
	Columns []Column
	// Find returns the position of the column that a name refers to.
	Find func(name string) (int, error)
	// Target is the position of the column that the options name as the target, or NoColumn.
	Target int
}

// NoColumn is the position of an absent column.
const NoColumn = -1

// A Column is a column of a [Table].
type Column struct {
	Name  string
	Kind  schema.Kind
	InDot bool // the dot includes it, unless the response does
}

// An Input is a column, and the kind that the terms read it as.
type Input struct {
	Position int
	Kind     schema.Kind
	Named    bool // it does not come from the dot alone
}

// A Formula is a parsed formula. Its expressions refer to inputs by their index in Inputs.
type Formula struct {
	Target         int // a position
	TargetIsFactor bool
	Response       *schema.Response // nil if the left side is a column
	Inputs         []Input
	Offset         *schema.Expr
	HasDot         bool
	Notes          []string

	source      syntax.Source
	noIntercept bool
	variables   []*variable // in order of first appearance
	terms       []term      // in the model's order
}

// A variable is a [schema.Variable] before it has learned from the rows.
type variable struct {
	schema.Variable
	offset    int          // of its first appearance in the source
	named     bool         // it does not come from the dot alone
	reference *syntax.Node // of a factor, if the formula gives one
	// Of a spline: the number of interior knots to place at quantiles, and the knots that the formula gives.
	quantileCount           int
	interior, boundaryKnots []float64
}

var grammar = syntax.Grammar{Terms: true, IsFunction: isFunction}

// A parser holds the state of [Parse].
type parser struct {
	*Formula
	table           Table
	responseColumns []int          // positions; the target is first
	variableByKey   map[string]int // indices of variables
	inputByKey      map[Input]int  // indices of Inputs
}

// Parse reads a formula. Its error matches [advice.ErrOption], and holds a [*syntax.Error] if it has a position.
func Parse(text string, table Table) (*Formula, error) {
	relation, err := grammar.Parse(text)
	p := &parser{Formula: &Formula{source: relation.Source}, table: table, variableByKey: map[string]int{}, inputByKey: map[Input]int{}}
	if err == nil {
		err = p.parseRelation(relation)
	}
	if err != nil {
		return nil, advice.Invalid(advice.Formula, "%w", err)
	}
	return p.Formula, nil
}

func (p *parser) parseRelation(relation syntax.Relation) error {
	if err := p.parseResponse(relation.Left); err != nil {
		return err
	}
	if err := p.checkNames(relation.Right.Root); err != nil {
		return err
	}
	terms, err := p.evaluateTerms(relation.Right.Root, added)
	if err != nil {
		return err
	}
	p.terms = terms.list
	slices.SortStableFunc(p.terms, func(a, b term) int { return cmp.Compare(len(a), len(b)) })
	if len(p.terms) == 0 && p.noIntercept {
		return p.source.ErrorAt(relation.Right.Root.Offset, "the model has no terms and no intercept")
	}
	p.removeUnused()
	return nil
}

// ColumnNames lists the names that a formula uses for columns, or nil if it is malformed.
func ColumnNames(text string) (names []string) {
	relation, err := grammar.Parse(text)
	for _, side := range []*syntax.Side{relation.Left, relation.Right} {
		if err == nil && side != nil {
			visitColumnNames(side.Root, func(name *syntax.Node) { names = append(names, name.Text) })
		}
	}
	return names
}

// visitColumnNames visits the names that are no part of an option.
func visitColumnNames(n *syntax.Node, visit func(name *syntax.Node)) {
	operands := n.Operands
	switch {
	case n.Kind == syntax.NameNode:
		visit(n)
	case n.Kind == syntax.KeywordNode:
		return
	case isFactorCall(n):
		operands = operands[:1]
	}
	for _, operand := range operands {
		visitColumnNames(operand, visit)
	}
}

// checkNames reports unknown columns before any other error, since they are how a nonlinear formula without starts shows.
func (p *parser) checkNames(root *syntax.Node) error {
	const maxListed = 8
	var first *syntax.Node
	var firstErr error
	var starts []string
	visitColumnNames(root, func(name *syntax.Node) {
		_, err := p.table.Find(name.Text)
		if err == nil || isPi(name) || slices.Contains(starts, name.Text+"=1") || len(starts) == maxListed {
			return
		}
		first, firstErr, starts = cmp.Or(first, name), cmp.Or(firstErr, err), append(starts, name.Text+"=1")
	})
	if first == nil {
		return nil
	}
	separator := "."
	if strings.HasSuffix(firstErr.Error(), "?") {
		separator = ""
	}
	return p.source.ErrorAt(first.Offset, "%v%s A parameter of a nonlinear formula needs a start, as in %v", firstErr, separator, advice.Start.To(strings.Join(starts, ",")))
}

func (p *parser) parseResponse(left *syntax.Side) (err error) {
	p.Target = p.table.Target
	if left == nil {
		p.responseColumns = []int{p.Target}
		if p.Target == NoColumn {
			return p.source.ErrorAt(0, "name the column to predict on the left of the formula, as in 'y ~ x + z'")
		}
		return nil
	}
	root := left.Root
	if isFactorCall(root) && len(root.Operands) == 1 && root.Operands[0].Kind == syntax.NameNode {
		root, p.TargetIsFactor = root.Operands[0], true
	}
	expr, err := p.buildExpr(root, p.addResponseColumn)
	switch {
	case err != nil:
		return err
	case len(p.responseColumns) == 0:
		return p.source.ErrorAt(0, "the left side must name the column to predict")
	case p.Target != NoColumn && p.Target != p.responseColumns[0]:
		return fmt.Errorf("the formula predicts %q and %v names %q; leave out %[2]v", p.table.Columns[p.responseColumns[0]].Name, advice.Target, p.table.Columns[p.Target].Name)
	}
	p.Target = p.responseColumns[0]
	if root.Kind != syntax.NameNode {
		p.Response = &schema.Response{Text: left.Text, Expr: expr}
		for _, position := range p.responseColumns[1:] {
			p.Response.Columns = append(p.Response.Columns, schema.Column{Name: p.table.Columns[position].Name, Position: position})
		}
	}
	return nil
}

func (p *parser) addResponseColumn(_ *syntax.Node, position int) (int, error) {
	if !slices.Contains(p.responseColumns, position) {
		p.responseColumns = append(p.responseColumns, position)
	}
	return slices.Index(p.responseColumns, position), nil
}

// addInput returns the index of the input that reads a column as the given kind.
func (p *parser) addInput(position int, kind schema.Kind) int {
	key := Input{Position: position, Kind: kind}
	if _, found := p.inputByKey[key]; !found {
		p.inputByKey[key], p.Inputs = len(p.Inputs), append(p.Inputs, key)
	}
	return p.inputByKey[key]
}

// visitInputs calls visit with the address of each input index of the variable.
func (v *variable) visitInputs(visit func(input *int)) {
	if v.Expr == nil {
		visit(&v.Input)
	}
	v.Expr.VisitInputs(visit)
}

// removeUnused removes the variables and inputs that only subtracted terms have.
func (f *Formula) removeUnused() {
	isUsed := make([]bool, len(f.variables))
	for _, index := range slices.Concat(f.terms...) {
		isUsed[index] = true
	}
	var variables []*variable
	var inputs []Input
	variableIndices, inputIndices := make([]int, len(f.variables)), map[int]int{}
	keepInput := func(input *int, named bool) {
		if _, found := inputIndices[*input]; !found {
			inputIndices[*input], inputs = len(inputs), append(inputs, f.Inputs[*input])
		}
		*input = inputIndices[*input]
		inputs[*input].Named = inputs[*input].Named || named
	}
	for i, v := range f.variables {
		if isUsed[i] {
			variableIndices[i], variables = len(variables), append(variables, v)
			v.visitInputs(func(input *int) { keepInput(input, v.named) })
		}
	}
	f.Offset.VisitInputs(func(input *int) { keepInput(input, true) })
	for i, t := range f.terms {
		f.terms[i] = slices.Clone(t)
		for j, index := range t {
			f.terms[i][j] = variableIndices[index]
		}
	}
	f.variables, f.Inputs = variables, inputs
}

// CompileExpressions returns the formula's functions of numbers, for rows that hold input i at indices[i].
func (f *Formula) CompileExpressions(indices []int) (functions []*schema.Function) {
	for _, v := range f.variables {
		if v.Expr != nil && v.Expr.Op != schema.OpInput {
			functions = append(functions, v.Expr.Compile(v.Name, indices))
		}
	}
	if f.Offset != nil {
		functions = append(functions, f.Offset.Compile(schema.OffsetName, indices))
	}
	return functions
}
