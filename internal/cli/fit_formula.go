package cli

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/descent/descent/dataset"
	"github.com/descent/descent/internal/curve"
	"github.com/descent/descent/internal/loss"
	"github.com/descent/descent/internal/schema"
	"github.com/descent/descent/internal/table"
	"github.com/descent/descent/recipe"
	"github.com/descent/descent/train"
)

// formulaFlags describe model terms or, if there are parameters to start, a nonlinear model.
type formulaFlags struct {
	text string
	variableFlags

	parameters curve.Variables
	names      curve.Names
	notes      []string
	flagSet    *pflag.FlagSet
}

func (f *formulaFlags) register(cmd *cobra.Command) {
	cmd.Flags().StringVar(&f.text, "formula", "", "a `model`: terms as in R, such as 'log(y) ~ x*g', or with --start a curve, such as 'y ~ a*exp(-k*t)'")
	f.variableFlags.register(cmd)
	f.flagSet = cmd.Flags()
}

// isNonlinear reports whether the model is a nonlinear formula.
func (f *formulaFlags) isNonlinear() bool {
	return f.text != "" && slices.ContainsFunc([]string{"start", "bounds", "starts"}, f.flagSet.Changed)
}

// termsText returns the formula if it holds model terms, and otherwise "".
func (f *formulaFlags) termsText() string {
	if f.isNonlinear() {
		return ""
	}
	return f.text
}

func (f *formulaFlags) check(m *modelFlags) (err error) {
	if f.termsText() != "" {
		if !m.intercept {
			return usagef("the terms of --formula decide the intercept; write 0 + before them in place of --intercept=false")
		}
		return nil
	}
	if !f.isNonlinear() {
		if slices.ContainsFunc([]string{"formula", "start", "bounds", "starts"}, m.flagSet.Changed) {
			return usagef("--start, --bounds and --starts need a --formula, such as 'y ~ a*exp(-k*t)'")
		}
		return nil
	}
	for _, name := range []string{"l1", "l2", "standardize", "intercept", "features", "categorical", "text"} {
		if m.flagSet.Changed(name) {
			return usagef("--%s conflicts with --formula and --start, which are the whole model", name)
		}
	}
	f.parameters, err = f.variables()
	if err != nil {
		return err
	}
	f.names, err = curve.ParseNames(f.text, f.parameters)
	return cmp.Or(err, curve.CheckLoss(loss.Kind(m.loss)))
}

// adjustReading selects the columns that the formula names, and no others.
func (f *formulaFlags) adjustReading(job *fitJob) error {
	if err := f.variableFlags.check(&job.out); err != nil {
		return err
	}
	if job.source.Sparse() {
		return usagef("a formula needs a table with named columns, not LIBSVM")
	}
	columns, reading := job.source.Columns(), &job.ingestOptions
	target, err := f.findTarget(columns, reading.Target)
	if err != nil {
		return err
	}
	named := make([]schema.Column, len(columns))
	for i, c := range columns {
		named[i] = schema.Column{Name: c.Name, Position: i}
		if slices.Contains(f.parameters.Names(), c.Name) {
			f.notes = append(f.notes, fmt.Sprintf("fitted %q as a parameter, since it has a start, and did not read the column of that name", c.Name))
		}
	}
	indices, err := f.names.ResolveColumns(named)
	if err != nil {
		return err
	}
	reading.Target, reading.Ignore, reading.RawInputs = columns[target].Name, nil, true
	for _, name := range slices.Sorted(maps.Keys(indices)) {
		switch c := columns[indices[name]]; {
		case indices[name] == target:
			return usagef("%q stands for the target, %q, on the right side of the formula; if it is a parameter, give it a start", name, c.Name)
		case c.Kind != table.Number && c.Kind != table.Empty && !c.ZeroPadded:
			return inFile(job.path, fmt.Errorf("the formula needs numbers, and the column %q holds text, dates or times; convert it, or name a token that means missing with --na", c.Name))
		default:
			reading.Features = append(reading.Features, c.Name)
		}
	}
	return nil
}

// findTarget takes the left side of the formula, or else the flag.
func (f *formulaFlags) findTarget(columns []table.Column, flag string) (int, error) {
	flagIndex, err := table.Find(columns, flag)
	left := f.names.Target
	switch {
	case left == nil && flag == "":
		return 0, usagef("name the column to predict on the left of the formula, as in 'y ~ a*exp(-k*t)'")
	case flag != "" && err != nil:
		return 0, usagef("--target: %w", err)
	case left == nil:
		return flagIndex, nil
	}
	target, err := table.Find(columns, left.Text)
	switch {
	case err != nil:
		return 0, usageError{left.Errorf("%v", err)}
	case flag != "" && flagIndex != target:
		return 0, usagef("the formula predicts %q and --target names %q; leave out --target", columns[target].Name, columns[flagIndex].Name)
	}
	return target, nil
}

func fitFormula[T dataset.Float](ctx context.Context, m *modelFlags, data *dataset.Data[T], validation train.Validation[T], r recipe.Recipe) (*train.Result, error) {
	f := &m.formula
	opts := train.FormulaOptions{
		Formula: f.text, Starts: f.starts, Loss: train.Loss(m.loss), Quantile: m.quantile, HuberDelta: m.huberDelta, TweediePower: m.tweediePower,
		StdErrorType: train.StdErrorType(m.stdErrorType),
		Validation:   any(validation).(train.Validation[float64]), Recipe: r, // a formula's rows are never narrowed
	}
	for _, v := range f.parameters {
		opts.Parameters = append(opts.Parameters, train.Parameter{Name: v.Name, Start: v.Start, Bounds: &train.Interval{Lower: v.Lower, Upper: v.Upper}})
	}
	result, err := train.Formula(ctx, any(data).(*dataset.Data[float64]), opts)
	if result != nil {
		result.Notes = slices.Concat(f.notes, result.Notes)
	}
	return result, err
}

func (f *formulaFlags) minima(result *train.Result) []minimumReport {
	var minima []minimumReport
	for _, m := range result.Minima {
		minima = append(minima, minimumReport{jsonNumber(m.Loss), m.Starts, nameValues(f.parameters.Names(), m.Values)})
	}
	return minima
}
