package fitted

import (
	"errors"
	"math"
	"slices"

	"github.com/descent/descent/internal/block"
	"github.com/descent/descent/internal/kernel"
	"github.com/descent/descent/internal/schema"
	"github.com/descent/descent/internal/tensorfile"
)

const kindLinear = "linear"

// Linear is the body of a linear model.
type Linear struct {
	Map block.Linear[float64]
	// StdDevs has an entry for the intercept and then one for each feature: the
	// feature's standard deviation, or -1 where no coefficient was fitted.
	StdDevs []float32
	// StdErrors is empty, or has len(StdDevs) values for each output.
	StdErrors []float64
	// Separating lists, in ascending order, the indices of StdDevs that have no finite maximum-likelihood estimate.
	Separating []int32
	// Aliased lists in the same way those that are fixed at 0, since their features depend on earlier ones.
	Aliased []int32
	// Importances is empty, or has the [Term.Importance] of each of the schema's feature groups.
	Importances []float64
	Covariance  *Covariance // nil without prediction intervals
}

// Kind implements [Body].
func (l *Linear) Kind() string { return kindLinear }

// ParameterCount implements [Body].
func (l *Linear) ParameterCount() int {
	count := 0
	for _, spread := range l.StdDevs {
		if spread >= 0 {
			count += len(l.Map.Bias)
		}
	}
	return count
}

// NewEvaluator implements [Body].
func (l *Linear) NewEvaluator() Evaluator {
	var scratch block.Scratch[float64]
	return func(z []float64, rows *block.Block[float64]) { rows.Margins(z, &l.Map, &scratch) }
}

func (l *Linear) newVarianceEvaluator() Evaluator {
	if l.Covariance == nil {
		return nil
	}
	return l.Covariance.newVarianceEvaluator()
}

// Store implements [Body].
func (l *Linear) Store(f *tensorfile.File) {
	outputCount := len(l.Map.Bias)
	tensorfile.Put(f, "bias", l.Map.Bias)
	tensorfile.Put(f, "weight.dense", l.Map.Dense, outputCount, len(l.Map.Dense)/outputCount)
	tensorfile.Put(f, "weight.sparse", l.Map.Sparse, outputCount, len(l.Map.Sparse)/outputCount)
	tensorfile.Put(f, "spread", l.StdDevs)
	tensorfile.Put(f, "std_error", l.StdErrors)
	putOptional(f, "separating", l.Separating)
	putOptional(f, "aliased", l.Aliased)
	putOptional(f, "importance", l.Importances)
	if l.Covariance != nil {
		l.Covariance.store(f)
	}
}

func loadLinear(f *tensorfile.File, d *Description) (Body, error) {
	outputCount, denseCount, sparseCount := d.OutputCount(), d.Schema.DenseCount(), d.Schema.SparseCount()
	var l Linear
	var errs [9]error
	l.Map.Bias, errs[0] = tensorfile.Get[float64](f, "bias", outputCount)
	l.Map.Dense, errs[1] = tensorfile.Get[float64](f, "weight.dense", outputCount*denseCount)
	l.Map.Sparse, errs[2] = tensorfile.Get[float64](f, "weight.sparse", outputCount*sparseCount)
	l.StdDevs, errs[3] = tensorfile.Get[float32](f, "spread", 1+denseCount+sparseCount)
	l.StdErrors, errs[4] = tensorfile.Get[float64](f, "std_error", -1)
	if n := len(l.StdErrors); n != 0 && n != outputCount*len(l.StdDevs) {
		errs[4] = errors.New("the standard errors do not match the coefficients")
	}
	l.Separating, errs[5] = getOptional[int32](f, "separating", -1)
	l.Aliased, errs[6] = getOptional[int32](f, "aliased", -1)
	l.Importances, errs[7] = getOptional[float64](f, "importance", -1)
	l.Covariance, errs[8] = loadCovariance(f, d.Schema)
	return &l, errors.Join(errs[:]...)
}

// InterceptName is the name of the intercept, and of its term.
const InterceptName = "intercept"

// listNames returns the name and the term of each entry of StdDevs.
func (l *Linear) listNames(s *schema.Schema) (names, terms []string) {
	// A column of that name must not hide the intercept.
	disambiguate := func(name string) string {
		if name == InterceptName && l.StdDevs[0] >= 0 {
			return name + " (column)"
		}
		return name
	}
	names = slices.Insert(s.FeatureNames(), 0, InterceptName)
	if duplicate := slices.Index(names[1:], InterceptName); duplicate >= 0 {
		names[1+duplicate] = disambiguate(InterceptName)
	}
	if s.Indexed {
		return names, names
	}
	terms = slices.Clone(names)
	for _, group := range s.FeatureGroups() {
		for feature := group.First; feature < group.End; feature++ {
			terms[1+feature] = disambiguate(group.Name)
		}
	}
	return names, terms
}

// Parameters implements [Body].
func (l *Linear) Parameters(s *schema.Schema) []Parameter {
	names, terms := l.listNames(s)
	outputCount, denseCount, sparseCount := len(l.Map.Bias), s.DenseCount(), s.SparseCount()
	parameters := make([]Parameter, 0, l.ParameterCount())
	for c := range outputCount {
		values := slices.Concat(l.Map.Bias[c:c+1], l.Map.Dense[c*denseCount:][:denseCount], l.Map.Sparse[c*sparseCount:][:sparseCount])
		centred := slices.Clone(values)
		for _, span := range s.LevelSpans() {
			levels := centred[1+denseCount:][span.First : span.Unseen+1]
			kernel.Affine(levels, levels, 1, -levels[len(levels)-1]) // the stand-in for unseen levels has their mean
		}
		for j, value := range values {
			if l.StdDevs[j] < 0 {
				continue
			}
			p := Parameter{Name: names[j], Term: terms[j], Value: value, StdError: math.NaN(), Effect: centred[j] * float64(l.StdDevs[j])}
			_, p.Separating = slices.BinarySearch(l.Separating, int32(j))
			_, p.Aliased = slices.BinarySearch(l.Aliased, int32(j))
			if outputCount > 1 {
				p.Class = s.Classes[c]
			}
			if len(l.StdErrors) > 0 {
				p.StdError = l.StdErrors[c*len(values)+j]
			}
			parameters = append(parameters, p)
		}
	}
	return parameters
}

// describeTerms sets the importance and the reference of each term, which findTerm returns by name.
func (l *Linear) describeTerms(s *schema.Schema, findTerm func(name string) *Term) {
	if s.Indexed {
		return
	}
	names, terms := l.listNames(s)
	groups, sparseCount := s.FeatureGroups(), s.SparseCount()
	for i, group := range groups {
		if group.End == group.First {
			continue
		}
		term := findTerm(terms[1+group.First])
		if group.Reference != "" {
			term.Reference = group.Name + "=" + group.Reference
		}
		if len(l.Importances) == len(groups) {
			term.Importance = l.Importances[i]
		}
	}
	first := 1 + s.DenseCount()
	for _, span := range s.LevelSpans() {
		// A level without training rows has no coefficient either, but it has the mean effect.
		for level := span.Unseen - 1; level >= span.First; level-- {
			if l.StdDevs[first+level] < 0 && l.Map.Sparse[len(l.Map.Sparse)-sparseCount+level] == 0 {
				findTerm(terms[first+level]).Reference = names[first+level]
			}
		}
	}
}
