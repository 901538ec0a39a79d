package cli

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/descent/descent/internal/fitted"
	"github.com/descent/descent/internal/schema"
	"github.com/descent/descent/internal/table"
	"github.com/descent/descent/model"
)

// A flagDefault is a value for a flag that the user did not give. An empty value is none.
type flagDefault struct{ name, value string }

// loadInitialModel loads the model of --init, and takes from it each flag that describes it and was not given.
func (c *fitCommand) loadInitialModel() error {
	if c.initPath == "" {
		return nil
	}
	m, err := fitted.Load(c.initPath)
	if err != nil {
		return err
	}
	c.model.initial = fitted.NewHandle[model.Model](m)
	d, flags := m.Description(), c.model.flagSet
	if d.Network != nil && len(d.Network.Members) > 0 {
		return usagef("--init %s is an ensemble, which is always trained from the start; fit the new data with --hidden auto", c.initPath)
	}
	isNewFormula := flags.Changed("formula") && (d.Formula != nil || !c.model.formula.isNonlinear())
	if _, isFormula := m.Body().(*fitted.Formula); !isFormula && c.model.formula.isNonlinear() {
		return usagef("--init %s is a %s model, and --formula with --start describes a curve", c.initPath, m.Body().Kind())
	} else if isFormula && c.model.network.requested() {
		return usagef("--init %s is a formula, and --hidden describes a network", c.initPath)
	}
	defaults := slices.Concat(roleDefaults(d, isNewFormula), c.bodyDefaults(m))
	if !flags.Changed("loss") {
		defaults = append(defaults, flagDefault{"loss", string(d.Loss.Kind)}, flagDefault{"quantile", formatIfPositive(d.Loss.Quantile)}, flagDefault{"tweedie-power", formatIfPositive(d.Loss.Power)})
	}
	var inherited []string
	for _, def := range defaults {
		if def.value == "" || flags.Changed(def.name) {
			continue
		}
		if err := flags.Set(def.name, def.value); err != nil {
			return fmt.Errorf("%s: %w", c.initPath, err)
		}
		inherited = append(inherited, "--"+def.name+"="+shellQuote(def.value))
	}
	if body, isFormula := m.Body().(*fitted.Formula); isFormula {
		if err := c.inheritStarts(body); err != nil {
			return err
		}
	}
	if !flags.Changed("na") {
		c.data.format.NA = d.Schema.NA
	}
	note := "started from " + c.initPath
	if len(inherited) > 0 {
		note += ", and took from it " + strings.Join(inherited, " ")
	}
	c.setupNotes = append(c.setupNotes, note)
	return nil
}

func formatIfPositive(value float64) string {
	if value <= 0 {
		return ""
	}
	return strconv.FormatFloat(value, 'g', -1, 64)
}

// columnReference names a column of the training file as a flag does. It is empty if column is nil.
func columnReference(s *schema.Schema, column *schema.Column) string {
	switch {
	case column == nil || s.Indexed:
		return ""
	case s.Headerless:
		return strconv.Itoa(column.Position + 1)
	}
	return column.Name
}

// roleDefaults leaves the target to the formula if there is one, whether the model's or a new one.
func roleDefaults(d *fitted.Description, isNewFormula bool) []flagDefault {
	s := d.Schema
	defaults := []flagDefault{
		{"weights", columnReference(s, s.Weights)}, {"offset", columnReference(s, s.Offset)}, {"exposure", columnReference(s, s.Exposure)},
		{"levels", string(s.LevelMatching)},
	}
	var formula string
	switch {
	case d.Formula != nil:
		formula = d.Formula.Text
	case s.Design != nil:
		formula = s.Design.Formula
	}
	if left, _, hasTilde := strings.Cut(formula, "~"); !isNewFormula && (!hasTilde || strings.TrimSpace(left) == "") {
		defaults = append(defaults, flagDefault{"target", columnReference(s, &s.Target)})
	}
	return append(defaults, flagDefault{"formula", formula})
}

func (c *fitCommand) bodyDefaults(m *fitted.Model) (defaults []flagDefault) {
	d, flags := m.Description(), c.model.flagSet
	linear, isLinear := m.Body().(*fitted.Linear)
	// A penalty on separating coefficients alone is the default one, and is chosen again.
	if !flags.Changed("l1") && !flags.Changed("l2") && (!isLinear || len(linear.Separating) == 0) {
		defaults = append(defaults, flagDefault{"l1", formatIfPositive(d.Training.L1)}, flagDefault{"l2", formatIfPositive(d.Training.L2)})
	}
	if isLinear && linear.StdDevs[0] < 0 && d.Schema.Design == nil && !flags.Changed("formula") {
		defaults = append(defaults, flagDefault{"intercept", "false"})
	}
	if spec := d.Network; spec != nil {
		widths := strings.ReplaceAll(strings.Trim(fmt.Sprint(spec.Hidden), "[]"), " ", ",")
		defaults = append(defaults, flagDefault{"hidden", widths}, flagDefault{"activation", spec.Activation}, flagDefault{"dropout", formatIfPositive(spec.Dropout)})
	}
	return defaults
}

// inheritStarts adds to --start each fitted value whose parameter is in the formula, and has no start yet.
func (c *fitCommand) inheritStarts(body *fitted.Formula) error {
	given := parseAssignments(c.model.formula.start)
	for i, name := range body.Spec.Parameters {
		word := regexp.MustCompile(`(^|[^\pL\pN_.])` + regexp.QuoteMeta(name) + `($|[^\pL\pN_.])`)
		if !word.MatchString(c.model.formula.text) || slices.ContainsFunc(given, func(a assignment) bool { return a.name == name }) {
			continue
		}
		if err := c.model.flagSet.Set("start", "`"+name+"`="+strconv.FormatFloat(body.Values[i], 'g', -1, 64)); err != nil {
			return err
		}
	}
	return nil
}

// inheritColumns reads the columns of the initial model that the file has, as that model did, unless the flags select others.
func (job *fitJob) inheritColumns() {
	m := fitted.FromHandle(job.model.initial)
	if m == nil || job.source.Sparse() || job.model.formula.isNonlinear() {
		return
	}
	s, opts, columns := m.Description().Schema, &job.ingestOptions, job.source.Columns()
	selects := opts.Features == nil && job.model.formula.text == ""
	hasKinds := opts.Categorical != nil || opts.Numeric != nil || opts.Text != nil
	for _, in := range s.Inputs {
		name := columnReference(s, &in.Column)
		position, err := table.Find(columns, name)
		if err != nil {
			continue // the fit notes what has vanished
		}
		if selects {
			opts.Features = append(opts.Features, name)
		}
		switch isNumber := columns[position].Kind == table.Number; {
		case hasKinds || !selects && s.Design != nil && in.Kind != schema.Document: // its terms say which are factors
		case in.Kind == schema.Document:
			opts.Text = append(opts.Text, name)
		case in.Kind == schema.Text:
			opts.Categorical = append(opts.Categorical, name)
		case in.Kind == schema.Number && isNumber:
			opts.Numeric = append(opts.Numeric, name)
		}
	}
	if selects && len(columns) > s.Width {
		job.setupNotes = append(job.setupNotes, "read only the columns of the initial model; list the columns in --features to add others")
	}
}

// positiveClass returns the label of --positive, or else that of the initial model if that is not the default. It may be empty.
func (job *fitJob) positiveClass(s *schema.Schema) string {
	if job.classes.positive != "" || job.model.initial == nil {
		return job.classes.positive
	}
	classes := job.model.initial.Classes()
	if len(classes) != 2 {
		return ""
	}
	first, _ := strconv.ParseFloat(classes[0], 64)
	second, _ := strconv.ParseFloat(classes[1], 64)
	if slices.Equal(s.Classes, []string{classes[1], classes[0]}) || len(s.Classes) == 0 && first > second {
		return classes[1]
	}
	return ""
}
