package table

import (
	"cmp"
	"slices"

	"github.com/descent/descent/internal/table/cell"
)

// inferKind returns the kind of the column. A typed kind does not say that every
// cell has it: the others are then errors, and never make the column Text.
func (p *columnProfile) inferKind() Kind {
	switch {
	case p.values == 0:
		return Empty
	case p.provesText() || p.isZeroPadded() || p.holdsCodes():
		return Text
	case p.holdsDurations():
		return Number
	case p.clocks > p.dates && p.isDominant(p.clocks):
		return Clock
	case p.isDominant(p.dates):
		return Time
	case p.holdsNumbers():
		return Number
	}
	return Text
}

func (p *columnProfile) isZeroPadded() bool {
	return p.paddedDigits >= minCodeDigits && !p.hasNonDigit
}

// holdsCodes recognises numbers that are labels by the codes beside them: 536365 and C536384.
func (p *columnProfile) holdsCodes() bool {
	const minDigits = 4
	fixedWidth := !p.hasNonDigit && p.digitCounts.low == p.digitCounts.high && p.digitCounts.low >= minDigits
	return fixedWidth && (p.codeCells > 0 || len(p.units) > maxPlaceholderWords) || p.codeCells == p.wordCells && len(p.words) > maxPlaceholderWords
}

func (p *columnProfile) holdsDurations() bool {
	return p.durations > 0 && p.isDominant(p.durations+p.clocks+p.timeMeasures)
}

func (p *columnProfile) holdsNumbers() bool {
	allDistinct := len(p.distinct) == p.values && p.values > 2 && len(p.units) == 1
	switch {
	case p.hasMagnitudes():
		return p.isDominant(p.numbers + p.measures)
	case p.measures == 0 || len(p.units) > maxPlaceholderWords:
		return p.isDominant(p.numbers)
	case p.hasManyValues() || allDistinct:
		return p.isDominant(p.numbers + p.measures)
	}
	return p.areExceptions(p.values - p.numbers) // 36 months and 60 months are labels
}

// hasMagnitudes reports whether K, M and B are multipliers. One suffix on every
// number may be a unit, and B alone beside bare numbers a house number.
func (p *columnProfile) hasMagnitudes() bool {
	const millions = 6
	varies := p.numbers > 0 || p.powers.low < p.powers.high
	return p.suffixed == p.measures && (p.scaledCurrency || p.suffixed > 0 && varies && p.powers.low <= millions)
}

// isDominant reports whether count cells of one kind make the other cells errors, and not labels.
func (p *columnProfile) isDominant(count int) bool {
	if count == 0 || count == p.values {
		return count > 0
	}
	untyped := p.wordCells + p.censored
	if p.hasManyValues() && untyped > 0 && p.values-untyped < 2*count {
		// Measurements, beside words such as "unknown" or bounds such as <0.5.
		if len(p.words) <= maxPlaceholderWords || p.hasFraction && (len(p.words) <= maxLabelValues || count > p.wordCells) {
			return true
		}
	}
	return p.areExceptions(p.values - count)
}

// areExceptions reports whether count cells are too few to be labels. Among a few
// distinct numbers, a word that recurs is a label like them: 0, 1, 2, 3+.
func (p *columnProfile) areExceptions(count int) bool {
	const minRecurrence, minLabelShare, maxExceptionShare = 3, 0.02, 0.1
	share := float64(count) / float64(p.values)
	if !p.hasManyValues() && count >= max(minRecurrence, 2*len(p.words)) && share >= minLabelShare {
		return false
	}
	return 2*count < p.values && (count < minRecurrence || share <= maxExceptionShare)
}

// inferUnit returns the unit of the column's numbers.
func (p *columnProfile) inferUnit(magnitudes bool) string {
	switch times := p.durations + p.clocks; {
	case times > 0 && times+p.timeMeasures > p.numbers && 2*p.twoFieldTimes > times:
		return UnitHoursMinutes
	case times > 0 && times+p.timeMeasures > p.numbers:
		return UnitDuration
	case 2*p.percents > p.numbers:
		return "%"
	case !magnitudes && 2*p.measures > p.values && p.measures > 1 && len(p.units) == 1:
		return p.unit
	}
	return p.currency
}

// resolveColumns gives the source's columns the kinds and notations that their
// profiles show, and returns a parser for each. A column that shows no decimal
// mark or date order follows the others.
func (s *Source) resolveColumns(profiles []columnProfile) []cellParser {
	s.columns = slices.Clone(s.columns)
	expected := newExpectedColumns(s.settings.Expect)
	var marks, orders votes
	for i := range profiles {
		p, c := &profiles[i], &s.columns[i]
		kind := p.inferKind()
		c.Kind = expected.overrideKind(c.Name, kind)
		switch kind {
		case Number:
			marks.first += p.marks.first
			marks.second += p.marks.second
		case Time:
			orders.first += p.orders.first
			orders.second += p.orders.second
		}
	}
	parsers := make([]cellParser, len(profiles))
	for i := range profiles {
		p, c := &profiles[i], &s.columns[i]
		parsers[i] = s.newCellParser(p, marks, orders)
		parsers[i].kind = c.Kind
		c.Notation = parsers[i].notation(p)
		c.ZeroPadded = p.isZeroPadded() && p.numbers == p.values
		c.manyValues = p.hasManyValues()
		c.shortPadded = c.Kind == Number && p.paddedDigits > 0 && !p.hasNonDigit
	}
	return parsers
}

func (s *Source) newCellParser(p *columnProfile, fileMarks, fileOrders votes) cellParser {
	parser := cellParser{profile: p, cellFormat: cellFormat{missing: &s.settings.missing, utc: s.settings.Format1}}
	parser.magnitudes = p.hasMagnitudes() && !s.settings.Format1
	parser.unit = p.inferUnit(parser.magnitudes)
	if s.settings.Format1 && parser.isDuration() {
		parser.unit = ""
	}
	parser.allowsBare = s.settings.Format1 && parser.unit != "%" || Notation{Unit: parser.unit}.AcceptsUnit("")

	parser.decimal = cmp.Or(s.settings.decimal, chooseByVotes[byte](p.marks, fileMarks, '.', ','))
	parser.decimalKnown = parser.decimal != 0
	if !parser.decimalKnown && !s.hasSemicolons {
		parser.decimal = '.'
	}

	parser.order = cmp.Or(s.settings.order, chooseByVotes(p.orders, fileOrders, cell.DayFirst, cell.MonthFirst))
	if parser.order == cell.AnyOrder && p.dates > 0 && p.dottedDates == p.dates {
		parser.order = cell.DayFirst // no country writes the month first with dots
	}
	parser.firstYear = p.years.firstYear(parser.order)
	if s.settings.Format1 {
		parser.firstYear = cell.POSIXFirstYear
	} else if s.settings.order == cell.AnyOrder && p.orders.second == 0 {
		parser.mayBeYearFirst = p.years.suggestsYearFirst()
	}
	return parser
}

// chooseByVotes follows a column's own majority, or else a unanimous file.
func chooseByVotes[T comparable](own, file votes, first, second T) (choice T) {
	if own.total() == 0 && min(file.first, file.second) == 0 {
		own = file
	}
	switch {
	case own.second > own.first:
		return second
	case own.first > 0:
		return first
	}
	return choice
}

// fieldParser returns the parser of f's column, for f's kind and notation.
func (s *Source) fieldParser(parsers []cellParser, f Field) cellParser {
	parser := parsers[f.Column]
	parser.kind = s.resolveKind(f)
	trained := f.Notation
	if trained == nil {
		return parser
	}
	parser.provisional, parser.trained = false, true
	parser.unit, parser.magnitudes, parser.allowsBare = trained.Unit, trained.Magnitudes, trained.AcceptsUnit("")
	parser.firstYear = trained.FirstYear
	parser.mayBeYearFirst = parser.mayBeYearFirst && trained.DateOrder == ""
	// Where the training file and this file's other columns disagree, an ambiguous cell is an error.
	if decimal := decimalNames[trained.Decimal]; decimal != 0 && s.settings.decimal == 0 && parser.profile.marks.total() == 0 {
		parser.decimalKnown = !parser.decimalKnown || parser.decimal == decimal
		parser.decimal = 0
		if parser.decimalKnown {
			parser.decimal = decimal
		}
	}
	switch order := orderNames[trained.DateOrder]; {
	case order == cell.AnyOrder || s.settings.order != cell.AnyOrder:
	case order == cell.YearFirst || parser.order == cell.AnyOrder:
		parser.order = order
	case parser.order != order && parser.profile.orders.total() == 0 && parser.profile.dottedDates == 0:
		parser.order = cell.AnyOrder
	}
	return parser
}
