package xlsx

import (
	"math"
	"regexp"
	"strings"
	"sync"

	"github.com/descent/descent/internal/table/cell"
)

// A numberFormat is what a cell style says about the meaning of a stored number.
type numberFormat struct {
	cellType Type
	// alternate replaces cellType for a value on the other side of one day: a Clock
	// below it, a Time from it on. It is Blank if the value does not matter.
	alternate Type
	minDigits int // of a code that is padded with zeros, such as 00000
}

var (
	// Built-in formats 34, 35 and 52 to 56 show a date or a time, depending on the locale.
	dateOrClockFormat = numberFormat{cellType: Time, alternate: Clock}
	// Excel gives mm:ss.0 to imported timestamps with fractional seconds, as well as to lap times.
	minutesFormat = numberFormat{cellType: Duration, alternate: Time}
)

func (b *Book) readStyles(part string) error {
	var styles struct {
		Formats []struct {
			ID   int    `xml:"numFmtId,attr"`
			Code string `xml:"formatCode,attr"`
		} `xml:"numFmts>numFmt"`
		Cells []struct {
			FormatID int `xml:"numFmtId,attr"`
		} `xml:"cellXfs>xf"`
	}
	if err := b.unmarshalPart(part, &styles); err != nil {
		return err
	}
	custom := map[int]numberFormat{}
	for _, f := range styles.Formats {
		custom[f.ID] = parseFormatCode(f.Code)
	}
	for _, style := range styles.Cells {
		format, ok := custom[style.FormatID]
		if !ok {
			format = getBuiltInFormat(style.FormatID)
		}
		b.formats = append(b.formats, format)
	}
	return nil
}

var (
	literalPattern = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`"[^"]*"|[\\_*].|general|standard|am/pm`) })
	elapsedPattern = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`\[(h+|m+|s+)]`) })
	// Brackets hold a colour, a condition or a locale.
	bracketPattern = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`\[[^]]*]`) })
)

func parseFormatCode(code string) numberFormat {
	if len(code) > 1 && strings.Trim(code, "0") == "" {
		return numberFormat{cellType: Number, minDigits: len(code)}
	}
	code = literalPattern().ReplaceAllString(strings.ToLower(code), "")
	if elapsedPattern().MatchString(code) {
		return numberFormat{cellType: Duration}
	}
	code = bracketPattern().ReplaceAllString(code, "")
	switch {
	case strings.ContainsAny(code, "ydปว") || strings.Contains(code, "mmm"):
		return numberFormat{cellType: Time}
	case strings.ContainsAny(code, "hช"):
		return numberFormat{cellType: Clock}
	case strings.Contains(code, ":s") || strings.Contains(code, "ss"):
		return minutesFormat
	case strings.Contains(code, "%"):
		return numberFormat{cellType: Percent}
	}
	return numberFormat{cellType: Number}
}

// getBuiltInFormat follows ECMA-376 Part 1, 18.8.30. IDs from 59 on are Thai.
func getBuiltInFormat(id int) numberFormat {
	switch id {
	case 9, 10, 67, 68:
		return numberFormat{cellType: Percent}
	case 14, 15, 16, 17, 22, 27, 28, 29, 30, 31, 36, 50, 51, 54, 57, 58, 71, 72, 73, 74, 77, 81:
		return numberFormat{cellType: Time}
	case 18, 19, 20, 21, 32, 33, 75, 76:
		return numberFormat{cellType: Clock}
	case 34, 35, 52, 53, 55, 56:
		return dateOrClockFormat
	case 45, 47, 78, 80:
		return minutesFormat
	case 46, 79:
		return numberFormat{cellType: Duration}
	}
	return numberFormat{cellType: Number}
}

const (
	maxSerialDay = 2958466 // 1 January 10000
	// Serial numbers of 1 January 1970 in the two date systems.
	unixEpoch1900, unixEpoch1904 = 25569, 24107
	// The 1900 system counts a 29 February 1900, which did not exist.
	falseLeapDay = 60
)

// convertNumber returns the type and value of a number that is stored with the given format.
func (b *Book) convertNumber(stored float64, format numberFormat) (Type, float64) {
	cellType := format.cellType
	if format.alternate == Clock && stored < 1 || format.alternate == Time && stored >= 1 {
		cellType = format.alternate
	}
	switch {
	case cellType == Number || cellType == Percent:
		return cellType, stored
	case math.Abs(stored) >= maxSerialDay || stored < 0 && cellType != Duration:
		return Number, stored
	}
	// A spreadsheet shows milliseconds at most, and a serial number has few digits beyond them.
	milliseconds := math.Round(stored * cell.SecondsPerDay * 1e3)
	switch cellType {
	case Clock:
		milliseconds = math.Mod(milliseconds, cell.SecondsPerDay*1e3)
	case Time:
		milliseconds -= b.getUnixEpoch(stored) * cell.SecondsPerDay * 1e3
	}
	return cellType, milliseconds / 1e3
}

func (b *Book) getUnixEpoch(serial float64) float64 {
	switch {
	case b.date1904:
		return unixEpoch1904
	case serial < falseLeapDay:
		return unixEpoch1900 - 1
	}
	return unixEpoch1900
}
