package export

import (
	"encoding/csv"
	"errors"
	"math"
	"slices"
	"strings"

	"github.com/descent/descent/internal/ir"
	"github.com/descent/descent/internal/lower"
)

// SQLSignature starts every query that [WriteSQL] writes.
const SQLSignature = "SELECT /* descent */"

// maxSQLColumns is SQLite's limit on the columns of a table or a result.
const maxSQLColumns = 2000

func formatQuery(p *pipeline, opts SQLOptions) (string, error) {
	if opts.Table == "" {
		return "", errors.New("export: SQLOptions.Table is empty")
	}
	if err := checkSQLNames(p.columns, opts); err != nil {
		return "", err
	}
	// SQLite takes an unknown name in double quotes for a string, unless it is qualified.
	table, qualifier := quoteTable(opts.Table)
	t := &sqlTranslator{pipeline: p, values: map[*ir.Node][]*expression{}, cells: &sqlCellReader{
		qualifier: qualifier, missing: &p.missing, toUTC: p.description.Schema.Format1, missingTests: map[*column]*expression{},
	}}
	results, names := t.translateResults()
	if t.err != nil {
		return "", t.err
	}
	plan, texts := planQuery(results)
	if count := len(p.columns) + plan.nameCount + len(opts.Keep) + len(results); count > maxSQLColumns {
		return "", unsupportedf("a query of %d columns, since SQLite allows %d", count, maxSQLColumns)
	}
	from := "\nFROM " + table
	if p.description.OutputCount() > 1 {
		from = plan.formatFrom(from, " AS "+qualifier)
	} else { // repeating one output costs little, and leaves the table in the outer FROM clause
		for i := range results {
			texts[i] = formatScalarQuery(results[i])
		}
	}
	var list []string
	for _, name := range opts.Keep {
		list = append(list, qualifier+"."+quoteIdentifier(name))
	}
	for i, text := range texts {
		list = append(list, text+" AS "+names[i])
	}
	return SQLSignature + "\n  " + strings.Join(list, ",\n  ") + from + "\n", nil
}

// formatScalarQuery returns one result, as a correlated subquery if it has layers.
func formatScalarQuery(result *expression) string {
	plan, texts := planQuery([]*expression{result})
	if len(plan.layers) == 0 {
		return texts[0]
	}
	return "(SELECT " + texts[0] + plan.formatFrom("", "") + ")"
}

func checkSQLNames(columns []*column, opts SQLOptions) error {
	names, byKey := append([]string{opts.Table}, opts.Keep...), map[string]string{}
	for _, c := range columns {
		if other, found := byKey[lowerASCII(c.Name)]; found && other != c.Name {
			return unsupportedf("the columns %q and %q as SQL, whose names ignore case", other, c.Name)
		}
		names, byKey[lowerASCII(c.Name)] = append(names, c.Name), c.Name
	}
	if i := slices.IndexFunc(names, func(name string) bool { return strings.Contains(name, "\x00") }); i >= 0 {
		return unsupportedf("the name %q as SQL, since it holds a NUL", names[i])
	}
	return nil
}

// quoteTable returns the quoted form of [SQLOptions.Table], and that of its last part.
func quoteTable(name string) (table, lastPart string) {
	reader := csv.NewReader(strings.NewReader(name))
	reader.Comma = '.'
	parts := []string{name}
	if records, err := reader.ReadAll(); err == nil && len(records) == 1 {
		parts = records[0]
	}
	for i, part := range parts {
		parts[i] = quoteIdentifier(part)
	}
	return strings.Join(parts, "."), parts[len(parts)-1]
}

// An sqlTranslator gives each node of a pipeline as an expression for each of its columns.
type sqlTranslator struct {
	pipeline *pipeline
	cells    *sqlCellReader
	values   map[*ir.Node][]*expression
	err      error
}

func (t *sqlTranslator) translateResults() (results []*expression, names []string) {
	p, classes := t.pipeline, t.pipeline.description.Schema.Classes
	if len(classes) == 0 {
		return t.translate(ir.NodeOf(p.prediction)), []string{"prediction"}
	}
	scores, names := t.translate(ir.NodeOf(p.scores)), []string{"prediction"}
	branches := make([]*expression, len(classes))
	for i, class := range classes {
		branches[i] = newExpression("WHEN $ THEN $", scores[i], newText(class))
		names = append(names, quoteIdentifier("p_"+strings.ReplaceAll(class, "\x00", `\0`)))
	}
	label := newExpression("CASE $ $ END", newMaximum(scores), newList("", " ", "", branches))
	if p.description.OutputCount() == 1 {
		label = newExpression("CASE $ > 0 WHEN 1 THEN $ WHEN 0 THEN $ END", scores[1], newText(classes[1]), newText(classes[0]))
	}
	return append([]*expression{label}, t.translate(ir.NodeOf(p.probabilities))...), names
}

func (t *sqlTranslator) translate(n *ir.Node) []*expression {
	columns, found := t.values[n]
	if !found {
		columns = t.translateNode(n)
		t.values[n] = columns
	}
	return columns
}

func (t *sqlTranslator) translateNode(n *ir.Node) []*expression {
	var columns []*expression
	switch n.Op {
	case ir.Const:
		for _, v := range n.Data {
			columns = append(columns, newNumber(v))
		}
	case ir.Input:
		columns = append(columns, t.translatePrimitive(t.pipeline.primitives[n]))
	case ir.Indices:
		columns = append(columns, t.translateIndex(n, newInteger))
	case ir.View, ir.Broadcast: // elementwise ops repeat a single column
		columns = t.translate(n.In[0])
	case ir.Columns:
		columns = t.translate(n.In[0])[n.Attr.Offset:][:n.Shape.Cols()]
	case ir.Assemble:
		for _, part := range n.In {
			columns = append(columns, t.translate(part)...)
		}
	case ir.MatMul:
		columns = t.translateAffine(t.translate(n.In[0]), findConstant(n.In[1]), findConstant(n.In[2]))
	case ir.Lookup:
		columns = t.translateLookup(n)
	case ir.RowSums:
		columns = append(columns, newSum(t.translate(n.In[0])))
	case ir.Softmax:
		columns = translateSoftmax(t.translate(n.In[0]))
	default:
		for j := range n.Shape.Cols() {
			var operands []*expression
			for _, operand := range n.In {
				x := t.translate(operand)
				operands = append(operands, x[j%len(x)])
			}
			columns = append(columns, t.applyElementwise(n, operands))
		}
	}
	return columns
}

// findConstant returns the data of a constant, or of a view of all of one.
func findConstant(n *ir.Node) []float64 {
	if n.Op == ir.View {
		n = n.In[0]
	}
	return n.Data
}

func (t *sqlTranslator) translateAffine(x []*expression, weights, bias []float64) []*expression {
	columns := make([]*expression, len(bias))
	for output := range columns {
		terms := []*expression{newNumber(bias[output])}
		for i, feature := range x {
			if weight := weights[i*len(bias)+output]; weight != 0 {
				terms = append(terms, newOperation(newNumber(weight), "*", feature))
			}
		}
		columns[output] = newSum(terms)
	}
	return columns
}

func translateSoftmax(z []*expression) []*expression {
	highest, columns := newMaximum(z), make([]*expression, len(z))
	for i := range z {
		columns[i] = newExpression("exp($)", newOperation(z[i], "-", highest))
	}
	total := newSum(slices.Clone(columns))
	for i := range z {
		columns[i] = newOperation(columns[i], "/", total)
	}
	return columns
}

// translateLookup returns a CASE for each column of a table. Several columns share one search for the index.
func (t *sqlTranslator) translateLookup(n *ir.Node) []*expression {
	table, columns := findConstant(n.In[1]), make([]*expression, n.Shape.Cols())
	if len(columns) == 1 {
		return []*expression{t.translateIndex(n.In[0], func(row int) *expression { return newNumber(table[row]) })}
	}
	rows := map[int]int{}
	for row := range n.In[0].Attr.Count {
		rows[row] = row
	}
	for j := range columns {
		result := func(row int) *expression { return newNumber(table[row*len(columns)+j]) }
		columns[j] = newCase(t.translate(n.In[0])[0], rows, newInteger, result, newNumber(math.NaN()))
	}
	return columns
}

// translateIndex returns the result for the value of an ir.Indices node.
func (t *sqlTranslator) translateIndex(n *ir.Node, result func(index int) *expression) *expression {
	definition := t.pipeline.primitives[n]
	if definition.kind == readLevel {
		return t.cells.readLevel(definition.column, result)
	}
	return newCase(t.translate(definition.operands[0])[0], definition.codes.indices, newInteger, result, result(definition.codes.fallback))
}

func (t *sqlTranslator) translatePrimitive(definition *primitive) *expression {
	var x []*expression
	for _, operand := range definition.operands {
		x = append(x, t.translate(operand)...)
	}
	switch definition.kind {
	case readCell:
		return t.cells.readCell(definition.column)
	case ifMissing:
		return newExpression("CASE WHEN $ THEN $ ELSE $ END", t.cells.isMissing(definition.column), x[0], x[1])
	case ifLess:
		return newExpression("CASE $ < $ WHEN 1 THEN $ WHEN 0 THEN $ END", x...)
	case floor:
		return newExpression("floor($)", x...)
	default: // zeroColumn, since WriteSQL refuses a network
		return newNumber(0)
	}
}

var (
	sqlOperators = map[ir.Op]string{ir.Add: "+", ir.Sub: "-", ir.Mul: "*", ir.Div: "/"}
	sqlFunctions = map[ir.Op]string{
		ir.Pow: "pow($, $)", ir.Min: "min($, $)", ir.Max: "max($, $)", ir.Atan2: "atan2($, $)", ir.Neg: "(- ($))", ir.Square: "pow($, 2)",
		ir.Sqrt: "sqrt($)", ir.Exp: "exp($)", ir.Abs: "abs($)", ir.ReLU: "max($, 0.0)",
		ir.Sin: "sin($)", ir.Cos: "cos($)", ir.Tan: "tan($)", ir.Asin: "asin($)", ir.Acos: "acos($)", ir.Atan: "atan($)",
		ir.Sinh: "sinh($)", ir.Cosh: "cosh($)", ir.Tanh: "tanh($)", ir.Sigmoid: "(1.0 / (1.0 + exp(- ($))))",
	}
)

func (t *sqlTranslator) applyElementwise(n *ir.Node, x []*expression) *expression {
	// SQLite gives NULL for ln(0) and for a division by 0, where a formula may go on to a finite limit.
	switch {
	case n.Op == ir.Log:
		return newExpression("CASE $ WHEN 0 THEN -9e999 ELSE ln($) END", x[0], x[0])
	case n.Op == ir.Div && n.In[1].Op != ir.Const:
		return newOperation(x[0], "*", newExpression("pow($, -1)", x[1]))
	case sqlOperators[n.Op] != "":
		return newOperation(x[0], sqlOperators[n.Op], x[1])
	case sqlFunctions[n.Op] != "":
		return newExpression(sqlFunctions[n.Op], x...)
	}
	rewritten := lower.Elementwise(n.Op)
	if rewritten == nil {
		t.err = unsupportedf("the op %v as SQL", n.Op)
		return newNumber(0)
	}
	for i, input := range rewritten.Graph.Inputs {
		t.values[input] = x[i : i+1]
	}
	return t.translate(rewritten)[0]
}
