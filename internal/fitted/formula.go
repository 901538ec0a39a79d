package fitted

import (
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/descent/descent/internal/block"
	"github.com/descent/descent/internal/formula"
	"github.com/descent/descent/internal/kernel"
	"github.com/descent/descent/internal/schema"
	"github.com/descent/descent/internal/tensorfile"
)

const kindFormula = "formula"

// Formula is the body of a model that is given as an expression.
type Formula struct {
	Spec              *formula.Model
	Curve             *formula.Curve
	Values, StdErrors []float64 // a standard error is NaN if there is none
	// CovarianceRoot is empty, or the square matrix R for which R·Rᵀ is the covariance of Values.
	CovarianceRoot []float64
}

// Kind implements [Body].
func (f *Formula) Kind() string { return kindFormula }

// ParameterCount implements [Body].
func (f *Formula) ParameterCount() int { return len(f.Values) }

// NewEvaluator implements [Body]. A row that lacks an input gives NaN.
func (f *Formula) NewEvaluator() Evaluator {
	program := f.Curve.Outputs.Clone()
	return func(z []float64, rows *block.Block[float64]) {
		for first := 0; first < rows.Rows; first += formula.TileRows {
			n := min(formula.TileRows, rows.Rows-first)
			copy(z[first:], f.runTile(program, rows, first, n))
		}
		if len(rows.Offsets) > 0 {
			kernel.Add(z[:rows.Rows], z[:rows.Rows], rows.Offsets)
		}
		for i, v := range rows.Dense {
			if math.IsNaN(v) {
				z[i/rows.Columns] = v
			}
		}
	}
}

// runTile runs a program on n rows from first on, and returns its first output.
func (f *Formula) runTile(program *formula.Program, rows *block.Block[float64], first, n int) []float64 {
	for i, feature := range f.Curve.Features {
		column := program.Column(i, n)
		for r := range column {
			column[r] = rows.Dense[(first+r)*rows.Columns+feature]
		}
	}
	return program.Run(f.Values, n)
}

// newVarianceEvaluator linearises the formula at its parameters: the delta method.
func (f *Formula) newVarianceEvaluator() Evaluator {
	if len(f.CovarianceRoot) == 0 {
		return nil
	}
	program, size, projections := f.Curve.Jacobian.Clone(), len(f.Values), make([]float64, formula.TileRows)
	return func(variances []float64, rows *block.Block[float64]) {
		clear(variances)
		for first := 0; first < rows.Rows; first += formula.TileRows {
			n := min(formula.TileRows, rows.Rows-first)
			f.runTile(program, rows, first, n)
			for k := range size {
				clear(projections)
				for j := range size {
					kernel.Axpy(f.CovarianceRoot[j*size+k], program.Output(1 + j)[:n], projections)
				}
				kernel.Mul(projections, projections, projections)
				kernel.Axpy(1, projections[:n], variances[first:])
			}
		}
	}
}

// Store implements [Body].
func (f *Formula) Store(file *tensorfile.File) {
	tensorfile.Put(file, "value", f.Values)
	tensorfile.Put(file, "std_error", f.StdErrors)
	putOptional(file, "covariance.root", f.CovarianceRoot)
}

func loadFormula(file *tensorfile.File, d *Description) (Body, error) {
	if err := d.Formula.Check(d.Schema.DenseCount()); err != nil {
		return nil, err
	}
	if d.OutputCount() != 1 {
		return nil, fmt.Errorf("a formula does not suit the %s loss", d.Loss.Kind)
	}
	f, size := &Formula{Spec: d.Formula}, len(d.Formula.Parameters)
	var errs [4]error
	f.Values, errs[0] = tensorfile.Get[float64](file, "value", size)
	f.StdErrors, errs[1] = tensorfile.Get[float64](file, "std_error", size)
	f.CovarianceRoot, errs[2] = getOptional[float64](file, "covariance.root", size*size)
	f.Curve, errs[3] = d.Formula.Compile(d.Loss.Kind, len(f.CovarianceRoot) > 0)
	return f, errors.Join(errs[:]...)
}

// Parameters implements [Body].
func (f *Formula) Parameters(*schema.Schema) []Parameter {
	parameters := make([]Parameter, len(f.Values))
	for i, name := range f.Spec.Parameters {
		parameters[i] = Parameter{Name: name, Value: f.Values[i], StdError: f.StdErrors[i]}
	}
	return parameters
}

// TargetExpression returns the left side of a formula if it transforms the target, as log(y) does, and otherwise "".
func (m *Model) TargetExpression() string {
	if f, ok := m.body.(*Formula); ok {
		return f.Curve.TargetText
	}
	if response := m.description.Schema.Response; response != nil {
		return response.Text
	}
	return ""
}

// TransformTargets applies the left side of a formula to values of the target's column.
func (m *Model) TransformTargets(y []float64) []float64 {
	f, isFormula := m.body.(*Formula)
	if !isFormula || f.Curve.Target == nil { // under model terms, the reader has transformed them
		return y
	}
	program, targets := f.Curve.Target.Clone(), make([]float64, 0, len(y))
	for tile := range slices.Chunk(y, formula.TileRows) {
		targets = append(targets, program.TransformTargets(tile)...)
	}
	return targets
}
