package ingest

import (
	"cmp"
	"slices"
	"strings"

	"github.com/descent/descent/internal/advice"
	"github.com/descent/descent/internal/block"
	"github.com/descent/descent/internal/num"
	"github.com/descent/descent/internal/pool"
	"github.com/descent/descent/internal/schema"
	"github.com/descent/descent/internal/store"
	"github.com/descent/descent/internal/table"
)

// finish selects the rows and columns, completes the schema, and rewrites the stored blocks to match.
func (c *collector[T]) finish(workers *pool.Pool, s *schema.Schema) (transform store.ColumnTransform, err error) {
	for _, t := range c.texts {
		if t.isIdentifier() {
			t.dictionary = nil
		}
	}
	var r rewrite
	r.required, err = c.selectRows()
	if err != nil {
		return transform, err
	}
	s.Inputs = slices.Concat(c.selectNumericInputs(&r), c.selectTextInputs(&r), c.selectDocumentInputs())
	slices.SortStableFunc(s.Inputs, func(a, b schema.Input) int { return cmp.Compare(a.Position, b.Position) })
	if c.labels != nil {
		c.selectClasses(&r, s)
	}
	transform.Rounded = c.opts.CanRereadAsFloat64 && store.IsFloat32[T]()
	for _, f := range r.features {
		shift, scale := c.numeric.transform.Shift[f.source], c.numeric.transform.Scale[f.source]
		if f.isIndicator {
			shift, scale = 0, 1
		} else if c.numeric.features[f.source].MissingCount > 0 {
			r.imputedFeatures = append(r.imputedFeatures, f.source)
		}
		transform.Shift, transform.Scale = append(transform.Shift, shift), append(transform.Scale, scale)
	}
	s.Imputed = r.imputedFeatures != nil
	if c.plan.mustImpute {
		c.addNote("kept the rows with a missing value, since a class has no others; %v fits complete rows alone", advice.Missing.To(MissingDrop))
	}
	if s.Imputed && c.prefersCompleteRows() {
		c.addNote("computed no standard errors, since imputed values would make them too small")
	}
	if len(r.features) == len(c.numeric.features) && !s.Imputed && r.required == nil && r.featureByCode == nil && r.classByCode == nil {
		return transform, nil
	}
	r.means, err = c.computeMeans(workers, r.imputedFeatures)
	if err != nil {
		return transform, err
	}
	if r.hasIndicators {
		c.recordFills(&r, s)
	}
	return transform, c.builder.Visit(workers, true, func(_ int, b *block.Block[T]) { r.apply(b) })
}

// recordFills stores the imputed values, so that prediction uses the same ones whichever rows are held out.
func (c *collector[T]) recordFills(r *rewrite, s *schema.Schema) {
	features := r.features
	for _, in := range s.Inputs {
		for i := 0; in.Indicator && !features[i].isIndicator; i++ {
			j := features[i].source
			in.Fill[i] = c.numeric.transform.Raw(j, r.means[j])
		}
		features = features[in.DenseCount():]
	}
}

// isInformative reports whether the column gives any feature.
func (c *collector[T]) isInformative(column *numericColumn) bool {
	f := &c.numeric.features[column.firstFeature]
	keepsConstant := c.opts.RawInputs || (c.opts.KeepConstants || column.inFormula) && column.parts == nil
	return (f.varies() || keepsConstant && !f.isEmpty()) && !column.isIdentifier()
}

func (c *collector[T]) selectNumericInputs(r *rewrite) []schema.Input {
	var inputs []schema.Input
	for _, column := range c.numeric.columns {
		switch f := &c.numeric.features[column.firstFeature]; {
		case c.isInformative(column):
			inputs = append(inputs, c.selectFeatures(r, column))
		case column.isIdentifier():
			c.addNote("left out %q: it looks like a row identifier (name it in %v to use it)", column.Name, advice.Features)
		case !f.isEmpty():
			c.addNote("left out %q: it is constant", column.Name)
		case !column.unnamed:
			c.addNote("left out %q: it is empty", column.Name)
		}
	}
	return inputs
}

func (c *collector[T]) selectFeatures(r *rewrite, column *numericColumn) schema.Input {
	in := schema.Input{Column: column.Column, Kind: schemaKinds[column.kind], Parts: c.selectParts(column)}
	first, earlierCount := column.firstFeature, len(r.features)
	if column.parts == nil {
		r.features = append(r.features, outputFeature{source: first})
	} else {
		c.addNote("read %q as a date or time, and used its %s", column.Name, describeParts(in.Parts))
	}
	for _, part := range in.Parts {
		r.features = append(r.features, outputFeature{source: first + slices.Index(column.parts, part)})
	}
	f := c.numeric.features[first]
	if r.features[earlierCount].source == first && num.Finite(f.Range.Min) && num.Finite(f.Range.Max) {
		in.Range = &f.Range
	}
	missingCells := num.FormatCount(f.MissingCount, "missing cell")
	if f.MissingCount > 0 && !c.opts.Format1 {
		in.Indicator, r.hasIndicators = true, true
		r.features = append(r.features, outputFeature{source: first, isIndicator: true})
		c.addNote("filled in %s of %q with the column's mean, and added an indicator of them", missingCells, column.Name)
	} else if f.MissingCount > 0 {
		c.addNote("filled in %s of %q with the column's mean", missingCells, column.Name)
	}
	in.Fill = make([]float64, len(r.features)-earlierCount)
	return in
}

// selectParts keeps the parts that vary and that the data can identify. A time of
// day is a phase if the data covers enough of the day, and otherwise a trend.
func (c *collector[T]) selectParts(column *numericColumn) []schema.Part {
	features := c.numeric.features[column.firstFeature:]
	var parts []schema.Part
	for i, part := range column.parts {
		identifiable := part.IsIdentifiable(schemaKinds[column.kind], features[0].Range) || c.opts.Format1 && column.kind == table.Clock && part == schema.DaySin
		if features[i].varies() && identifiable {
			parts = append(parts, part)
		}
	}
	if len(parts) > 1 && parts[0] == schema.Hours {
		return parts[1:]
	}
	return parts
}

func describeParts(parts []schema.Part) string {
	descriptions := map[schema.Part]string{
		schema.Days: "elapsed days", schema.Hours: "hours since midnight", schema.YearCos: "season", schema.WeekCos: "day of the week", schema.DaySin: "time of day",
	}
	var described []string
	for _, part := range parts {
		if description, found := descriptions[part]; found {
			described = append(described, description)
		}
	}
	return strings.Join(described, ", ")
}

func (c *collector[T]) selectTextInputs(r *rewrite) []schema.Input {
	var inputs []schema.Input
	firstFeature := int32(0)
	r.featureByCode = slices.Grow(r.featureByCode, len(c.texts))[:len(c.texts)]
	for i, t := range c.texts {
		if t.dictionary == nil {
			c.addNote("left out %q: its text differs in nearly every row (name it in %v to use it)", t.Name, advice.Features)
			continue
		}
		set := t.dictionary.buildLevels(c.opts.levelMatching(), 1)
		c.noteSpellings(set, t.Name, "level", "levels")
		if len(set.levels) == 1 && !t.inFormula {
			c.addNote("left out %q: it is constant", t.Name)
			continue
		}
		c.noteZeroPadding(&t.inputColumn)
		if set.levels[len(set.levels)-1] == "" {
			c.addNote("gave %s of %q a level of its own", num.FormatCount(t.dictionary.RowCounts[t.dictionary.intern("")], "missing cell"), t.Name)
		}
		if i := slices.IndexFunc(set.levels, isMissingToken); i >= 0 && !slices.ContainsFunc(set.levels, isTwoLetterCode) {
			c.addNote("took %q in %q for a level; if it means missing, set %v", set.levels[i], t.Name, advice.NA.To(set.levels[i]))
		}
		for code := range set.indexByCode {
			set.indexByCode[code] += firstFeature
		}
		r.featureByCode[i] = set.indexByCode
		firstFeature += int32(len(set.levels) + 1)
		inputs = append(inputs, schema.Input{Column: t.Column, Kind: schema.Text, Levels: set.levels})
	}
	r.levelFeatureCount, r.hasDocuments = firstFeature, c.documents.hasFeatures()
	return inputs
}

func (c *collector[T]) selectClasses(r *rewrite, s *schema.Schema) {
	set := c.labels.buildClasses(c.opts)
	s.Classes, r.classByCode = set.levels, set.indexByCode
	c.noteSpellings(set, s.Target.Name, "class", "classes")
	s.ClassAliases = map[string]int{}
	for code, label := range c.labels.Spellings {
		if class := int(set.indexByCode[code]); c.labels.RowCounts[code] > 0 && label != s.Classes[class] {
			s.ClassAliases[label] = class
		}
	}
	for _, label := range s.Classes {
		if table.LooksMissing(label) {
			c.addNote("took %q in %q for a class; if it means missing, set %v", label, s.Target.Name, advice.NA.To(label))
		}
	}
}

func (c *collector[T]) noteZeroPadding(in *inputColumn) {
	if in.zeroPadded && !in.kindForced {
		c.addNote("read %q as codes, because of leading zeros (give %v for quantities)", in.Name, numericSetting)
	}
}

func (c *collector[T]) noteSpellings(set *levelSet, column, singular, plural string) {
	if pair := set.mergedPair; pair != nil {
		c.addNote("took spellings such as %q and %q in %q for one %s; %v keeps them apart", pair[0], pair[1], column, singular, advice.Levels.To(schema.MatchExact))
	}
	if pair := set.distinctPair; pair != nil && c.opts.Levels == schema.MatchAuto {
		c.addNote("took spellings such as %q and %q in %q for different %s; %v merges them", pair[0], pair[1], column, plural, advice.Levels.To(schema.MatchFold))
	}
}
