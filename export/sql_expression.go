package export

import (
	"cmp"
	"math"
	"strconv"
	"strings"
	"unicode"
)

// An expression is SQL text around operands: parts[0], operands[0], parts[1], and so on.
// Expressions share operands, so that a query can compute a long one once.
type expression struct {
	parts      []string
	operands   []*expression
	precedence precedence
	length     int // of the text, up to a little over maxRepeatedLength
}

// maxRepeatedLength is the length of the longest subexpression that a query repeats.
const maxRepeatedLength = 120

type precedence uint8

const (
	atomic precedence = iota // names, literals, calls and CASE
	multiplicative
	additive
)

func newLeaf(text string) *expression { return &expression{parts: []string{text}, length: len(text)} }

// newExpression puts an operand at each $ of a template, which is never user data.
func newExpression(template string, operands ...*expression) *expression {
	e := &expression{parts: strings.Split(template, "$"), operands: operands, length: len(template)}
	for _, operand := range operands {
		e.length = min(e.length+operand.length, maxRepeatedLength+1)
	}
	return e
}

// newList is opening, the items with a separator between them, and closing.
func newList(opening, separator, closing string, items []*expression) *expression {
	return newExpression(opening+"$"+strings.Repeat(separator+"$", len(items)-1)+closing, items...)
}

// newOperation applies a left-associative operator.
func newOperation(a *expression, operator string, b *expression) *expression {
	level := additive
	if operator == "*" || operator == "/" {
		level = multiplicative
	}
	left, right := "$", "$"
	if a.precedence > level {
		left = "($)"
	}
	if b.precedence >= level {
		right = "($)"
	}
	space := " "
	if level == additive && b.length > maxRepeatedLength {
		space = "\n    "
	}
	e := newExpression(left+space+operator+" "+right, a, b)
	e.precedence = level
	return e
}

// maxListLength keeps calls below SQLite's limit of 127 arguments, and sums far below its limit of 1,000 on depth.
const maxListLength = 100

// reduceInGroups combines any number of items by an associative function of at most maxListLength.
func reduceInGroups(items []*expression, combine func([]*expression) *expression) *expression {
	for len(items) > 1 {
		var groups []*expression
		for first := 0; first < len(items); first += maxListLength {
			group := items[first:min(first+maxListLength, len(items))]
			if len(group) > 1 {
				group = []*expression{combine(group)}
			}
			groups = append(groups, group...)
		}
		items = groups
	}
	return items[0]
}

func newSum(terms []*expression) *expression {
	return reduceInGroups(terms, func(group []*expression) *expression {
		sum := group[0]
		for _, term := range group[1:] {
			sum = newOperation(sum, "+", term)
		}
		return sum
	})
}

func newMaximum(items []*expression) *expression {
	return reduceInGroups(items, func(group []*expression) *expression { return newList("max(", ", ", ")", group) })
}

// newCase looks key up in a table of indices, and returns the result for its index, or else fallback.
func newCase[K cmp.Ordered](key *expression, table map[K]int, literal func(K) *expression, result func(index int) *expression, fallback *expression) *expression {
	if len(table) == 0 {
		return fallback
	}
	branches := []*expression{key}
	keys, indices := listEntries(table)
	for i := range keys {
		branches = append(branches, newExpression("WHEN $ THEN $", literal(keys[i]), result(indices[i])))
	}
	return newList("CASE ", "\n      ", " END", append(branches, newExpression("ELSE $", fallback)))
}

func newInteger(v int) *expression { return newLeaf(strconv.Itoa(v)) }

// newNumber returns a floating-point literal. SQLite has NULL for NaN, and reads an overflow as infinity.
func newNumber(v float64) *expression {
	text := strconv.FormatFloat(v, 'g', -1, 64)
	switch {
	case math.IsNaN(v):
		text = "NULL"
	case math.IsInf(v, 0):
		text = strings.TrimPrefix(text[:1], "+") + "9e999"
	case !strings.ContainsAny(text, ".e"):
		text += ".0"
	}
	return newLeaf(text)
}

// newText returns a string literal. Control characters become calls, since clients alter or stop at them.
func newText(text string) *expression {
	var literal strings.Builder
	for _, r := range text {
		switch {
		case r == '\'':
			literal.WriteString("''")
		case unicode.IsControl(r):
			literal.WriteString("' || char(" + strconv.Itoa(int(r)) + ") || '")
		default:
			literal.WriteRune(r)
		}
	}
	return newLeaf("'" + literal.String() + "'")
}

func quoteIdentifier(name string) string { return `"` + strings.ReplaceAll(name, `"`, `""`) + `"` }

// A queryPlan assigns the long, shared subexpressions of some results to subqueries.
// A subexpression is in the layer after the last one that it reads.
type queryPlan struct {
	useCounts map[*expression]int
	formatted map[*expression]formattedExpression
	layers    [][]string // of "TEXT AS NAME", innermost first
	nameCount int
}

type formattedExpression struct {
	text       string
	layerCount int // that it needs
}

// planQuery returns the plan of the results, and their text in terms of its layers.
func planQuery(results []*expression) (*queryPlan, []string) {
	q := &queryPlan{useCounts: map[*expression]int{}, formatted: map[*expression]formattedExpression{}}
	for _, result := range results {
		q.countUses(result)
	}
	texts := make([]string, len(results))
	for i, result := range results {
		var text strings.Builder
		q.writeExpression(&text, result)
		texts[i] = text.String()
	}
	return q, texts
}

func (q *queryPlan) countUses(e *expression) {
	q.useCounts[e]++
	if q.useCounts[e] == 1 {
		for _, operand := range e.operands {
			q.countUses(operand)
		}
	}
}

// writeExpression writes e or its name, and returns the number of layers that this needs.
func (q *queryPlan) writeExpression(w *strings.Builder, e *expression) int {
	if q.useCounts[e] == 1 || len(e.operands) == 0 {
		return q.writeParts(w, e)
	}
	f, found := q.formatted[e]
	if !found {
		var text strings.Builder
		f.layerCount = q.writeParts(&text, e)
		f.text = text.String()
		if len(f.text) > maxRepeatedLength {
			f = q.addToLayer(f)
		}
		q.formatted[e] = f
	}
	w.WriteString(f.text)
	return f.layerCount
}

func (q *queryPlan) writeParts(w *strings.Builder, e *expression) (layerCount int) {
	w.WriteString(e.parts[0])
	for i, operand := range e.operands {
		layerCount = max(layerCount, q.writeExpression(w, operand))
		w.WriteString(e.parts[i+1])
	}
	return layerCount
}

func (q *queryPlan) addToLayer(f formattedExpression) formattedExpression {
	q.nameCount++
	name := quoteIdentifier("descent/" + strconv.Itoa(q.nameCount))
	if f.layerCount == len(q.layers) {
		q.layers = append(q.layers, nil)
	}
	q.layers[f.layerCount] = append(q.layers[f.layerCount], f.text+" AS "+name)
	return formattedExpression{name, f.layerCount + 1}
}

// formatFrom returns the FROM clause of the layers, each under the given alias. The innermost has the clause from, which may be empty.
func (q *queryPlan) formatFrom(from, alias string) string {
	for _, layer := range q.layers {
		list := strings.Join(layer, ",\n  ")
		if from != "" {
			list = "*,\n  " + list
		}
		// An OFFSET stops SQLite from substituting the subquery's columns, which would undo the sharing.
		from = "\nFROM (SELECT " + list + from + " LIMIT -1 OFFSET 0)" + alias
	}
	return from
}
