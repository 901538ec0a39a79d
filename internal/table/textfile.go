package table

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"time"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/descent/descent/internal/advice"
	"github.com/descent/descent/internal/table/lex"
	"github.com/descent/descent/internal/table/unpack"
)

const (
	headBytes  = 64 << 10  // what sniffing looks at, unless lines are long
	headLines  = 24        // how many lines it needs
	chunkBytes = 256 << 10 // with its index and values, a chunk stays in a core's own cache
)

const byteOrderMark = "\ufeff"

// A textFile is an input that holds lines of text.
type textFile struct {
	source        *Source
	input         *input
	needsDecoding bool   // the content is not UTF-8
	bomLength     int64  // bytes to skip, if it is
	lineNoun      string // what messages call a line

	head            []byte  // the first whole lines, as UTF-8, until the file is open
	fitsInHead      bool    // there are no more
	headFraction    float64 // of the file that head covers, or 0 if unknown
	chunkLength     int     // how many bytes a worker takes at a time
	syntax          lex.Syntax
	header          []byte // the line that names the columns, if any
	dataOffset      int    // where in head the rows begin
	linesBeforeData int    // lines before that
}

func (s *settings) newDecoder() transform.Transformer {
	if s.encoding == nil {
		return unicode.BOMOverride(transform.Nop)
	}
	return unicode.BOMOverride(s.encoding.NewDecoder())
}

// openText reads the first lines of in, whose content begins with magic.
// Without magic, it is known to be UTF-8.
func openText(s *Source, in *input, magic []byte) (*textFile, error) {
	t := &textFile{source: s, input: in, lineNoun: "line"}
	// Text that decoding only strips of a byte-order mark is read in place.
	first := magic[:min(len(magic), len(byteOrderMark))]
	rest := bytes.TrimPrefix(first, []byte(byteOrderMark))
	decoded, _, _ := transform.Bytes(s.settings.newDecoder(), first)
	t.needsDecoding = len(first) > 0 && (s.settings.encoding != nil || !bytes.Equal(decoded, rest))
	t.bomLength = int64(len(first) - len(rest))
	for size := headBytes; ; size *= 4 {
		if err := t.readHead(size); err != nil {
			return nil, err
		}
		lines := lex.CountLines(t.head)
		comments, _ := skipComments(t.head)
		if t.fitsInHead || lines >= comments+headLines+s.settings.headerLine || size >= maxLineBytes/4 && lines >= 2 {
			t.chunkLength = t.chooseChunkLength()
			return t, nil
		}
		if size > maxLineBytes {
			return nil, s.wrapWithLocation(t.lineNoun, lines+1, noColumn, errLongLine)
		}
	}
}

func (t *textFile) readHead(size int) error {
	size = min(size, 2*maxLineBytes)
	if t.isSeekable() {
		size = int(min(int64(size), t.input.size+1))
	}
	stream, err := t.openStream(t.input.peeked, unpack.None)
	if err != nil {
		return err
	}
	defer stream.Close()
	head := make([]byte, size+1+lex.Padding)
	n, whole, err := readFull(stream, head[:size])
	head = head[:n]
	if err != nil {
		return err
	}
	if looksBinary(head) {
		return fmt.Errorf("it is binary, in no format that descent reads; if it is UTF-16 text, give %v", advice.Encoding.To("utf-16le"))
	}
	t.head, t.fitsInHead, t.headFraction = ensureLineEnd(head), whole, 1
	if !whole {
		t.head = head[:lex.Syntax{}.CompleteLength(head)]
		t.headFraction = max(0, float64(stream.stored.count.Load())/float64(t.input.size)*float64(len(t.head))/float64(size))
	}
	return nil
}

// looksBinary reports whether head has more control characters than text ever does.
func looksBinary(head []byte) bool {
	head = head[:min(len(head), 1024)]
	controls, runs := 0, 0
	for i, c := range head {
		if c < '\t' && c != 1 || c > '\r' && c < 0x1a {
			controls++
			if i == 0 || head[i-1] != c {
				runs++ // exports pad text with runs of NULs
			}
		}
	}
	return runs > 2 && runs*20 > len(head) || controls > 0 && controls == len(head)
}

func ensureLineEnd(text []byte) []byte {
	if len(text) > 0 && !lex.IsLineEnd(text[len(text)-1]) {
		return append(text, '\n')
	}
	return text
}

// isSeekable reports whether workers can read the text at any offset.
func (t *textFile) isSeekable() bool {
	return t.input.isPlainFile() && !t.needsDecoding
}

// spinDuration is how long a worker polls the lock: not at all if the core is
// needed by the process that fills a pipe.
func (t *textFile) spinDuration() time.Duration {
	if t.isSeekable() {
		return defaultSpinDuration
	}
	return 0
}

// openStream returns the text of the input from its start, given that as it is stored or as it was peeked at.
func (t *textFile) openStream(stored io.ReaderAt, codec unpack.Codec) (*stream, error) {
	s, err := newStream(stored, codec)
	if err != nil {
		return nil, err
	}
	if t.needsDecoding {
		s.content = transform.NewReader(bufio.NewReaderSize(s.content, headBytes), t.source.settings.newDecoder())
		return s, nil
	}
	_, err = readUpTo(s, int(t.bomLength))
	return s, err
}

// estimateRows extrapolates from the lines of the head.
func (t *textFile) estimateRows() int {
	if t.headFraction == 0 || !t.fitsInHead && t.input.codec != unpack.None {
		return 0 // a decompressor reads too far ahead to tell
	}
	return int(float64(lex.CountLines(t.head[t.dataOffset:])) / t.headFraction)
}

// chooseChunkLength is larger where lines are long.
func (t *textFile) chooseChunkLength() int {
	const fewestRows, largest = 16, 2 << 20
	if t.fitsInHead {
		return min(len(t.head)+1, largest)
	}
	line := len(t.head) / max(1, lex.CountLines(t.head))
	return min(max(chunkBytes, fewestRows*line), largest)
}

// findRecordStart returns the start of the record that holds the byte at offset, in a
// seekable file whose rows begin at first.
func (t *textFile) findRecordStart(first, offset int64) (int64, error) {
	for back := int64(2 * maxCellBytes); ; back *= 2 {
		from := max(first, offset-back)
		window := make([]byte, offset-from)
		if _, _, err := readFull(io.NewSectionReader(t.input.stored, from, offset-from), window); err != nil {
			return 0, err
		}
		known := 0
		if from > first {
			known = t.findUnquotedOffset(window)
		}
		if known >= 0 {
			if n := t.syntax.CompleteLength(window[known:]); n > 0 || from == first {
				return from + int64(known+n), nil
			}
		}
		if back > 4*maxLineBytes {
			return 0, errors.New("it cannot be divided between processes: a line is too long, or its quotes are unclear")
		}
	}
}

// findUnquotedOffset returns an offset in the first part of window that is neither
// within quotes nor just before one, or -1.
func (t *textFile) findUnquotedOffset(window []byte) int {
	part := window[:min(len(window), maxCellBytes+2)]
	known := t.syntax.FindUnquotedOffset(part)
	if known < 0 && (!t.syntax.Quotes || bytes.IndexByte(part, '"') < 0) {
		return len(part) - 1 // no cell is as long as this
	}
	if known < 0 {
		return -1
	}
	// What follows a closing quote up to the next separator is ordinary.
	n := bytes.IndexAny(window[known:], string(t.syntax.Delimiters[:])+"\r\n")
	if n < 0 {
		return -1
	}
	return known + n
}
