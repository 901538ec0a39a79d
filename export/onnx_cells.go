package export

import (
	"math"
	"regexp"
	"strings"

	"github.com/descent/descent/internal/onnx"
	"github.com/descent/descent/internal/schema"
)

// An onnxCellReader implements the primitives that read a column.
type onnxCellReader struct {
	*onnx.Builder
	missing  *missingTokens
	toUTC    bool
	isString map[string]bool // by the name of an input
}

const (
	numberPattern = `[+-]?(\d{1,100}\.?\d{0,100}|\.\d{1,100})([eE][+-]?\d\d?)?`
	clockPattern  = `([01]\d|2[0-3]):[0-5]\d(:[0-5]\d(\.\d+)?)?`
	dayPattern    = `\d{4}-((0[1-9]|1[0-2])-(0[1-9]|1\d|2[0-8])|(0[13-9]|1[0-2])-(29|30)|(0[13578]|1[02])-31)`
	leapPattern   = `(\d\d(0[48]|[2468][048]|[13579][26])|([02468][048]|[13579][26])00)-02-29`
	datePattern   = `(` + dayPattern + `|` + leapPattern + `)([T ]` + clockPattern + `(Z|[+-]\d\d:\d\d)?)?`
)

func (r *onnxCellReader) matches(text onnx.Value, pattern string) onnx.Value {
	return r.ApplyWith("RegexFullMatch", onnx.Attributes{}.Text("pattern", pattern), text)
}

// split returns the first count fields of text, of which the last holds the rest. Absent ones are empty.
// An empty delimiter stands for a run of spaces, and removes outer spaces.
func (r *onnxCellReader) split(text onnx.Value, delimiter string, count int) []onnx.Value {
	parts := r.ApplyWith("StringSplit", onnx.Attributes{}.Text("delimiter", delimiter).Int("maxsplit", count-1), text)
	padding := r.Apply("Expand", r.Text(""), r.Concat(0, r.Apply("Shape", text), r.Ints(count)))
	padded := r.Concat(1, parts, padding) // parts is only as wide as the batch needs
	fields := make([]onnx.Value, count)
	for i := range fields {
		fields[i] = r.ApplyWith("Gather", onnx.Attributes{}.Int("axis", 1), padded, r.Int(i))
	}
	return fields
}

func (r *onnxCellReader) trim(text onnx.Value) onnx.Value { return r.split(text, "", 1)[0] }

func (r *onnxCellReader) cutBefore(text onnx.Value, delimiter string) onnx.Value {
	return r.split(text, delimiter, 2)[0]
}

func (r *onnxCellReader) isMissing(c *column) onnx.Value {
	var missing onnx.Value
	if r.isString[c.Name] {
		words := r.missing.listValueWords()
		for i, word := range words {
			words[i] = regexp.QuoteMeta(word)
		}
		missing = r.matches(onnx.Value(c.Name), `(?i) *(`+strings.Join(words, "|")+`) *`)
	} else {
		missing = r.Apply("IsNaN", onnx.Value(c.Name))
	}
	for _, number := range r.missing.numbers {
		if c.Kind == schema.Number {
			missing = r.Apply("Or", missing, r.Apply("Equal", r.readCell(c), r.Number(number)))
		}
	}
	return missing
}

func (r *onnxCellReader) readCell(c *column) onnx.Value {
	switch {
	case c.Kind == schema.Time:
		return r.parseValid(c, datePattern, "1970-01-01", r.parseDate)
	case c.Kind == schema.Clock:
		return r.parseValid(c, `(\d:[0-5]\d(:[0-5]\d(\.\d+)?)?|`+clockPattern+`)`, "0:00", r.parseClock)
	case r.isString[c.Name]:
		return r.parseValid(c, numberPattern, "0", func(text onnx.Value) onnx.Value { return r.Cast(text, onnx.Double) })
	}
	return onnx.Value(c.Name)
}

// parseValid gives NaN for a cell that does not match pattern. A cast of such a cell would fail the whole batch.
func (r *onnxCellReader) parseValid(c *column, pattern, placeholder string, parse func(text onnx.Value) onnx.Value) onnx.Value {
	text := r.trim(onnx.Value(c.Name))
	valid := r.matches(text, pattern)
	return r.Apply("Where", valid, parse(r.Apply("Where", valid, text, r.Text(placeholder))), r.Number(math.NaN()))
}

// parseField converts digits, and takes an empty field for 0.
func (r *onnxCellReader) parseField(digits onnx.Value) onnx.Value {
	return r.Cast(r.Apply("StringConcat", r.Text("0"), digits), onnx.Double)
}

// addScaled returns sum + factor·x.
func (r *onnxCellReader) addScaled(sum onnx.Value, factor float64, x onnx.Value) onnx.Value {
	return r.Apply("Add", sum, r.Apply("Mul", x, r.Number(factor)))
}

// parseClock returns the seconds of h:mm[:ss], or 0 for empty text.
func (r *onnxCellReader) parseClock(text onnx.Value) onnx.Value {
	fields := r.split(text, ":", 3)
	return r.addScaled(r.addScaled(r.parseField(fields[2]), 60, r.parseField(fields[1])), 3600, r.parseField(fields[0]))
}

// parseDate returns the seconds since 1970 of text that matches datePattern.
func (r *onnxCellReader) parseDate(text onnx.Value) onnx.Value {
	byPlus := r.split(r.cutBefore(text, "Z"), "+", 2)
	byMinus := r.split(byPlus[0], "-", 4)
	byT := r.split(byMinus[2], "T", 2)
	bySpace := r.split(byT[0], " ", 2)
	days := r.countDays(r.parseField(byMinus[0]), r.parseField(byMinus[1]), r.parseField(bySpace[0]))
	seconds := r.addScaled(r.parseClock(r.Apply("StringConcat", byT[1], bySpace[1])), 86400, days)
	if r.toUTC {
		return r.Apply("Add", seconds, r.Apply("Sub", r.parseClock(byMinus[3]), r.parseClock(byPlus[1])))
	}
	return seconds
}

// countDays returns the days since 1970 of a Gregorian date. It starts years in March, so that a leap day is last.
func (r *onnxCellReader) countDays(year, month, day onnx.Value) onnx.Value {
	const daysBeforeEpoch = 719469
	floorDivide := func(x onnx.Value, divisor float64) onnx.Value {
		return r.Apply("Floor", r.Apply("Div", x, r.Number(divisor)))
	}
	month = r.Apply("Sub", month, r.Number(3))
	carry := floorDivide(month, 12)
	year, month = r.Apply("Add", year, carry), r.addScaled(month, -12, carry)
	leapDays := r.Apply("Add", r.Apply("Sub", floorDivide(year, 4), floorDivide(year, 100)), floorDivide(year, 400))
	dayOfYear := r.Apply("Add", floorDivide(r.addScaled(r.Number(2), 153, month), 5), day)
	return r.Apply("Sub", r.addScaled(r.Apply("Add", leapDays, dayOfYear), 365, year), r.Number(daysBeforeEpoch))
}
