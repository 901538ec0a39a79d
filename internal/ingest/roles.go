package ingest

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/descent/descent/internal/advice"
	"github.com/descent/descent/internal/block"
	"github.com/descent/descent/internal/schema"
	"github.com/descent/descent/internal/table"
	"github.com/descent/descent/internal/terms"
)

const (
	numericSetting  advice.Setting = "Numeric"
	exposureSetting advice.Setting = "Exposure"
	textSetting     advice.Setting = "Text"
)

var (
	schemaKinds = map[table.Kind]schema.Kind{
		table.Empty: schema.Number, table.Number: schema.Number, table.Text: schema.Text, table.Time: schema.Time, table.Clock: schema.Clock,
	}
	tableKinds = map[schema.Kind]table.Kind{
		schema.Number: table.Number, schema.Text: table.Text, schema.Time: table.Time, schema.Clock: table.Clock, schema.Document: table.Text,
	}
)

// An inputColumn is a column of the training file that is read.
type inputColumn struct {
	schema.Column
	kind       table.Kind
	kindForced bool // kind overrides the reader's inference
	requested  bool // the options name it, so it is never taken for an identifier
	inFormula  bool // a formula names it, so it stays even if it is constant
	unnamed    bool
	zeroPadded bool // it is text only because its digits have leading zeros
}

func (in *inputColumn) forceKind(kind table.Kind) { in.kind, in.kindForced = kind, true }

// field returns the field that reads the column.
func (in *inputColumn) field() table.Field {
	if in.kindForced {
		return table.Field{Column: in.Position, Kind: in.kind}
	}
	return table.Field{Column: in.Position}
}

// roles classifies a file's columns. Blocks hold their cells in the order of these fields.
type roles struct {
	numbers, texts            []inputColumn // numbers include dates and times
	documents                 []inputColumn
	target                    inputColumn
	weights, offset, exposure *inputColumn
	keys                      [block.KeyCount]*inputColumn
	formula                   *terms.Formula // nil if there is none
}

// hasNonFeatureRole reports whether the column at position is no feature unless the options name it as one.
func (r *roles) hasNonFeatureRole(position int) bool {
	columns := []*inputColumn{r.weights, r.offset, r.exposure, r.keys[block.ClusterKey], r.keys[block.GroupKey]}
	return slices.ContainsFunc(columns, func(in *inputColumn) bool { return in != nil && in.Position == position })
}

// newRowFilter returns the filter of the fields that [roles.fields] lists.
func (r *roles) newRowFilter(opts *Options) rowFilter {
	f := newRowFilter(len(r.numbers)+len(r.texts)+len(r.documents), true, r.weights != nil, r.offset != nil, r.exposure != nil)
	f.targetRange = opts.TargetRange
	for key, in := range r.keys {
		if in != nil {
			f.keys = append(f.keys, keyDecoder{key: block.Key(key), field: f.nextField, matching: opts.Levels, isNumeric: in.kind == table.Number})
			f.nextField++
		}
	}
	if opts.RawInputs {
		f.requireFirstFields(len(r.numbers))
	}
	if r.formula != nil {
		f.response = newResponseEvaluator(r.formula.Response, f.targetField, f.nextField)
		fields := r.findNumericFields()
		for _, input := range r.formula.Offset.Inputs() {
			f.offsetInputFields = append(f.offsetInputFields, fields[input])
		}
	}
	return f
}

// responseColumns lists the columns that the left side of a formula reads beside the target.
func (r *roles) responseColumns() []schema.Column {
	if r.formula == nil || r.formula.Response == nil {
		return nil
	}
	return r.formula.Response.Columns
}

// A columnResolver finds the columns that options name, and keeps the first error.
type columnResolver struct {
	columns []table.Column
	err     error
}

// findAll returns the positions of the columns in lists with commas. A whole name takes precedence, since names may hold commas.
func (c *columnResolver) findAll(setting advice.Setting, lists []string) map[int]bool {
	positions := map[int]bool{}
	for _, list := range lists {
		names := []string{list}
		if _, err := table.Find(c.columns, list); err != nil {
			names = strings.Split(list, ",")
		}
		for _, name := range names {
			in := c.find(setting, name)
			if in != nil {
				positions[in.Position] = true
			}
		}
	}
	return positions
}

// find returns nil for a blank name, and after an error.
func (c *columnResolver) find(setting advice.Setting, name string) *inputColumn {
	if strings.TrimSpace(name) == "" || c.err != nil {
		return nil
	}
	position, err := table.Find(c.columns, name)
	if err != nil {
		c.err = advice.Invalid(setting, "%v: %w", setting, err)
		return nil
	}
	return c.columnAt(position)
}

func (c *columnResolver) columnAt(position int) *inputColumn {
	column := c.columns[position]
	return &inputColumn{Name: column.Name, Position: position, kind: column.Kind, unnamed: column.Unnamed, zeroPadded: column.ZeroPadded}
}

// namedColumns holds the positions of the columns that the options list.
type namedColumns struct {
	target                                             *inputColumn // nil if they name none
	features, ignored, categorical, numeric, documents map[int]bool
}

func (c *columnResolver) findNamedColumns(opts *Options) (*namedColumns, error) {
	n := &namedColumns{
		target: c.find(advice.Target, opts.Target), features: c.findAll(advice.Features, opts.Features), ignored: c.findAll(advice.Ignore, opts.Ignore),
		categorical: c.findAll(advice.Categorical, opts.Categorical), numeric: c.findAll(numericSetting, opts.Numeric), documents: c.findAll(textSetting, opts.Text),
	}
	for i := 0; c.err == nil && i < len(c.columns); i++ {
		switch name, isTarget := c.columns[i].Name, n.target != nil && i == n.target.Position; {
		case n.categorical[i] && n.numeric[i]:
			c.err = advice.Invalid(numericSetting, "%v and %v both name %q", advice.Categorical, numericSetting, name)
		case n.documents[i] && (n.categorical[i] || n.numeric[i] || n.ignored[i] || isTarget):
			c.err = advice.Invalid(textSetting, "%v names %q, to which another option gives a different role", textSetting, name)
		case n.features[i] && isTarget:
			c.err = advice.Invalid(advice.Features, "%v names the target, %q", advice.Features, name)
		}
	}
	return n, c.err
}

// describe returns a column with the kind that the options give it.
func (n *namedColumns) describe(resolver *columnResolver, position int, opts *Options) inputColumn {
	in := resolver.columnAt(position)
	switch {
	case n.categorical[position] || n.documents[position]:
		in.forceKind(table.Text)
	case n.numeric[position] || in.zeroPadded && (opts.RawInputs || opts.Format1):
		in.forceKind(table.Number)
	}
	in.requested = n.features[position] || n.categorical[position] || n.numeric[position]
	return *in
}

// isFeature reports whether a column other than the target gives features.
func (r *roles) isFeature(n *namedColumns, position int, opts *Options) bool {
	isDefault := !r.hasNonFeatureRole(position) && len(n.features) == 0 && !opts.RawInputs
	return !n.ignored[position] && (n.features[position] || isDefault)
}

func (r *roles) addFeature(in inputColumn) {
	if in.kind == table.Text {
		r.texts = append(r.texts, in)
	} else {
		r.numbers = append(r.numbers, in)
	}
}

func assignRoles(source *table.Source, opts *Options, plan *readPlan) (*roles, error) {
	resolver := &columnResolver{columns: source.Columns()}
	if source.Sparse() {
		if strings.Join(opts.RoleColumns()[1:], "")+opts.Formula != "" || len(opts.ColumnLists()) > 0 {
			return nil, advice.Invalid(advice.Features, "a LIBSVM file has a label and numbered features, and no columns for options to name")
		}
		return &roles{target: *resolver.columnAt(0)}, nil
	}
	if strings.TrimSpace(opts.Target) == "" && opts.Formula == "" {
		return nil, advice.Invalid(advice.Target, "name the column to predict with %v; the file has %s", advice.Target, table.ListNames(resolver.columns))
	}
	r := &roles{
		weights: resolver.find(advice.Weights, opts.Weights), offset: resolver.find(advice.Offset, opts.Offset),
		exposure: resolver.find(exposureSetting, opts.Exposure),
	}
	for key, name := range opts.keyColumns() {
		r.keys[key] = resolver.find(keySettings[key], name)
	}
	named, err := resolver.findNamedColumns(opts)
	if err != nil {
		return nil, err
	}
	if in := r.keys[block.TimeKey]; in != nil && in.kind == table.Text && !in.zeroPadded {
		setting := keySettings[block.TimeKey]
		return nil, advice.Invalid(setting, "%v takes a column of dates or numbers, and %q holds text", setting, in.Name)
	}
	if opts.Formula != "" {
		if err := r.assignFormulaRoles(resolver, named, opts); err != nil {
			return nil, err
		}
		return r, r.checkTarget(opts)
	}
	for i := range resolver.columns {
		switch in := named.describe(resolver, i, opts); {
		case i == named.target.Position:
			r.target = in
		case named.documents[i] || slices.Contains(plan.freeText, i):
			r.documents = append(r.documents, in)
		case r.isFeature(named, i, opts):
			r.addFeature(in)
		}
	}
	return r, r.checkTarget(opts)
}

// checkTarget refuses a date as the target. Format 1 took dates and times for classes.
func (r *roles) checkTarget(opts *Options) error {
	switch kind := r.target.kind; {
	case opts.Format1 && (kind == table.Time || kind == table.Clock):
		r.target.forceKind(table.Text)
	case kind == table.Time:
		return advice.Invalid(advice.Target, "the target %q holds dates; predict a number, such as the days since a start, or take the dates for classes with %v",
			r.target.Name, advice.Categorical.To(r.target.Name))
	}
	return nil
}

func (r *roles) notes() []string {
	if r.target.kind != table.Clock {
		return nil
	}
	return []string{fmt.Sprintf("read the target %q as a duration that starts with hours, and fitted it in seconds", r.target.Name)}
}

func (r *roles) fields() []table.Field {
	var fields []table.Field
	for _, in := range slices.Concat(r.numbers, r.texts, r.documents, []inputColumn{r.target}) {
		fields = append(fields, in.field())
	}
	for _, in := range []*inputColumn{r.weights, r.offset, r.exposure} {
		if in != nil {
			fields = append(fields, table.Field{Column: in.Position, Kind: table.Number})
		}
	}
	for key, in := range r.keys {
		switch {
		case in == nil:
		case block.Key(key) != block.TimeKey:
			fields = append(fields, table.Field{Column: in.Position, Kind: table.Text})
		case in.kind == table.Time || in.kind == table.Clock:
			fields = append(fields, table.Field{Column: in.Position, Kind: in.kind})
		default:
			fields = append(fields, table.Field{Column: in.Position, Kind: table.Number})
		}
	}
	for _, column := range r.responseColumns() {
		fields = append(fields, table.Field{Column: column.Position, Kind: table.Number})
	}
	return fields
}

// newSchema returns the schema without its inputs and classes. The source must have been scanned.
func (r *roles) newSchema(source *table.Source, opts *Options) *schema.Schema {
	describe := func(in *inputColumn) *schema.Column {
		if in == nil {
			return nil
		}
		return &schema.Column{Name: in.Name, Position: in.Position, Notation: notationOf(source, in.Position, opts)}
	}
	s := &schema.Schema{
		Target: *describe(&r.target), Weights: describe(r.weights), Offset: describe(r.offset), Exposure: describe(r.exposure),
		RawInputs: opts.RawInputs, LevelMatching: opts.levelMatching(), Format1: opts.Format1,
		Width: len(source.Columns()), Headerless: !source.HasHeader(), NA: opts.NA,
	}
	for key, in := range r.keys {
		if in != nil {
			s.KeyNames[key] = in.Name
		}
	}
	if r.formula != nil {
		s.Response = r.formula.Response
	}
	for i, column := range r.responseColumns() {
		s.Response.Columns[i].Notation = notationOf(source, column.Position, opts)
	}
	if r.target.kind == table.Clock {
		s.Target.Notation.Unit = table.UnitDuration
	}
	return s
}

// centredFirstYear returns the start of the 100 years that are centred on a range of days since 1970.
// It settles two-digit years at prediction if the training file had none.
func centredFirstYear(days schema.Range) int {
	const yearsBefore = 49
	return time.Unix(0, 0).UTC().AddDate(0, 0, int((days.Min+days.Max)/2)).Year() - yearsBefore
}

func notationOf(source *table.Source, position int, opts *Options) schema.Notation {
	if opts.Format1 {
		return schema.Notation{}
	}
	return schema.Notation(source.Columns()[position].Notation)
}
