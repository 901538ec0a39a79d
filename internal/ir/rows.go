package ir

import "cmp"

// A rowDependence says how a node depends on the rows of the batch.
type rowDependence struct {
	kind dependenceKind
	// divisor is BatchSize, or the Input whose sum divides the node, if either does.
	// For a weightTotal it is the node that is summed.
	divisor *Node
}

type dependenceKind uint8

const (
	nonSeparable dependenceKind = iota
	rowFree                     // independent of the batch
	rowWise                     // each row depends on the same row alone, or on its sequence
	rowSum                      // a sum over rows, which may include a rowFree term if it has a divisor
	weightTotal                 // proportional to the number of rows, or to the sum of an input
)

// IsRowSum reports whether n is the sum of its values on any partition of the
// batch's rows, given the size of the whole batch.
func (n *Node) IsRowSum() bool {
	kinds := map[*Node]dependenceKind{}
	for _, y := range n.Graph.Ancestors(n) {
		var count [weightTotal]int
		for _, x := range y.In {
			count[kinds[x]]++
		}
		switch op := y.Op; {
		case count[nonSeparable] > 0 || definitions[op].sequential:
		case count[rowSum] > 0:
			scaled := count[rowFree] == 1 && (op == Mul || op == Div && kinds[y.In[0]] == rowSum)
			if scaled || op == View || op == Neg || count[rowSum] == 2 && (op == Add || op == Sub) {
				kinds[y] = rowSum
			}
		case y.Shape.IsBatched():
			kinds[y] = rowWise
		case count[rowWise] == 0:
			kinds[y] = rowFree
		case op == Sum || op == Dot:
			kinds[y] = rowSum
		}
	}
	return kinds[n] == rowSum
}

// IsRowMean reports whether n is a mean over rows, plus terms that do not depend
// on the batch: only then do its values on parts of a batch average to its value
// on the whole. weights is the input that weights the rows, or nil.
func (n *Node) IsRowMean() (weights *Node, ok bool) {
	dependences := map[*Node]rowDependence{}
	for _, y := range n.Graph.Ancestors(n) {
		dependences[y] = classifyDependence(y, dependences)
	}
	d := dependences[n]
	if d.kind != rowSum || d.divisor == nil {
		return nil, d.kind == rowFree
	}
	if d.divisor.Op == BatchSize {
		return nil, true
	}
	return d.divisor, true
}

func classifyDependence(y *Node, known map[*Node]rowDependence) rowDependence {
	var varying []*Node
	undivided := true
	for _, x := range y.In {
		if d := known[x]; d.kind != rowFree {
			varying = append(varying, x)
			undivided = undivided && d == rowDependence{kind: rowWise}
		}
	}
	switch {
	case y.Op == BatchSize:
		return rowDependence{weightTotal, y}
	case y.Op == Sum && weightInputOf(y.In[0]) != nil:
		return rowDependence{weightTotal, weightInputOf(y.In[0])}
	case undivided && y.Shape.IsBatched():
		return rowDependence{kind: rowWise}
	case len(varying) == 0:
		return rowDependence{kind: rowFree}
	case len(varying) == 1:
		return classifyLinear(y, varying[0], known[varying[0]])
	case len(varying) == 2:
		return classifyPair(y, known[varying[0]], known[varying[1]])
	}
	return rowDependence{}
}

// weightInputOf returns the input of one number a row that n is, or nil.
func weightInputOf(n *Node) *Node {
	if n.Op == View {
		n = n.In[0]
	}
	if n.Op == Input && n.Shape.SameLayout(Vector(Batch)) {
		return n
	}
	return nil
}

// classifyLinear handles a node of which only the operand x depends on the batch.
func classifyLinear(y, x *Node, d rowDependence) rowDependence {
	if d.kind == weightTotal {
		if y.Op == Mul || y.Op == Neg || y.Op == View || y.Op == Max { // Max guards against dividing by zero
			return d
		}
		return rowDependence{}
	}
	linear := false
	switch y.Op {
	case View, Neg, Mul, Broadcast, Columns, Sum, Dot, RowSums, ColumnSums:
		linear = true
	case Div:
		linear = y.In[0] == x
	case Add, Sub:
		linear = d.kind == rowSum && d.divisor != nil
	}
	switch {
	case !linear, d.kind == rowSum && y.Shape.IsBatched():
		return rowDependence{}
	case d.kind == rowWise && !y.Shape.IsBatched():
		d.kind = rowSum
	}
	return d
}

// classifyPair handles a node with two operands that depend on the batch.
func classifyPair(y *Node, a, b rowDependence) rowDependence {
	bothRowWise := a.kind == rowWise && b.kind == rowWise
	switch {
	case y.Op == Div && b.kind == weightTotal && a.kind == weightTotal && b.divisor.Op == BatchSize:
		return rowDependence{rowSum, b.divisor} // the mean of an input
	case y.Op == Div && b.kind == weightTotal && a.divisor == nil:
		return rowDependence{a.kind, b.divisor}
	case (y.Op == Add || y.Op == Sub) && a == b && a.kind != weightTotal:
		return a
	case bothRowWise && a.divisor != nil && b.divisor != nil:
	case bothRowWise && y.Op == Mul:
		return rowDependence{rowWise, cmp.Or(a.divisor, b.divisor)}
	case bothRowWise && y.Op == Dot:
		return rowDependence{rowSum, cmp.Or(a.divisor, b.divisor)}
	}
	return rowDependence{}
}
