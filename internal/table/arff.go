package table

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/descent/descent/internal/table/cell"
)

var (
	errARFFHeader = errors.New("invalid ARFF header")
	errARFFRecord = errors.New("invalid ARFF record")
)

// An arffAttribute is the declaration of one column of a Weka ARFF file.
type arffAttribute struct {
	name       string
	kind       Kind            // Empty for strings, whose kind is inferred
	levels     map[string]bool // of a nominal attribute
	firstLevel []byte          // which a sparse record omits
	dateLayout string
}

// isARFF reports whether the first line of text that is no comment declares a relation.
func isARFF(text []byte) bool {
	for ; len(text) > 0; text = text[skipLines(text, 1):] {
		line := cell.Trim(text[:skipLines(text, 1)])
		if len(line) > 0 && line[0] != '%' {
			tokens := arffScanner{rest: line}
			return strings.EqualFold(string(tokens.readWord()), "@relation")
		}
	}
	return false
}

func openARFF(text *textFile) (format, error) {
	attributes, err := readARFFHeader(text)
	if err != nil {
		return nil, err
	}
	text.syntax = lineSyntax
	file := &lineFile{Source: text.source, text: text, newDecoder: func() recordDecoder { return arffDecoder(attributes) }}
	schema := typedSchema{missing: &file.settings.missing}
	for _, a := range attributes {
		schema.addColumn(typedColumn{name: a.name, kind: a.kind, categorical: a.levels != nil})
	}
	file.estimatedRows = text.estimateRows()
	file.limitChunkSize(len(attributes))
	if slices.ContainsFunc(attributes, func(a arffAttribute) bool { return a.kind == Empty }) {
		err = file.survey(func(_ recordDecoder, cells []typedCell) error {
			for i := range cells {
				schema.addCell(int(cells[i].column), &cells[i])
			}
			return nil
		})
	}
	if err != nil {
		return nil, err
	}
	file.parsers, err = schema.applyTo(file.Source)
	return file, err
}

// readARFFHeader parses the lines up to @data, and makes the text's rows start below them.
func readARFFHeader(text *textFile) ([]arffAttribute, error) {
	var attributes []arffAttribute
	for size := headBytes; ; {
		if text.dataOffset == len(text.head) {
			if text.fitsInHead || size > maxLineBytes {
				return nil, fmt.Errorf("%w: there is no @data line in the first %d MiB", errARFFHeader, maxLineBytes>>20)
			}
			size = 4 * max(size, len(text.head))
			if err := text.readHead(size); err != nil {
				return nil, err
			}
			continue
		}
		line := text.head[text.dataOffset:]
		line = line[:skipLines(line, 1)]
		text.dataOffset += len(line)
		text.linesBeforeData++
		tokens := arffScanner{rest: line}
		var err error
		switch keyword := strings.ToLower(string(tokens.readWord())); {
		case keyword == "@attribute" && len(attributes) == maxColumns:
			return nil, errTooWide
		case keyword == "@attribute":
			attributes = append(attributes, arffAttribute{})
			err = attributes[len(attributes)-1].parseDeclaration(&tokens)
		case keyword == "@data" && len(attributes) > 0:
			return attributes, nil
		case keyword != "@relation" && (keyword != "" || !tokens.atEnd()):
			err = fmt.Errorf("expected @attribute, got %s", quoteCell(cell.Trim(line)))
		}
		if err != nil {
			return nil, text.source.wrapWithLocation("line", text.linesBeforeData, noColumn, fmt.Errorf("%w: %w", errARFFHeader, err))
		}
	}
}

func (a *arffAttribute) parseDeclaration(tokens *arffScanner) error {
	name := tokens.readWord()
	if !utf8.Valid(name) {
		return newEncodingError(name)
	}
	a.name = string(name)
	if tokens.consume('{') {
		return a.parseLevels(tokens)
	}
	typeName := strings.ToLower(string(tokens.readWord()))
	switch {
	case strings.HasPrefix(typeName, "real") || strings.HasPrefix(typeName, "integer") || typeName == "numeric": // a range may follow
		a.kind = Number
	case typeName == "date":
		a.dateLayout = convertDatePattern(string(tokens.readWord()))
		if a.dateLayout != "" {
			a.kind = Time
		}
	case typeName != "string":
		return fmt.Errorf("attribute %s has the type %q, expected numeric, string, date or {levels}", quoteCell(name), typeName)
	}
	return tokens.err
}

func (a *arffAttribute) parseLevels(tokens *arffScanner) error {
	a.kind, a.levels = Text, map[string]bool{}
	for !tokens.consume('}') {
		level, ok := tokens.readValue()
		if !ok {
			return fmt.Errorf("the levels of attribute %q do not end with }", a.name)
		}
		if len(a.levels) == 0 {
			a.firstLevel = bytes.Clone(level)
		}
		a.levels[string(level)] = true
		tokens.consume(',')
	}
	return nil
}

// javaDateFields maps the fields of Java's SimpleDateFormat to those of time.Parse, which
// also accepts fractional seconds. Two-digit years are absent: the column decides their century.
var javaDateFields = map[string]string{
	"yyyy": "2006", "M": "1", "MM": "01", "MMM": "Jan", "MMMM": "January", "d": "2", "dd": "02", "EEE": "Mon", "EEEE": "Monday",
	"H": "15", "HH": "15", "h": "3", "hh": "03", "m": "4", "mm": "04", "s": "5", "ss": "05", "SSS": "999", "a": "PM",
	"z": "MST", "Z": "Z0700", "X": "Z07", "XX": "Z0700", "XXX": "Z07:00",
}

// convertDatePattern returns the layout of a SimpleDateFormat pattern, or "" if the
// values are to be inferred as strings. That includes ARFF's default, ISO 8601.
func convertDatePattern(pattern string) string {
	if !strings.Contains(pattern, "yyyy") {
		return ""
	}
	var layout strings.Builder
	for quoted := false; pattern != ""; {
		c := pattern[0]
		run := pattern[:len(pattern)-len(strings.TrimLeft(pattern, pattern[:1]))]
		if run == "" { // part of a multi-byte character
			run = pattern[:1]
		}
		pattern = pattern[len(run):]
		field, known := javaDateFields[run]
		switch isLetter := (c|0x20)-'a' < 26; {
		case c == '\'':
			quoted = !quoted
		case quoted || !isLetter:
			layout.WriteString(run)
		case known:
			layout.WriteString(field)
		default:
			return ""
		}
	}
	return layout.String()
}

// An arffDecoder parses the dense and sparse records of a file with these attributes.
type arffDecoder []arffAttribute

func (d arffDecoder) appendCells(cells []typedCell, line []byte) ([]typedCell, bool, error) {
	tokens := arffScanner{rest: line}
	if tokens.atEnd() {
		return cells, false, nil
	}
	start := len(cells)
	cells = slices.Grow(cells, len(d))[:start+len(d)]
	var err error
	if tokens.consume('{') {
		err = d.parseSparse(cells[start:], &tokens)
	} else {
		err = d.parseDense(cells[start:], &tokens)
	}
	tokens.consume(',')
	switch {
	case tokens.err != nil:
		err = tokens.err
	case err == nil && tokens.consume('{'):
		err = errors.New("instance weights are not supported: move them to an attribute")
	case err == nil && !tokens.atEnd():
		err = fmt.Errorf("it has more values than the %d attributes", len(d))
	}
	if err != nil {
		return nil, false, fmt.Errorf("%w: %w", errARFFRecord, err)
	}
	return cells, true, nil
}

func (d arffDecoder) parseDense(record []typedCell, tokens *arffScanner) error {
	for column := range record {
		if column > 0 {
			tokens.consume(',')
		}
		if err := d.parseValue(&record[column], column, tokens); err != nil {
			return err
		}
	}
	return nil
}

// parseSparse reads INDEX VALUE pairs. An omitted number is 0, and an omitted nominal value is the first level.
func (d arffDecoder) parseSparse(record []typedCell, tokens *arffScanner) error {
	for column, a := range d {
		record[column] = typedCell{kind: a.kind, column: int32(column), text: a.firstLevel}
	}
	for previous := -1; !tokens.consume('}'); tokens.consume(',') {
		word := tokens.readWord()
		column, err := strconv.Atoi(string(word))
		if err != nil || column <= previous || column >= len(d) {
			return fmt.Errorf("expected } or an attribute index from %d to %d, got %s", previous+1, len(d)-1, quoteCell(word))
		}
		if err := d.parseValue(&record[column], column, tokens); err != nil {
			return err
		}
		previous = column
	}
	return nil
}

func (d arffDecoder) parseValue(c *typedCell, column int, tokens *arffScanner) error {
	a := &d[column]
	text, ok := tokens.readValue()
	*c = typedCell{kind: Text, column: int32(column), text: text}
	switch {
	case !ok:
		return fmt.Errorf("attribute %q has no value: write ? if it is missing", a.name)
	case string(text) == "?" && !tokens.quoted:
		c.kind = Empty
	case a.levels != nil && !a.levels[string(text)]:
		return fmt.Errorf("%s is not a declared level of attribute %q", quoteCell(text), a.name)
	case a.kind == Number:
		if value, ok := cell.ParseFloat(text, '.'); ok {
			c.kind, c.value, c.text = Number, value, nil
		}
	case a.kind == Time:
		t, err := time.Parse(a.dateLayout, string(text))
		if err != nil {
			return fmt.Errorf("%s does not match the date format of attribute %q", quoteCell(text), a.name)
		}
		_, offset := t.Zone()
		c.kind, c.value = Time, float64(t.Unix()+int64(offset))+float64(t.Nanosecond())/1e9
	}
	return nil
}

// An arffScanner splits one line into tokens. A % outside quotes starts a comment.
type arffScanner struct {
	rest   []byte
	quoted bool // the last token was in quotes
	err    error
}

func (s *arffScanner) atEnd() bool {
	for len(s.rest) > 0 && s.rest[0] <= ' ' {
		s.rest = s.rest[1:]
	}
	return len(s.rest) == 0 || s.rest[0] == '%'
}

// consume skips the given punctuation, and reports whether it was next.
func (s *arffScanner) consume(c byte) bool {
	if s.atEnd() || s.rest[0] != c {
		return false
	}
	s.rest = s.rest[1:]
	return true
}

// readValue is readWord, and reports whether there was a token.
func (s *arffScanner) readValue() ([]byte, bool) {
	word := s.readWord()
	return word, len(word) > 0 || s.quoted
}

// readWord returns the next token without its quotes, or nothing before punctuation.
func (s *arffScanner) readWord() []byte {
	s.quoted = !s.atEnd() && (s.rest[0] == '\'' || s.rest[0] == '"')
	if s.quoted {
		return s.readQuoted()
	}
	length := 0
	for _, c := range s.rest {
		if c <= ' ' || c == ',' || c == '{' || c == '}' || c == '%' {
			break
		}
		length++
	}
	word := s.rest[:length]
	s.rest = s.rest[length:]
	return word
}

var arffEscapes = strings.NewReplacer(`\n`, "\n", `\r`, "\r", `\t`, "\t", `\\`, `\`, `\'`, `'`, `\"`, `"`, `\%`, `%`)

func (s *arffScanner) readQuoted() []byte {
	for end := 1; end < len(s.rest); end++ {
		switch s.rest[end] {
		case '\\':
			end++
		case s.rest[0]:
			word := s.rest[1:end]
			s.rest = s.rest[end+1:]
			if slices.Contains(word, '\\') {
				return []byte(arffEscapes.Replace(string(word)))
			}
			return word
		}
	}
	s.rest, s.quoted, s.err = nil, false, errors.New("a quote is not closed")
	return nil
}
