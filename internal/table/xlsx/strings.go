package xlsx

import (
	"bytes"
	"strconv"
	"unicode/utf16"
	"unicode/utf8"
)

// A stringTable holds a workbook's shared strings, and then the inline strings of the sheets read.
type stringTable struct {
	text []byte
	ends []uint32 // offsets in text
}

// add decodes an ST_Xstring, and returns its index.
func (t *stringTable) add(escaped []byte) int {
	t.text = appendUnescaped(t.text, escaped)
	t.ends = append(t.ends, uint32(len(t.text)))
	return len(t.ends) - 1
}

func (t *stringTable) get(index int) []byte {
	if index == 0 {
		return t.text[:t.ends[0]]
	}
	return t.text[t.ends[index-1]:t.ends[index]]
}

// A UTF-16 code unit that XML cannot hold is written as _x000D_.
const escapeLength = len("_x000D_")

func appendUnescaped(dst, text []byte) []byte {
	for {
		start := bytes.Index(text, []byte("_x"))
		if start < 0 {
			return append(dst, text...)
		}
		dst, text = append(dst, text[:start]...), text[start:]
		r, ok := parseEscape(text)
		if !ok {
			dst, text = append(dst, '_'), text[1:]
			continue
		}
		text = text[escapeLength:]
		low, _ := parseEscape(text)
		if pair := utf16.DecodeRune(r, low); pair != utf8.RuneError {
			r, text = pair, text[escapeLength:]
		}
		dst = utf8.AppendRune(dst, r)
	}
}

// parseEscape returns the code unit of the escape sequence that begins text.
func parseEscape(text []byte) (rune, bool) {
	if len(text) < escapeLength || string(text[:2]) != "_x" || text[escapeLength-1] != '_' {
		return 0, false
	}
	unit, err := strconv.ParseUint(string(text[2:escapeLength-1]), 16, 16)
	return rune(unit), err == nil
}
