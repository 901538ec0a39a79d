// Package schema describes how the columns of a file become a model's features. A
// model stores its schema, so prediction cannot differ from training.
package schema

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/descent/descent/internal/block"
)

// Kind is what an input column holds.
type Kind string

// The kinds of input.
const (
	Number Kind = "number"
	Text   Kind = "text"
	Time   Kind = "time"  // seconds since 1970 on the written local clock; UTC under Format1
	Clock  Kind = "clock" // seconds since midnight
	// Document is free text, which is read as words and bigrams.
	Document Kind = "document"
)

// Column identifies a column of the training file.
type Column struct {
	Name     string   `json:"name"`
	Position int      `json:"position"` // from 0; finds the column in a file without a header
	Notation Notation `json:"notation,omitzero"`
}

// Notation is the stored form of the reader's table.Notation, which documents the fields.
type Notation struct {
	Unit       string `json:"unit,omitempty"`
	Magnitudes bool   `json:"magnitudes,omitempty"`
	Decimal    string `json:"decimal,omitempty"`
	DateOrder  string `json:"date_order,omitempty"`
	FirstYear  int    `json:"first_year,omitempty"`
}

// IsDuration reports whether the column's numbers are durations in seconds.
func (n Notation) IsDuration() bool { return strings.HasPrefix(n.Unit, "h:mm") }

// A Range is a closed interval.
type Range struct {
	Min float64 `json:"min"`
	Max float64 `json:"max"`
}

// Excludes reports whether v is a number outside the range.
func (r Range) Excludes(v float64) bool { return v < r.Min || v > r.Max }

// Input is a column that a model reads. A Number gives one dense feature, a
// Time or Clock one for each of its parts, and Text one sparse feature for each
// level and a last one for levels that training never saw. A Document gives
// one sparse feature for each token of its vocabulary.
type Input struct {
	Column
	Kind  Kind   `json:"kind"`
	Parts []Part `json:"parts,omitempty"`
	// Indicator adds a last dense feature, which is 1 if the cell is missing and 0 otherwise.
	Indicator bool `json:"indicator,omitempty"`
	// Fill is the training mean of each dense feature. It replaces a missing cell.
	Fill []float64 `json:"fill,omitempty"`
	// Range is that of the first dense feature in training. It is nil if unknown, or if the feature is periodic.
	Range *Range `json:"range,omitempty"`
	// Levels are sorted, and "" stands for a missing cell. Those of a Document are its vocabulary.
	Levels []string  `json:"-"`
	IDF    []float32 `json:"-"` // the inverse document frequency of each token of a Document
}

// DenseCount is the number of dense features that the input gives.
func (in *Input) DenseCount() int { return len(in.Fill) }

func (in *Input) sparseCount() int {
	if in.Kind == Text {
		return len(in.Levels) + 1
	}
	return len(in.Levels)
}

// Schema lists a model's inputs and its target. Without a design, dense features come in
// the order of their inputs, and sparse ones in that of the Text and then the Document inputs.
type Schema struct {
	Inputs []Input `json:"inputs"`
	// Design, unless nil, replaces the features of the inputs by those of model terms.
	Design *Design `json:"design,omitempty"`
	// Response, unless nil, replaces the target by a function of it.
	Response *Response `json:"response,omitempty"`
	// Indexed data (LIBSVM or CSR) has no inputs: its sparse feature j is the one
	// that the data numbers Indices[j].
	Indexed bool    `json:"indexed,omitempty"`
	Indices []int32 `json:"-"`

	Target  Column   `json:"target"`
	Classes []string `json:"classes,omitempty"` // sorted; the target holds their numbers
	// ClassAliases maps the other spellings that training merged into a class to its index.
	ClassAliases map[string]int `json:"class_aliases,omitempty"`
	Offset       *Column        `json:"offset,omitempty"`
	// Exposure is a column whose logarithm is added to the offset.
	Exposure *Column `json:"exposure,omitempty"`
	Weights  *Column `json:"weights,omitempty"`
	// KeyNames holds the name of the column of each row key. Prediction does not read these columns.
	KeyNames [block.KeyCount]string `json:"-"`

	// RawInputs inputs are never filled in: a row that lacks one has no prediction.
	RawInputs bool `json:"verbatim,omitempty"`

	// Imputed is set if missing training cells were replaced by means, which invalidates standard errors.
	Imputed bool `json:"imputed,omitempty"`

	// LevelMatching applies to levels and to classes.
	LevelMatching LevelMatching `json:"level_matching,omitempty"`
	// Format1 selects the reading rules of format 1, which stored no Notation.
	Format1 bool `json:"format1_rules,omitempty"`

	// How the training file was laid out.
	Width      int      `json:"width,omitempty"`
	Headerless bool     `json:"headerless,omitempty"`
	NA         []string `json:"na,omitempty"` // extra tokens that mean missing
}

// OffsetColumns lists the offset and exposure columns that are present, in that order.
func (s *Schema) OffsetColumns() []*Column {
	return slices.DeleteFunc([]*Column{s.Offset, s.Exposure}, func(c *Column) bool { return c == nil })
}

// HasOffset reports whether a row's output includes an offset.
func (s *Schema) HasOffset() bool {
	return s.Offset != nil || s.Exposure != nil || s.Design != nil && s.Design.Offset != nil
}

// OffsetInputs lists the inputs of the design's offset, which are never filled in.
func (s *Schema) OffsetInputs() []int {
	if s.Design == nil {
		return nil
	}
	return s.Design.Offset.Inputs()
}

// HasDocuments reports whether any input is free text.
func (s *Schema) HasDocuments() bool {
	return slices.ContainsFunc(s.Inputs, func(in Input) bool { return in.Kind == Document })
}

// HasSparseValues reports whether the sparse entries of a table's rows may differ from 1.
func (s *Schema) HasSparseValues() bool {
	return s.HasDocuments() || s.Design != nil && slices.ContainsFunc(s.TermLayouts(), func(t TermLayout) bool { return t.Factors != nil && t.Numbers != nil })
}

// DenseCount counts the dense features.
func (s *Schema) DenseCount() int {
	if s.Design != nil {
		denseCount, _ := s.countTermFeatures()
		return denseCount
	}
	n := 0
	for i := range s.Inputs {
		n += s.Inputs[i].DenseCount()
	}
	return n
}

// SparseCount counts the sparse features.
func (s *Schema) SparseCount() int {
	if s.Design != nil {
		_, sparseCount := s.countTermFeatures()
		return sparseCount
	}
	n := len(s.Indices)
	for i := range s.Inputs {
		n += s.Inputs[i].sparseCount()
	}
	return n
}

// sparseStarts returns the index of the first sparse feature of each Text or Document input in the source schema.
func (s *Schema) sparseStarts() []int {
	starts, next := make([]int, len(s.Inputs)), 0
	for _, kind := range [...]Kind{Text, Document} {
		for i := range s.Inputs {
			if s.Inputs[i].Kind == kind {
				starts[i], next = next, next+s.Inputs[i].sparseCount()
			}
		}
	}
	return starts
}

// LevelSpan locates the levels of a text input among the sparse features: they
// run from First up to Unseen, which stands for any other level.
type LevelSpan struct{ Input, First, Unseen int }

// LevelSpans lists the Text inputs or, under a design, the terms that are a factor with a feature for each level.
// Every row has one entry of 1 in each.
func (s *Schema) LevelSpans() []LevelSpan {
	var spans []LevelSpan
	if s.Design != nil {
		for _, span := range s.CellSpans() {
			if span.isOneHot {
				spans = append(spans, span.LevelSpan)
			}
		}
		return spans
	}
	next := 0
	for i := range s.Inputs {
		if in := &s.Inputs[i]; in.Kind == Text {
			spans = append(spans, LevelSpan{i, next, next + len(in.Levels)})
			next += len(in.Levels) + 1
		}
	}
	return spans
}

const missingName = "(missing)"

// IndicatorName returns the name of the feature that marks the input's missing cells.
func (in *Input) IndicatorName() string { return in.Name + "=" + missingName }

// FeatureNames names the dense features and then the sparse ones. The stand-in
// for unseen levels has the empty name.
func (s *Schema) FeatureNames() []string {
	if s.Design != nil {
		return s.nameTermFeatures()
	}
	var dense, sparse, tokens []string
	for _, in := range s.Inputs {
		if in.Kind == Number {
			dense = append(dense, in.Name)
		}
		for _, part := range in.Parts {
			dense = append(dense, in.Name+":"+string(part))
		}
		if in.Indicator {
			dense = append(dense, in.IndicatorName())
		}
		for i := 0; in.Kind == Document && i < len(in.Levels); i++ {
			tokens = append(tokens, in.Name+"="+in.Levels[i])
		}
		if in.Kind != Text {
			continue
		}
		for level := range in.Levels {
			sparse = append(sparse, in.Name+"="+in.LevelName(level))
		}
		sparse = append(sparse, "")
	}
	for _, index := range s.Indices {
		sparse = append(sparse, strconv.Itoa(int(index)))
	}
	return slices.Concat(dense, sparse, tokens)
}

// Check reports whether a schema read from a file is consistent.
func (s *Schema) Check() error {
	if s.Indexed && len(s.Inputs) > 0 || !s.Indexed && len(s.Indices) > 0 {
		return errors.New("both named inputs and indexed features")
	}
	if slices.ContainsFunc(s.Indices, func(index int32) bool { return index < 0 }) {
		return errors.New("a negative feature index")
	}
	if !s.LevelMatching.Valid() {
		return fmt.Errorf("unknown level matching %q", s.LevelMatching)
	}
	for alias, class := range s.ClassAliases {
		if class < 0 || class >= len(s.Classes) {
			return fmt.Errorf("the alias %q has class index %d, and there are %d classes", alias, class, len(s.Classes))
		}
	}
	for _, in := range s.Inputs {
		if !in.isValid() {
			return fmt.Errorf("input %q is malformed", in.Name)
		}
	}
	if r := s.Response; r != nil && !r.Expr.isValid(func(input int) bool { return input >= 0 && input <= len(r.Columns) }) {
		return fmt.Errorf("the response %q is malformed", r.Text)
	}
	if s.Design != nil {
		return s.checkDesign()
	}
	return nil
}

func (in *Input) isValid() bool {
	if in.Position < 0 || slices.ContainsFunc(in.Parts, func(p Part) bool { return !slices.Contains(PartsOf(in.Kind), p) }) {
		return false
	}
	valueCount := len(in.Fill)
	if in.Indicator {
		valueCount--
	}
	switch in.Kind {
	case Text, Document:
		return len(in.Fill) == 0 && !in.Indicator && in.Range == nil
	case Number:
		return valueCount == 1 && in.Levels == nil
	case Time, Clock:
		return in.Levels == nil && valueCount == len(in.Parts) && valueCount > 0
	default:
		return false
	}
}
