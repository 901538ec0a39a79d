package fitted

import (
	"errors"
	"fmt"

	"github.com/descent/descent/internal/schema"
	"github.com/descent/descent/internal/tensorfile"
)

// ErrOtherKind reports a valid file of another kind.
var ErrOtherKind = errors.New("not a model of a table")

// bodyLoaders has the loader of each kind of body.
var bodyLoaders = map[string]func(*tensorfile.File, *Description) (Body, error){
	kindLinear:  loadLinear,
	kindNetwork: loadNetwork,
	kindFormula: loadFormula,
}

// Levels and indices can number millions, so they are tensors rather than JSON.
const (
	tensorLevelText   = "schema.level_text"    // every level of every text input, joined
	tensorLevelSizes  = "schema.level_sizes"   // the bytes of each level
	tensorLevelCounts = "schema.level_counts"  // the levels of each input
	tensorIndices     = "schema.feature_index" // for indexed data
	tensorIDF         = "schema.idf"           // of every token of every Document input
	tensorCells       = "schema.cells"         // the cells of every term, joined
	tensorCellSizes   = "schema.cell_sizes"    // the length of each term's cells
)

// File encodes the model.
func (m *Model) File() (*tensorfile.File, error) {
	f, err := tensorfile.New(m.body.Kind(), m.description)
	if err != nil {
		return nil, err
	}
	storeSchema(f, m.description.Schema)
	m.body.Store(f)
	return f, nil
}

// Save writes the model, replacing path atomically.
func (m *Model) Save(path string) error {
	f, err := m.File()
	if err != nil {
		return err
	}
	return f.Save(path)
}

// Load reads a model.
func Load(path string) (*Model, error) { return tensorfile.LoadAs(path, loadModel) }

// Decode reads a model from the bytes of its file.
func Decode(data []byte) (*Model, error) {
	f, err := tensorfile.Decode(data)
	if err != nil {
		return nil, err
	}
	return loadModel(f)
}

// loadModel checks a file's contents and builds its model.
func loadModel(f *tensorfile.File) (*Model, error) {
	if f.Kind == tensorfile.LanguageModel {
		return nil, fmt.Errorf("a language model, %w; it is for descent lm generate", ErrOtherKind)
	}
	loadBody, known := bodyLoaders[f.Kind]
	if !known {
		return nil, fmt.Errorf("a %q file, %w", f.Kind, ErrOtherKind)
	}
	description, err := tensorfile.Description[Description](f)
	if err != nil {
		return nil, err
	}
	if description.Schema == nil || !description.Loss.Kind.Valid() {
		return nil, errors.New("its description lacks a schema or a known loss")
	}
	if err := description.Loss.Check(); err != nil {
		return nil, err
	}
	classCount := len(description.Schema.Classes)
	if classCount == 1 || description.Loss.Kind.Classifies() != (classCount > 0) || classCount > 2 && description.OutputCount() == 1 {
		return nil, fmt.Errorf("%d classes do not suit the %s loss", classCount, description.Loss.Kind)
	}
	if f.Version == 1 {
		description.Schema.Format1, description.Schema.LevelMatching = true, schema.MatchFold
	}
	if err := loadSchema(f, description.Schema); err != nil {
		return nil, fmt.Errorf("in its schema: %w", err)
	}
	body, err := loadBody(f, &description)
	if err != nil {
		return nil, err
	}
	return New(description, body), nil
}

func storeSchema(f *tensorfile.File, s *schema.Schema) {
	if s.Indexed {
		tensorfile.Put(f, tensorIndices, s.Indices)
		return
	}
	var text []byte
	var sizes, counts []int32
	var idf []float32
	for _, in := range s.Inputs {
		idf = append(idf, in.IDF...)
		counts = append(counts, int32(len(in.Levels)))
		for _, level := range in.Levels {
			text, sizes = append(text, level...), append(sizes, int32(len(level)))
		}
	}
	tensorfile.Put(f, tensorLevelText, text)
	tensorfile.Put(f, tensorLevelSizes, sizes)
	tensorfile.Put(f, tensorLevelCounts, counts)
	if s.HasDocuments() {
		tensorfile.Put(f, tensorIDF, idf)
	}
	if s.Design != nil {
		storeCells(f, s.Design.Terms)
	}
}

func storeCells(f *tensorfile.File, terms []schema.Term) {
	var cells, sizes []int32
	for _, t := range terms {
		cells, sizes = append(cells, t.Cells...), append(sizes, int32(len(t.Cells)))
	}
	tensorfile.Put(f, tensorCells, cells)
	tensorfile.Put(f, tensorCellSizes, sizes)
}

func loadCells(f *tensorfile.File, s *schema.Schema) error {
	if s.Design == nil {
		return nil
	}
	cells, cellsErr := tensorfile.Get[int32](f, tensorCells, -1)
	sizes, sizesErr := tensorfile.Get[int32](f, tensorCellSizes, len(s.Design.Terms))
	if err := errors.Join(cellsErr, sizesErr); err != nil {
		return err
	}
	for i, size := range sizes {
		if size < 0 || int(size) > len(cells) {
			return fmt.Errorf("the tensor %s is truncated", tensorCells)
		}
		s.Design.Terms[i].Cells, cells = cells[:size], cells[size:]
	}
	return nil
}

func loadIDF(f *tensorfile.File, s *schema.Schema) error {
	if !s.HasDocuments() {
		return nil
	}
	idf, err := tensorfile.Get[float32](f, tensorIDF, -1)
	if err != nil {
		return err
	}
	for i := range s.Inputs {
		in := &s.Inputs[i]
		if in.Kind != schema.Document {
			continue
		}
		if len(idf) < len(in.Levels) {
			return fmt.Errorf("the tensor %s is truncated", tensorIDF)
		}
		in.IDF, idf = idf[:len(in.Levels)], idf[len(in.Levels):]
	}
	return nil
}

func loadSchema(f *tensorfile.File, s *schema.Schema) error {
	if s.Indexed {
		var err error
		s.Indices, err = tensorfile.Get[int32](f, tensorIndices, -1)
		return errors.Join(err, s.Check())
	}
	joined, textErr := tensorfile.View[byte](f, tensorLevelText, -1)
	sizes, sizesErr := tensorfile.View[int32](f, tensorLevelSizes, -1)
	counts, countsErr := tensorfile.Get[int32](f, tensorLevelCounts, len(s.Inputs))
	if err := errors.Join(textErr, sizesErr, countsErr); err != nil {
		return err
	}
	text := string(joined)
	for i, count := range counts {
		for range count {
			if len(sizes) == 0 || sizes[0] < 0 || int(sizes[0]) > len(text) {
				return errors.New("the level tensors are truncated")
			}
			s.Inputs[i].Levels = append(s.Inputs[i].Levels, text[:sizes[0]])
			text, sizes = text[sizes[0]:], sizes[1:]
		}
	}
	if err := errors.Join(loadCells(f, s), loadIDF(f, s)); err != nil {
		return err
	}
	return s.Check()
}
