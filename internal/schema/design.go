package schema

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// The limits of a design.
const (
	// MaxRowValues bounds the dense features and sparse entries of one row.
	MaxRowValues = 10_000
	// MaxLevelCombinations bounds the product of the level counts of a term's factors.
	MaxLevelCombinations = 1 << 62
)

// A Design maps the features of [Schema.Source] to those of model terms.
// Dense features come in the order of their terms, and so do sparse ones.
type Design struct {
	Formula     string     `json:"formula"`
	NoIntercept bool       `json:"no_intercept,omitempty"`
	Variables   []Variable `json:"variables"`
	Terms       []Term     `json:"terms"`
	Offset      *Expr      `json:"offset,omitempty"` // the sum of the offset terms
}

// A Response is the left side of a formula that is more than a column.
type Response struct {
	Text string `json:"text"`
	// Expr has the target as input 0, and then Columns.
	Expr    *Expr    `json:"expr"`
	Columns []Column `json:"columns,omitempty"`
}

// VariableKind is the kind of a [Variable].
type VariableKind string

// The kinds of variable.
const (
	NumberVariable    VariableKind = "number"    // Expr
	BasisVariable     VariableKind = "basis"     // the Basis of Expr
	FactorVariable    VariableKind = "factor"    // the level of Input
	CalendarVariable  VariableKind = "calendar"  // each part of Input
	IndicatorVariable VariableKind = "indicator" // whether Input is missing
)

// A Variable is an operand of a term: a factor, or one or more numbers.
type Variable struct {
	Name      string       `json:"name"`
	Kind      VariableKind `json:"kind"`
	Expr      *Expr        `json:"expr,omitempty"`
	Basis     *Basis       `json:"basis,omitempty"`
	Input     int          `json:"input,omitempty"`
	Reference int          `json:"reference,omitempty"` // a factor's level that contrasts leave out
}

// Inputs lists the inputs that the variable reads.
func (v *Variable) Inputs() []int {
	if v.Expr != nil {
		return v.Expr.Inputs()
	}
	return []int{v.Input}
}

// A Term is a product of variables. Its numeric variables give one product for each
// combination of their columns, of which the first varies fastest.
//
// Without factors, the products are dense features. With factors, each product has
// one sparse feature for each cell, and then a stand-in. A row has no entry if a factor
// that is not in Full is at its reference level. Otherwise it has its cell's feature, or the
// stand-in if a level is unseen. A combination that is no cell has the stand-in if
// all factors are in Full, and no entry otherwise.
type Term struct {
	Variables []int `json:"variables"`
	// Full lists the factors, among Variables, whose reference level has features too.
	Full []int `json:"full,omitempty"`
	// Cells holds the combinations of levels that have features: for each, the level of each factor.
	Cells []int32 `json:"-"`
	// Means and Deviations describe each product in training, if the term has both factors and numbers.
	Means      []float64 `json:"means,omitempty"`
	Deviations []float64 `json:"deviations,omitempty"`
}

// A TermLayout locates a term's features.
type TermLayout struct {
	*Term
	Name             string
	Factors, Numbers []int // its variables of either kind
	ProductCount     int
	CellCount        int
	First            int // its first dense feature or, if it has factors, its first sparse one
}

// FeatureCount counts the term's features, stand-ins included.
func (t *TermLayout) FeatureCount() int {
	if t.Factors == nil {
		return t.ProductCount
	}
	return t.ProductCount * (t.CellCount + 1)
}

// isOneHot reports whether every row has one entry of 1 in the term, as in a text input without a design.
func (t *TermLayout) isOneHot() bool { return len(t.Variables) == 1 && len(t.Full) == 1 }

// Source returns the schema without its design.
func (s *Schema) Source() *Schema {
	source := *s
	source.Design = nil
	return &source
}

// OmitsIntercept reports whether the formula has 0 + or - 1.
func (s *Schema) OmitsIntercept() bool { return s.Design != nil && s.Design.NoIntercept }

// variableWidth returns the number of columns of a numeric variable.
func (s *Schema) variableWidth(v *Variable) int {
	switch v.Kind {
	case BasisVariable:
		return v.Basis.Width()
	case CalendarVariable:
		return len(s.Inputs[v.Input].Parts)
	default:
		return 1
	}
}

// TermLayouts lists the design's terms. A ProductCount past MaxRowValues is not exact.
func (s *Schema) TermLayouts() []TermLayout {
	layouts, denseCount, sparseCount := make([]TermLayout, len(s.Design.Terms)), 0, 0
	for i := range layouts {
		t := TermLayout{Term: &s.Design.Terms[i], ProductCount: 1}
		var names []string
		for _, index := range t.Variables {
			v := &s.Design.Variables[index]
			names = append(names, v.Name)
			if v.Kind == FactorVariable {
				t.Factors = append(t.Factors, index)
			} else {
				t.Numbers, t.ProductCount = append(t.Numbers, index), min(t.ProductCount*s.variableWidth(v), MaxRowValues+1)
			}
		}
		next := &denseCount
		if t.Factors != nil {
			next, t.CellCount = &sparseCount, len(t.Cells)/len(t.Factors)
		}
		t.Name, t.First = strings.Join(names, ":"), *next
		*next += t.FeatureCount()
		layouts[i] = t
	}
	return layouts
}

func (s *Schema) countTermFeatures() (denseCount, sparseCount int) {
	for _, t := range s.TermLayouts() {
		if t.Factors == nil {
			denseCount += t.FeatureCount()
		} else {
			sparseCount += t.FeatureCount()
		}
	}
	return denseCount, sparseCount
}

// A CellSpan locates the cells of one product of a term among the sparse features. A row has at most one entry in it.
type CellSpan struct {
	LevelSpan
	// Mean and Deviation are those of the product. They are 0 and 1 if the entries are all 1.
	Mean, Deviation float64
	isOneHot        bool
}

// CellSpans lists every run of sparse features that ends in a stand-in for unseen levels. It includes [Schema.LevelSpans].
func (s *Schema) CellSpans() (spans []CellSpan) {
	if s.Design == nil {
		for _, span := range s.LevelSpans() {
			spans = append(spans, CellSpan{span, 0, 1, true})
		}
		return spans
	}
	for _, t := range s.TermLayouts() {
		for k := 0; t.Factors != nil && k < t.ProductCount; k++ {
			first := t.First + k*(t.CellCount+1)
			span := CellSpan{LevelSpan{s.Design.Variables[t.Factors[0]].Input, first, first + t.CellCount}, 0, 1, t.isOneHot()}
			if t.Numbers != nil {
				span.Mean, span.Deviation = t.Means[k], t.Deviations[k]
			}
			spans = append(spans, span)
		}
	}
	return spans
}

func (s *Schema) nameTermFeatures() []string {
	var dense, sparse []string
	for _, t := range s.TermLayouts() {
		for product := range t.ProductCount {
			if t.Factors == nil {
				dense = append(dense, s.nameFeature(t.Term, product, nil))
				continue
			}
			for levels := range slices.Chunk(t.Cells, len(t.Factors)) {
				sparse = append(sparse, s.nameFeature(t.Term, product, levels))
			}
			sparse = append(sparse, "")
		}
	}
	return append(dense, sparse...)
}

func (s *Schema) nameFeature(t *Term, product int, levels []int32) string {
	parts := make([]string, len(t.Variables))
	for i, index := range t.Variables {
		v := &s.Design.Variables[index]
		width := s.variableWidth(v)
		parts[i] = v.Name
		switch v.Kind {
		case FactorVariable:
			parts[i], levels = v.Name+"="+s.Inputs[v.Input].LevelName(int(levels[0])), levels[1:]
		case CalendarVariable:
			parts[i] += ":" + string(s.Inputs[v.Input].Parts[product%width])
		case BasisVariable:
			parts[i] += strconv.Itoa(product%width + 1)
		default:
		}
		product /= width
	}
	return strings.Join(parts, ":")
}

// LevelName returns a level as feature names show it.
func (in *Input) LevelName(level int) string { return cmp.Or(in.Levels[level], missingName) }

// CountLevelCombinations returns the product of the level counts of factors.
func (s *Schema) CountLevelCombinations(factors []int) float64 {
	count := 1.0
	for _, index := range factors {
		count *= float64(len(s.Inputs[s.Design.Variables[index].Input].Levels))
	}
	return count
}

func (s *Schema) checkDesign() error {
	d := s.Design
	if s.Indexed || s.RawInputs || s.HasDocuments() || d.Offset != nil && !d.Offset.isValid(s.isNumericInput) {
		return fmt.Errorf("the terms of %q do not suit its inputs", d.Formula)
	}
	for i := range d.Variables {
		if !s.isValidVariable(&d.Variables[i]) {
			return fmt.Errorf("the variable %q is malformed", d.Variables[i].Name)
		}
	}
	for i, t := range d.Terms {
		if len(t.Variables) == 0 || slices.Min(t.Variables) < 0 || slices.Max(t.Variables) >= len(d.Variables) {
			return fmt.Errorf("term %d has no valid variables", i)
		}
	}
	valueCount := 0
	for _, t := range s.TermLayouts() {
		valueCount += t.ProductCount
		if valueCount > MaxRowValues || !s.isValidTerm(&t) {
			return fmt.Errorf("the term %q is malformed", t.Name)
		}
	}
	return nil
}

func (s *Schema) isNumericInput(input int) bool {
	return input >= 0 && input < len(s.Inputs) && s.Inputs[input].DenseCount() > 0
}

func (s *Schema) isValidVariable(v *Variable) bool {
	if v.Kind == NumberVariable || v.Kind == BasisVariable {
		return v.Expr.isValid(s.isNumericInput) && (v.Kind == BasisVariable) == (v.Basis != nil) && (v.Basis == nil || v.Basis.isValid())
	}
	if v.Expr != nil || v.Basis != nil || v.Input < 0 || v.Input >= len(s.Inputs) {
		return false
	}
	in := &s.Inputs[v.Input]
	return v.Kind == FactorVariable && in.Kind == Text && v.Reference >= 0 && v.Reference < len(in.Levels) ||
		v.Kind == CalendarVariable && len(in.Parts) > 0 || v.Kind == IndicatorVariable && in.Indicator
}

func (s *Schema) isValidTerm(t *TermLayout) bool {
	if len(t.Cells) != t.CellCount*len(t.Factors) || s.CountLevelCombinations(t.Factors) > MaxLevelCombinations {
		return false
	}
	for i, level := range t.Cells {
		if v := &s.Design.Variables[t.Factors[i%len(t.Factors)]]; level < 0 || int(level) >= len(s.Inputs[v.Input].Levels) {
			return false
		}
	}
	hasStatistics := len(t.Means) == t.ProductCount && len(t.Deviations) == t.ProductCount
	return (t.Factors == nil || t.Numbers == nil || hasStatistics) && !slices.ContainsFunc(t.Full, func(v int) bool { return !slices.Contains(t.Factors, v) })
}
