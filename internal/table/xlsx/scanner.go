package xlsx

import (
	"bytes"
	"errors"
	"html"
	"io"
	"slices"

	"github.com/descent/descent/internal/table/unpack"
)

const maxTokenBytes = 16 << 20

var (
	errTruncatedTag = errors.New("its XML ends within a tag")
	errLongToken    = errors.New("its XML has a tag or a text of over 16 MiB")
)

// A scanner iterates over the tags of a large part, many times faster than
// encoding/xml. It allocates nothing for a tag, and does not check that tags nest.
type scanner struct {
	source io.Reader
	buffer []byte
	rest   []byte // of the buffer
	err    error  // io.EOF once the source has no more

	// These are valid until the next call of next.
	text       []byte // between the last tag and this one
	cdata      []byte // the content of a CDATA section
	name       []byte // without a prefix; empty for a comment or a CDATA section
	attributes []byte
	opens      bool
	closes     bool // an empty tag does both
}

func newScanner(r io.Reader) *scanner { return &scanner{source: r, buffer: make([]byte, 64<<10)} }

// next moves to the next tag, and reports whether there is one.
func (s *scanner) next() bool {
	for !s.parseTag() {
		switch {
		case s.err == io.EOF && bytes.IndexByte(s.rest, '<') >= 0: //nolint:errorlint // a reader returns io.EOF itself
			s.err = errTruncatedTag
		case len(s.rest) >= maxTokenBytes:
			s.err = errLongToken
		}
		if s.err != nil {
			return false
		}
		if 2*len(s.rest) > len(s.buffer) {
			s.buffer = make([]byte, 2*len(s.buffer))
		}
		kept := copy(s.buffer, s.rest)
		var n int
		n, s.err = unpack.Fill(s.source, s.buffer[kept:])
		s.rest = s.buffer[:kept+n]
	}
	return true
}

// readError is why next returned false, unless that was the end.
func (s *scanner) readError() error {
	if s.err == io.EOF { //nolint:errorlint // a reader returns io.EOF itself
		return nil
	}
	return s.err
}

// parseTag consumes the next tag, if the buffer has all of it.
func (s *scanner) parseTag() bool {
	b, i := s.rest, 0
	for i < len(b) && b[i] != '<' {
		i++
	}
	if i+1 >= len(b) {
		return false
	}
	s.text, s.cdata, s.opens = b[:i], nil, b[i+1] != '/'
	if b[i+1] == '!' || b[i+1] == '?' {
		return s.parseSpecialMarkup(b[i:])
	}
	i++
	if !s.opens {
		i++
	}
	start := i
	for ; i < len(b) && b[i] > ' ' && b[i] != '>' && b[i] != '/'; i++ {
		if b[i] == ':' {
			start = i + 1
		}
	}
	s.name, start = b[start:i], i
	for ; i < len(b) && b[i] != '>'; i++ {
		if quote := b[i]; quote == '"' || quote == '\'' {
			for i++; i < len(b) && b[i] != quote; {
				i++
			}
		}
	}
	if i >= len(b) {
		return false
	}
	s.attributes, s.closes, s.rest = b[start:i], !s.opens || b[i-1] == '/', b[i+1:]
	return true
}

// parseSpecialMarkup consumes the comment, CDATA section or declaration that begins b.
func (s *scanner) parseSpecialMarkup(b []byte) (found bool) {
	var rest []byte
	if inside, ok := bytes.CutPrefix(b, []byte("<![CDATA[")); ok {
		s.cdata, rest, found = bytes.Cut(inside, []byte("]]>"))
	} else if inside, ok := bytes.CutPrefix(b, []byte("<!--")); ok {
		_, rest, found = bytes.Cut(inside, []byte("-->"))
	} else if b[1] == '?' {
		_, rest, found = bytes.Cut(b, []byte("?>"))
	} else {
		_, rest, found = bytes.Cut(b, []byte(">"))
	}
	if found {
		s.name, s.rest = nil, rest
	}
	return found
}

func (s *scanner) isStart(name string) bool { return s.opens && string(s.name) == name }

// nextInside moves to the next tag, and reports whether it lies inside the open element of the given name.
func (s *scanner) nextInside(name string) bool {
	return (!s.closes || string(s.name) != name) && s.next() && (s.opens || string(s.name) != name)
}

// nextAttribute consumes the tag's next attribute. Its name is empty if there is none.
func (s *scanner) nextAttribute() (name, value []byte) {
	b, i := s.attributes, 0
	for i < len(b) && b[i] <= ' ' {
		i++
	}
	start := i
	for i < len(b) && b[i] > ' ' && b[i] != '=' {
		i++
	}
	name = b[start:i]
	for i < len(b) && b[i] != '"' && b[i] != '\'' {
		i++
	}
	for end := i + 1; end < len(b); end++ {
		if b[end] == b[i] {
			s.attributes = b[end+1:]
			return name, b[i+1 : end]
		}
	}
	return nil, nil
}

// findAttribute consumes the tag's attributes up to the one of the given name, and returns its value or nil.
func (s *scanner) findAttribute(name string) []byte {
	for {
		found, value := s.nextAttribute()
		if len(found) == 0 {
			return nil
		}
		if string(found) == name {
			return value
		}
	}
}

// appendContent appends the text of the element that has just begun, and moves to the tag after that.
func (s *scanner) appendContent(dst []byte) []byte {
	for more := !s.closes; more && s.next(); more = len(s.name) == 0 {
		if slices.Contains(s.text, '&') {
			dst = append(dst, html.UnescapeString(string(s.text))...)
		} else {
			dst = append(dst, s.text...)
		}
		dst = append(dst, s.cdata...)
	}
	return dst
}

// appendRichText appends the runs of text in the element of the given name, without their phonetic guides.
func (s *scanner) appendRichText(dst []byte, name string) []byte {
	for s.nextInside(name) {
		if s.isStart("t") {
			dst = s.appendContent(dst)
		}
		for inPhonetic := s.isStart("rPh"); inPhonetic; {
			inPhonetic = s.nextInside("rPh")
		}
	}
	return dst
}
