package fitted

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/descent/descent/internal/block"
	"github.com/descent/descent/internal/kernel"
	"github.com/descent/descent/internal/loss"
	"github.com/descent/descent/internal/schema"
)

// noSource marks a feature that the model lacks.
const noSource = -1

// A Transfer carries a model's weights to data with another schema, matching features and classes by name.
type Transfer struct {
	from, to *schema.Schema
	// The model's feature for each dense and sparse one of the data. A new level has its column's stand-in for unseen levels.
	dense, sparse []int
	// The model's dense features, and the stand-ins of its text columns, that the data lacks.
	vanishedDense, vanishedColumns []int
	outputs                        [][]outputTerm // each of the data's outputs is a sum of these

	// The names of the features and classes that only the data has, and that only the model has.
	Added, Removed []string
}

type outputTerm struct {
	output int // of the model
	factor float64
}

// NewTransfer returns an error if the model's outputs have another meaning than those of the given loss, or if no feature matches.
func NewTransfer(d *Description, to *schema.Schema, kind loss.Kind) (*Transfer, error) {
	from, previous := d.Schema, d.Loss.Kind
	if previous.Classifies() != kind.Classifies() || !kind.Classifies() && previous.Family().Link != kind.Family().Link {
		return nil, fmt.Errorf("it has the %s loss, whose outputs are on another scale than those of the %s loss", previous, kind)
	}
	if from.Indexed != to.Indexed {
		return nil, errors.New("only one of it and the data has named columns")
	}
	t := &Transfer{from: from, to: to}
	fromNames, toNames := from.FeatureNames(), to.FeatureNames()
	t.dense, t.vanishedDense = t.matchNames(fromNames[:from.DenseCount()], toNames[:to.DenseCount()])
	t.sparse, _ = t.matchNames(fromNames[from.DenseCount():], toNames[to.DenseCount():])
	if len(toNames) > 0 && len(fromNames) > 0 && slices.Max(slices.Concat(t.dense, t.sparse)) == noSource {
		return nil, errors.New("it has no feature in common with the data")
	}
	t.matchUnseenLevels()
	return t, t.matchOutputs(d.OutputCount(), kind.Outputs(len(to.Classes)))
}

// matchNames returns the index in from of each name in to, and the indices that none has. Case matters only where two names differ by it.
func (t *Transfer) matchNames(from, to []string) (sources, unmatched []int) {
	exact, folded := make(map[string]int, len(from)), map[string]int{}
	for i, name := range from {
		exact[name] = i
	}
	isMatched := make([]bool, len(from))
	sources = slices.Repeat([]int{noSource}, len(to))
	for j, name := range to {
		if i, found := exact[name]; found && name != "" {
			sources[j], isMatched[i] = i, true
		}
	}
	for i, name := range from {
		if !isMatched[i] && name != "" {
			folded[strings.ToLower(name)] = i
		}
	}
	for j, name := range to {
		if sources[j] != noSource || name == "" {
			continue
		}
		if i, found := folded[strings.ToLower(name)]; found {
			sources[j], isMatched[i] = i, true
		} else {
			t.Added = append(t.Added, name)
		}
	}
	for i, name := range from {
		if !isMatched[i] && name != "" {
			unmatched, t.Removed = append(unmatched, i), append(t.Removed, name)
		}
	}
	return sources, unmatched
}

func (t *Transfer) matchUnseenLevels() {
	toSpans := t.to.LevelSpans()
	for _, from := range t.from.LevelSpans() {
		i := slices.IndexFunc(toSpans, func(to schema.LevelSpan) bool {
			return strings.EqualFold(t.to.Inputs[to.Input].Name, t.from.Inputs[from.Input].Name)
		})
		if i < 0 {
			t.vanishedColumns = append(t.vanishedColumns, from.Unseen)
			continue
		}
		for j := toSpans[i].First; j <= toSpans[i].Unseen; j++ {
			if t.sparse[j] == noSource {
				t.sparse[j] = from.Unseen
			}
		}
	}
}

// matchOutputs reads a single output of two classes as the logit of the second, with 0 for the first. A new class has the logit 0.
func (t *Transfer) matchOutputs(fromCount, toCount int) error {
	if len(t.to.Classes) == 0 {
		t.outputs = [][]outputTerm{{{0, 1}}}
		return nil
	}
	sources, _ := t.matchNames(t.from.Classes, t.to.Classes)
	if slices.Max(sources) == noSource {
		return errors.New("it has no class in common with the data")
	}
	logitOf := func(class int, factor float64) []outputTerm {
		output := sources[class] - (len(t.from.Classes) - fromCount)
		if output < 0 {
			return nil
		}
		return []outputTerm{{output, factor}}
	}
	if toCount == 1 {
		t.outputs = [][]outputTerm{append(logitOf(1, 1), logitOf(0, -1)...)}
		return nil
	}
	for class := range toCount {
		t.outputs = append(t.outputs, logitOf(class, 1))
	}
	return nil
}

// meanFeatures returns the model's dense features for a row of missing cells, which are their training means.
// A model of terms does not store them, and gets zeros.
func (t *Transfer) meanFeatures() []float64 {
	if t.from.Design != nil {
		return make([]float64, t.from.DenseCount())
	}
	var means []float64
	for _, in := range t.from.Inputs {
		means = append(means, in.Fill...)
	}
	return means
}

// Linear returns the coefficients for the data's schema. A new column has the coefficient 0,
// and the intercept takes the mean effect of one that has vanished.
func (t *Transfer) Linear(from *Linear) *block.Linear[float64] {
	denseCount, sparseCount := t.from.DenseCount(), t.from.SparseCount()
	m, means := block.NewLinear[float64](len(t.outputs), len(t.dense), len(t.sparse)), t.meanFeatures()
	for c, terms := range t.outputs {
		for _, term := range terms {
			dense, sparse := from.Map.Dense[term.output*denseCount:][:denseCount], from.Map.Sparse[term.output*sparseCount:][:sparseCount]
			bias := from.Map.Bias[term.output]
			for _, j := range t.vanishedDense {
				bias += dense[j] * means[j]
			}
			for _, j := range t.vanishedColumns {
				bias += sparse[j]
			}
			m.Bias[c] += term.factor * bias
			addGatheredRows(m.Dense[c*len(t.dense):], term.factor, dense, t.dense, 1)
			addGatheredRows(m.Sparse[c*len(t.sparse):], term.factor, sparse, t.sparse, 1)
		}
	}
	return &m
}

// addGatheredRows adds factor times row sources[i] of src to row i of dst. Rows have width values.
func addGatheredRows[T kernel.Float](dst []T, factor T, src []T, sources []int, width int) {
	for i, source := range sources {
		for k := 0; k < width && source != noSource; k++ {
			dst[i*width+k] += factor * src[source*width+k]
		}
	}
}
