package terms

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/descent/descent/internal/advice"
	"github.com/descent/descent/internal/num"
	"github.com/descent/descent/internal/schema"
	"github.com/descent/descent/internal/syntax"
)

// basisParameters lists the parameters of each basis function, in R's order.
var basisParameters = map[string][]string{
	"poly": {"x", "degree", "raw"},
	"bs":   {"x", "df", "knots", "degree", "intercept", "boundary.knots"},
	"ns":   {"x", "df", "knots", "intercept", "boundary.knots"},
}

var factorFunctions = []string{"factor", "C", "as.factor", "relevel"}

func isCallOf(n *syntax.Node, names ...string) bool {
	return n.Kind == syntax.CallNode && slices.Contains(names, n.Text)
}

func isFactorCall(n *syntax.Node) bool { return isCallOf(n, factorFunctions...) }

// isTermFunction reports whether a function gives a term, as opposed to a number.
func isTermFunction(name string) bool {
	return basisParameters[name] != nil || name == "offset" || slices.Contains(factorFunctions, name)
}

func isFunction(name string) bool {
	return isTermFunction(name) || slices.Contains(schema.ListFunctions(), syntax.CanonicalFunction(name))
}

func isPi(name *syntax.Node) bool { return strings.EqualFold(name.Text, "pi") || name.Text == "π" }

// addVariable returns the index of the variable that a name or a call stands for.
func (p *parser) addVariable(n *syntax.Node) (index int, err error) {
	switch {
	case isFactorCall(n):
		return p.addFactor(n)
	case n.Kind == syntax.NameNode:
		position, err := p.findPredictor(n)
		if err != nil {
			return 0, err
		}
		index = p.addColumnVariable(position, p.table.Columns[position].Kind, n.Offset)
		p.variables[index].named = true
		return index, nil
	case n.Kind != syntax.CallNode:
		return 0, p.source.ErrorAt(n.Offset, "a term is a column or a function of columns; a column's name goes in `backquotes`")
	}
	words := strings.Fields(string(p.source[n.Offset:n.End]))
	v := &variable{Name: strings.Join(words, " "), Kind: schema.NumberVariable, offset: n.Offset, named: true}
	if basisParameters[n.Text] != nil {
		err = p.parseBasis(v, n)
	} else {
		v.Expr, err = p.buildExpr(n, p.addNumericInput)
	}
	return p.internVariable(strings.Join(words, ""), v), err
}

func (p *parser) internVariable(key string, v *variable) int {
	if _, found := p.variableByKey[key]; !found {
		p.variableByKey[key], p.variables = len(p.variables), append(p.variables, v)
	}
	return p.variableByKey[key]
}

// addColumnVariable returns the index of the variable that is a column, read as the given kind.
func (p *parser) addColumnVariable(position int, kind schema.Kind, offset int) int {
	v, input := &variable{Name: p.table.Columns[position].Name, offset: offset}, p.addInput(position, kind)
	switch kind {
	case schema.Number:
		v.Kind, v.Expr = schema.NumberVariable, &schema.Expr{Op: schema.OpInput, Input: input}
	case schema.Text:
		v.Kind, v.Input = schema.FactorVariable, input
	default:
		v.Kind, v.Input = schema.CalendarVariable, input
	}
	return p.internVariable(fmt.Sprint(input), v)
}

// findPredictor returns the position of a column on the right side.
func (p *parser) findPredictor(name *syntax.Node) (int, error) {
	position, err := p.table.Find(name.Text)
	if err != nil {
		return 0, p.source.ErrorAt(name.Offset, "%v", err)
	}
	return position, p.checkPredictor(name, position)
}

func (p *parser) checkPredictor(name *syntax.Node, position int) error {
	if position == p.Target {
		return p.source.ErrorAt(name.Offset, "%q is the column to predict, so it cannot be on the right side; if it is a parameter, give it a start with %v", name.Text, advice.Start)
	}
	return nil
}

// addNumericInput is the [columnBinder] of the right side.
func (p *parser) addNumericInput(name *syntax.Node, position int) (int, error) {
	kind := p.table.Columns[position].Kind
	if kind == schema.Clock {
		return 0, p.source.ErrorAt(name.Offset, "%q holds times of day, which can be a term but no argument of a function", name.Text)
	}
	if kind == schema.Text { // the reader then reports the first cell that is no number
		kind = schema.Number
	}
	return p.addInput(position, kind), p.checkPredictor(name, position)
}

// A columnBinder returns the input index of the column that a name refers to.
type columnBinder func(name *syntax.Node, position int) (int, error)

// buildExpr converts arithmetic. If bind is nil, it must be constant.
func (p *parser) buildExpr(n *syntax.Node, bind columnBinder) (*schema.Expr, error) {
	switch n.Kind {
	case syntax.NumberNode:
		return &schema.Expr{Op: schema.OpConst, Value: n.Value}, nil
	case syntax.NameNode:
		return p.buildName(n, bind)
	case syntax.StringNode:
		return nil, p.source.ErrorAt(n.Offset, "arithmetic takes numbers, not text; a text column is a term by itself, and a column's name goes in `backquotes`")
	case syntax.DotNode, syntax.KeywordNode:
		return nil, p.source.ErrorAt(n.Offset, "a number or a column is expected here")
	default:
	}
	op, err := p.findOperation(n)
	if err != nil {
		return nil, err
	}
	args := make([]*schema.Expr, len(n.Operands))
	for i, operand := range n.Operands {
		args[i], err = p.buildExpr(operand, bind)
		if err != nil {
			return nil, err
		}
	}
	expr := args[0]
	if schema.Arity(op) == 1 {
		expr = &schema.Expr{Op: op, Args: args}
	}
	for _, arg := range args[1:] {
		expr = &schema.Expr{Op: op, Args: []*schema.Expr{expr, arg}}
	}
	return expr, p.checkDepth(n, expr)
}

func (p *parser) checkDepth(n *syntax.Node, expr *schema.Expr) error {
	if expr.Depth() > schema.MaxDepth {
		return p.source.ErrorAt(n.Offset, "the operations of a term may nest at most %d deep", schema.MaxDepth)
	}
	return nil
}

func (p *parser) buildName(n *syntax.Node, bind columnBinder) (*schema.Expr, error) {
	position, err := p.table.Find(n.Text)
	switch {
	case isPi(n) && (err != nil || bind == nil || p.table.Columns[position].Name != n.Text):
		return &schema.Expr{Op: schema.OpConst, Value: math.Pi}, nil //nolint:nilerr // pi need not be a column
	case bind == nil:
		return nil, p.source.ErrorAt(n.Offset, "a number is expected here")
	case err != nil:
		return nil, p.source.ErrorAt(n.Offset, "%v", err)
	}
	input, err := bind(n, position)
	return &schema.Expr{Op: schema.OpInput, Input: input}, err
}

// findOperation returns the operation of an operator or a call, or "" for the identity.
func (p *parser) findOperation(n *syntax.Node) (op string, err error) {
	op, count := syntax.CanonicalFunction(n.Text), len(n.Operands)
	switch {
	case n.Kind == syntax.UnaryNode && op == "-":
		return "neg", nil
	case n.Kind == syntax.UnaryNode || n.Text == "I" && count == 1:
		return "", nil
	case op == "pow":
		op = "^"
	}
	isVariadic := op == "min" || op == "max" || op == "hypot"
	switch arity := schema.Arity(op); {
	case arity == count || isVariadic && count > arity:
		return op, nil
	case arity > 0 || n.Text == "I":
		return "", p.source.ErrorAt(n.Offset, "%s takes %s, not %d", n.Text, num.FormatCount(max(arity, 1), "argument"), count)
	case n.Kind == syntax.BinaryNode || isTermFunction(n.Text):
		return "", p.source.ErrorAt(n.Offset, "%s makes terms, so it cannot be part of arithmetic or of the left side", n.Text)
	case n.Text == "cbind":
		return "", p.source.ErrorAt(n.Offset, "for successes out of trials, write successes/trials on the left side, and set %v and %v", advice.Loss.To("binomial"), advice.Weights.To("trials"))
	}
	return "", p.source.ErrorAt(n.Offset, "unknown function %q; choose from I, poly, bs, ns, factor, C, offset, %s", n.Text, strings.Join(schema.ListFunctions(), ", "))
}

// addFactor reads factor(g), with a reference level as in factor(g, ref='a'), relevel(factor(g), 'a') or C(g, Treatment('a')).
func (p *parser) addFactor(call *syntax.Node) (int, error) {
	arguments, err := p.bindArguments(call, "x", "ref")
	if err != nil {
		return 0, err
	}
	var index int
	switch column := arguments["x"]; {
	case isFactorCall(column):
		index, err = p.addFactor(column)
	case column.Kind != syntax.NameNode:
		err = p.source.ErrorAt(column.Offset, "%s takes the name of a column", call.Text)
	default:
		var position int
		position, err = p.findPredictor(column)
		index = p.addColumnVariable(position, schema.Text, call.Offset)
		p.variables[index].named = true
	}
	if err != nil || arguments["ref"] == nil {
		return index, err
	}
	return index, p.setReference(p.variables[index], arguments["ref"])
}

func (p *parser) setReference(v *variable, level *syntax.Node) error {
	if isCallOf(level, "Treatment") {
		arguments, err := p.bindArguments(level, "ref")
		if err != nil {
			return err
		}
		level = arguments["ref"]
	}
	reference := *level
	if level.Kind != syntax.StringNode && level.Kind != syntax.NameNode {
		value, err := p.evaluateConstant(level)
		if err != nil {
			return p.source.ErrorAt(level.Offset, "a reference level is expected here, as in C(%s, ref='level'); only treatment contrasts are available", v.Name)
		}
		reference.Text = schema.NumberLabel(value)
	}
	if v.reference != nil && v.reference.Text != reference.Text {
		return p.source.ErrorAt(level.Offset, "%q already has the reference level %q", v.Name, v.reference.Text)
	}
	v.reference = &reference
	return nil
}

var keywordAliases = map[string]string{"reference": "ref", "base": "ref", "include_intercept": "intercept"}

// bindArguments matches the arguments of a call to its parameters, of which the first is required.
func (p *parser) bindArguments(call *syntax.Node, parameters ...string) (map[string]*syntax.Node, error) {
	arguments := map[string]*syntax.Node{}
	for i, argument := range call.Operands {
		name, value := parameters[min(i, len(parameters)-1)], argument
		if argument.Kind == syntax.KeywordNode {
			name, value = strings.ToLower(argument.Text), argument.Operands[0]
			name = cmp.Or(keywordAliases[name], name)
		}
		if !slices.Contains(parameters, name) || arguments[name] != nil {
			return nil, p.source.ErrorAt(argument.Offset, "%s takes each of these arguments at most once: %s", call.Text, strings.Join(parameters, ", "))
		}
		arguments[name] = value
	}
	if arguments[parameters[0]] == nil {
		return nil, p.source.ErrorAt(call.Offset, "%s lacks its first argument", call.Text)
	}
	return arguments, nil
}

func (p *parser) evaluateConstant(n *syntax.Node) (float64, error) {
	expr, err := p.buildExpr(n, nil)
	if err != nil {
		return 0, err
	}
	value := expr.Compile("", nil).Evaluate(nil)
	if !num.Finite(value) {
		return 0, p.source.ErrorAt(n.Offset, "this is %v, and must be a finite number", value)
	}
	return value, nil
}

// An argumentReader converts the optional arguments of a call, and keeps the first error.
type argumentReader struct {
	*parser
	arguments map[string]*syntax.Node
	err       error
}

func (r *argumentReader) failf(name, format string, args ...any) {
	if r.err == nil {
		r.err = r.source.ErrorAt(r.arguments[name].Offset, format, args...)
	}
}

// readNumbers returns a number or a list of them, sorted.
func (r *argumentReader) readNumbers(name string) (values []float64) {
	nodes := []*syntax.Node{r.arguments[name]}
	if nodes[0] == nil {
		return nil
	}
	if isCallOf(nodes[0], "c") {
		nodes = nodes[0].Operands
	}
	for _, n := range nodes {
		value, err := r.evaluateConstant(n)
		values, r.err = append(values, value), cmp.Or(r.err, err)
	}
	slices.Sort(values)
	return values
}

func (r *argumentReader) readInteger(name string, fallback, low, high int) int {
	values := r.readNumbers(name)
	if values == nil {
		return fallback
	}
	if v := values[0]; len(values) > 1 || v != math.Trunc(v) || v < float64(low) || v > float64(high) {
		r.failf(name, "%s must be a whole number from %d to %d", name, low, high)
		return fallback
	}
	return int(values[0])
}

func (r *argumentReader) readBoolean(name string) bool {
	n := r.arguments[name]
	if n == nil {
		return false
	}
	text := strings.ToLower(n.Text)
	if !slices.Contains([]string{"true", "t", "false", "f"}, text) {
		r.failf(name, "%s must be TRUE or FALSE", name)
	}
	return strings.HasPrefix(text, "t")
}

func (p *parser) parseBasis(v *variable, call *syntax.Node) error {
	const cubic = 3
	arguments, err := p.bindArguments(call, basisParameters[call.Text]...)
	if err != nil {
		return err
	}
	r := &argumentReader{parser: p, arguments: arguments}
	v.Kind, v.Basis = schema.BasisVariable, &schema.Basis{Kind: schema.BasisKind(call.Text)}
	v.Expr, r.err = p.buildExpr(arguments["x"], p.addNumericInput)
	if v.Basis.Kind == schema.Polynomial {
		v.Basis.Degree = r.readInteger("degree", 1, 1, schema.MaxDegree)
		if r.readBoolean("raw") {
			v.Basis.Kind = schema.RawPolynomial
		}
		return r.err
	}
	v.Basis.Degree = r.readInteger("degree", cubic, 1, schema.MaxDegree)
	minWidth := v.Basis.Degree // without interior knots
	if v.Basis.Kind == schema.NaturalSpline {
		minWidth = 1
	}
	v.interior, v.boundaryKnots = r.readNumbers("knots"), r.readNumbers("boundary.knots")
	width := r.readInteger("df", minWidth+len(v.interior), minWidth, schema.MaxBasisWidth)
	switch {
	case r.readBoolean("intercept"):
		r.failf("intercept", "a spline has no intercept of its own; the model's serves")
	case v.boundaryKnots != nil && (len(v.boundaryKnots) != 2 || v.boundaryKnots[0] == v.boundaryKnots[1]):
		r.failf("boundary.knots", "Boundary.knots takes two different numbers, as in c(0, 100)")
	case v.interior == nil:
		v.quantileCount = width - minWidth
	case width != minWidth+len(v.interior):
		r.failf("df", "df is %d, and the knots make it %d; give only one of them", width, minWidth+len(v.interior))
	case width > schema.MaxBasisWidth:
		r.failf("knots", "the knots make df %d, and the limit is %d", width, schema.MaxBasisWidth)
	}
	return r.err
}
