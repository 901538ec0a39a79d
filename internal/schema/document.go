package schema

import (
	"math"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/descent/descent/internal/block"
)

// maxWordBytes is the length past which a word is truncated.
const maxWordBytes = 40

// A Tokenizer splits text into words and pairs of consecutive words. It serves one goroutine, and its zero value is ready.
type Tokenizer struct {
	text     []byte // the words in lower case, each followed by a space
	starts   []int  // of each word, and then the length of text
	features []int32
}

// isUnspaced reports whether r is of a script that puts no spaces between words.
func isUnspaced(r rune) bool {
	return r >= 0x0E00 && unicode.In(r, unicode.Han, unicode.Hiragana, unicode.Katakana, unicode.Thai, unicode.Lao, unicode.Khmer, unicode.Myanmar)
}

// split finds the words: runs of letters and digits, without their apostrophes, or single characters of an unspaced script.
func (t *Tokenizer) split(document string) {
	if !isASCII(document) {
		document = normalize(document)
	}
	t.text, t.starts = t.text[:0], append(t.starts[:0], 0)
	for _, r := range document {
		switch {
		case 'a' <= r && r <= 'z':
			t.appendLetter(r)
		case r == '\'':
		case r == ' ' || isSeparator(r):
			t.endWord()
		case isUnspaced(r):
			t.endWord()
			t.appendLetter(r)
			t.endWord()
		default:
			t.appendLetter(unicode.ToLower(r))
		}
	}
	t.endWord()
}

func (t *Tokenizer) wordLength() int { return len(t.text) - t.starts[len(t.starts)-1] }

func (t *Tokenizer) appendLetter(r rune) {
	if t.wordLength() < maxWordBytes {
		t.text = utf8.AppendRune(t.text, r)
	}
}

func (t *Tokenizer) endWord() {
	if t.wordLength() > 0 {
		t.text = append(t.text, ' ')
		t.starts = append(t.starts, len(t.text))
	}
}

// VisitTokens calls visit for each word and bigram of a document. A token is valid until the next call.
func (t *Tokenizer) VisitTokens(document string, visit func(token []byte)) {
	t.split(document)
	for i := 1; i < len(t.starts); i++ {
		end := t.starts[i] - len(" ")
		visit(t.text[t.starts[i-1]:end])
		if i > 1 {
			visit(t.text[t.starts[i-2]:end])
		}
	}
}

// CountWords estimates the words of a cell, and those among them that start in lower case after a space.
func CountWords(cell string) (wordCount, lowerCount int) {
	afterSpace := false
	for _, r := range strings.TrimSpace(cell) {
		if afterSpace && unicode.IsLetter(r) || isUnspaced(r) {
			wordCount++
		}
		if afterSpace && unicode.IsLower(r) {
			lowerCount++
		}
		afterSpace = r == ' '
	}
	return wordCount + 1, lowerCount
}

// A Vocabulary gives the TF-IDF features of a Document input. Many goroutines may use one.
type Vocabulary struct {
	indices map[string]int32
	idf     []float32
}

// NewVocabulary indexes the tokens of a Document input.
func NewVocabulary(in *Input) *Vocabulary {
	v := &Vocabulary{make(map[string]int32, len(in.Levels)), in.IDF}
	for i, token := range in.Levels {
		v.indices[token] = int32(i)
	}
	return v
}

// AppendEntries appends the entries of a document to the open sparse row of b, numbered from firstFeature.
// A token that occurs n times has the value (1 + log n)·IDF, and the entries are scaled to a Euclidean norm of 1.
func (v *Vocabulary) AppendEntries[T float32 | float64](b *block.Block[T], t *Tokenizer, document string, firstFeature int32) {
	t.features = t.features[:0]
	t.VisitTokens(document, func(token []byte) {
		if index, found := v.indices[string(token)]; found {
			t.features = append(t.features, index)
		}
	})
	slices.Sort(t.features)
	start, squares := len(b.Values), 0.0
	for rest := t.features; len(rest) > 0; {
		count := 1
		for count < len(rest) && rest[count] == rest[0] {
			count++
		}
		value := float64(v.idf[rest[0]])
		if count > 1 {
			value *= 1 + math.Log(float64(count))
		}
		b.Indices, b.Values = append(b.Indices, firstFeature+rest[0]), append(b.Values, T(value))
		rest, squares = rest[count:], squares+value*value
	}
	scale := T(1 / math.Sqrt(squares))
	for i := start; i < len(b.Values); i++ {
		b.Values[i] *= scale
	}
}
