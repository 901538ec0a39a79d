package schema

import (
	"math"
	"sync"

	"github.com/descent/descent/internal/block"
)

// An Encoder turns cells into the features of a schema. Many goroutines may use one.
type Encoder struct {
	schema       *Schema
	denseCount   int
	levels       []*LevelIndex // for each text input
	firstFeature []int         // for each Text or Document input, its first sparse feature
	vocabularies []*Vocabulary // for each Document input; nil if there is none
	tokenizers   sync.Pool
	source       *Encoder // of the schema without its design; nil if it has none
	expander     *Expander
	indices      IndexMap
}

// NewEncoder prepares a schema, which must not change afterwards.
func NewEncoder(s *Schema) *Encoder {
	if s.Design != nil {
		source := NewEncoder(s.Source())
		return &Encoder{schema: s, denseCount: s.DenseCount(), levels: source.levels, source: source, expander: NewExpander(s)}
	}
	e := &Encoder{
		schema: s, denseCount: s.DenseCount(), indices: newIndexMap(s.Indices),
		levels: make([]*LevelIndex, len(s.Inputs)), firstFeature: s.sparseStarts(),
	}
	for _, span := range s.LevelSpans() {
		e.levels[span.Input] = s.NewLevelIndex(s.Inputs[span.Input].Levels)
	}
	if s.HasDocuments() {
		e.vocabularies, e.tokenizers.New = make([]*Vocabulary, len(s.Inputs)), func() any { return new(Tokenizer) }
	}
	for i := range e.vocabularies {
		if s.Inputs[i].Kind == Document {
			e.vocabularies[i] = NewVocabulary(&s.Inputs[i])
		}
	}
	return e
}

// Source returns the encoder of [Schema.Source].
func (e *Encoder) Source() *Encoder {
	if e.source == nil {
		return e
	}
	return e.source
}

// Expand is [Expander.Expand]. The schema must have a design.
func (e *Encoder) Expand(dst, source *block.Block[float64]) *DomainError {
	return e.expander.Expand(dst, source)
}

// EncodeLevel returns the cell for text in a text input: the index of its level, or Unseen.
func (e *Encoder) EncodeLevel(input int, text string) float64 {
	return float64(e.levels[input].Find(text))
}

// Reset empties b for rows of this schema.
func (e *Encoder) Reset(b *block.Block[float64]) { b.Reset(e.denseCount) }

// Append adds a row from one cell for each input. NaN is a missing cell; a text
// cell is otherwise what EncodeLevel returns. A Document input has its text in documents, at the
// same index, unless that is nil. If a term has no finite value, Append adds the row and returns why.
func (e *Encoder) Append(b *block.Block[float64], cells []float64, documents ...string) *DomainError {
	if e.source == nil {
		e.appendInputs(b, cells, documents)
		return nil
	}
	row := e.expander.rows.Get().(*Row)
	defer e.expander.rows.Put(row)
	e.source.Reset(&row.source)
	e.source.appendInputs(&row.source, cells, nil)
	return row.appendTo(b, &row.source, 0)
}

func (e *Encoder) appendInputs(b *block.Block[float64], cells []float64, documents []string) {
	inputs := e.schema.Inputs
	entryCount := len(b.Indices)
	for i, cell := range cells[:len(inputs)] {
		in := &inputs[i]
		switch {
		case in.DenseCount() == 0:
			if in.Kind == Text {
				b.Indices = append(b.Indices, e.levelFeature(i, cell))
			}
			continue
		case math.IsNaN(cell) && (!e.schema.RawInputs || len(in.Parts) > 0):
			b.Dense = append(b.Dense, in.Fill...)
			if in.Indicator {
				b.Dense[len(b.Dense)-1] = 1
			}
			continue
		case len(in.Parts) == 0:
			b.Dense = append(b.Dense, cell)
		default:
			b.Dense = AppendParts(b.Dense, in.Parts, cell)
		}
		if in.Indicator {
			b.Dense = append(b.Dense, 0)
		}
	}
	if e.vocabularies != nil {
		e.appendDocuments(b, documents)
	}
	if len(b.Indices) > entryCount || e.vocabularies != nil {
		b.EndSparseRow()
	}
	b.Rows++
}

func (e *Encoder) appendDocuments(b *block.Block[float64], documents []string) {
	for len(b.Values) < len(b.Indices) { // of the levels
		b.Values = append(b.Values, 1)
	}
	tokenizer := e.tokenizers.Get().(*Tokenizer)
	defer e.tokenizers.Put(tokenizer)
	for i, document := range documents {
		if v := e.vocabularies[i]; v != nil {
			v.AppendEntries(b, tokenizer, document, int32(e.firstFeature[i]))
		}
	}
}

func (e *Encoder) levelFeature(input int, cell float64) int32 {
	if math.IsNaN(cell) {
		cell = e.EncodeLevel(input, "")
	}
	if cell == Unseen {
		cell = float64(len(e.schema.Inputs[input].Levels))
	}
	return int32(e.firstFeature[input]) + int32(cell)
}

// AppendIndexed adds a row of indexed data, and returns how many of its entries
// it left out because training never saw their index.
func (e *Encoder) AppendIndexed(b *block.Block[float64], indices []int32, values []float64) (unseenCount int) {
	for i, index := range indices {
		feature := e.indices.Find(index)
		if feature < 0 {
			unseenCount++
			continue
		}
		b.Indices = append(b.Indices, feature)
		b.Values = append(b.Values, values[i])
	}
	b.EndSparseRow()
	b.Rows++
	return unseenCount
}
