package table

import (
	"cmp"
	"strconv"
	"strings"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/htmlindex"

	"github.com/descent/descent/internal/advice"
	"github.com/descent/descent/internal/table/cell"
)

func newOptionError(setting advice.Setting, value, expected string) error {
	return advice.Invalid(setting, "%v: give %s", setting.To(value), expected)
}

type headerMode uint8

const (
	headerAuto headerMode = iota
	headerPresent
	headerAbsent
)

// settings are Options, checked and decoded.
type settings struct {
	Options
	delimiter  byte
	decimal    byte
	header     headerMode
	headerLine int
	encoding   encoding.Encoding // nil for UTF-8
	order      cell.Order
	missing    missingSet
}

var (
	delimiterNames = map[string]byte{"tab": '\t', `\t`: '\t', "space": ' ', "spaces": ' ', "whitespace": ' ', "comma": ',', "semicolon": ';', "pipe": '|'}
	decimalNames   = map[string]byte{"": 0, ".": '.', "point": '.', "dot": '.', ",": ',', "comma": ','}
	headerNames    = map[string]headerMode{"": headerAuto, "auto": headerAuto, "yes": headerPresent, "true": headerPresent, "no": headerAbsent, "false": headerAbsent, "none": headerAbsent, "0": headerAbsent}
	orderNames     = map[string]cell.Order{"": cell.AnyOrder, "dmy": cell.DayFirst, "mdy": cell.MonthFirst, "ymd": cell.YearFirst}
)

func newSettings(o Options) (*settings, error) {
	s := &settings{Options: o, missing: newMissingSet(o.NA)}
	var ok bool
	s.decimal, ok = decimalNames[strings.ToLower(o.Decimal)]
	if !ok {
		return nil, newOptionError(advice.Decimal, o.Decimal, `"." or ","`)
	}
	s.order, ok = orderNames[strings.ToLower(o.DateOrder)]
	if !ok {
		return nil, newOptionError(advice.DateOrder, o.DateOrder, "dmy, mdy or ymd")
	}
	return s, cmp.Or(s.setDelimiter(), s.setHeader(), s.setEncoding())
}

func (s *settings) setDelimiter() error {
	d := s.Delimiter
	s.delimiter = delimiterNames[strings.ToLower(d)]
	if s.delimiter != 0 || d == "" {
		return nil
	}
	if len(d) != 1 || strings.ContainsAny(d, "\"\r\n\x00.+-0123456789") {
		return newOptionError(advice.Delimiter, d, `one ASCII character that is no part of a number, "tab" or "space"`)
	}
	s.delimiter = d[0]
	return nil
}

func (s *settings) setHeader() error {
	var ok bool
	s.header, ok = headerNames[strings.ToLower(s.Header)]
	if ok {
		return nil
	}
	line, err := strconv.Atoi(s.Header)
	if err != nil || line < 1 {
		return newOptionError(advice.Header, s.Header, "yes, no, or the number of the line that holds the column names")
	}
	s.header, s.headerLine = headerPresent, line
	return nil
}

func (s *settings) setEncoding() error {
	if s.Encoding == "" {
		return nil
	}
	e, err := htmlindex.Get(s.Encoding)
	if err != nil {
		e, err = htmlindex.Get(strings.ReplaceAll(s.Encoding, "-", "")) // latin-1
	}
	if err != nil {
		return newOptionError(advice.Encoding, s.Encoding, "a name such as utf-8, windows-1252, latin1, utf-16le, shift_jis or gbk")
	}
	if name, _ := htmlindex.Name(e); name != "utf-8" {
		s.encoding = e
	}
	return nil
}
