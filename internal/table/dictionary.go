package table

import (
	"encoding/binary"
	"hash/maphash"
	"math"
	"math/bits"
	"unicode/utf8"

	"golang.org/x/text/unicode/norm"

	"github.com/descent/descent/internal/table/lex"
)

const (
	keyBytes         = 32      // cells up to this long are compared as four words
	maxCachedEntries = 1 << 14 // entries that a worker caches between blocks, over all fields
)

// keyMasks[n] keeps the first n bytes of a key.
var keyMasks = func() (masks [keyBytes + 1][4]uint64) {
	for n := range masks {
		for i := range n {
			masks[n][i/8] |= 0xff << (i % 8 * 8)
		}
	}
	return masks
}()

// A dictionaryEntry caches one distinct raw cell.
type dictionaryEntry struct {
	key    [4]uint64 // its first bytes
	hash   uint64
	length int32
	block  int32   // the last block in which it appeared
	code   float64 // there
}

// A dictionary numbers the levels of one field within each block. It caches
// raw cells between blocks, so that a cell seen before is neither cleaned nor copied.
type dictionary struct {
	slots      []int32 // an open hash table of indices into entries, from 1
	entries    []dictionaryEntry
	texts      []struct{ raw, level string } // the level is empty for a missing cell
	block      int32
	levels     []string
	codes      map[string]float64 // of levels, once some level has two entries
	hasAliases bool               // entries differ in more than their level
	affixes    [2]string          // what surrounds the level in every entry, until then
	missing    *missingSet
	normalize  func(raw []byte) []byte
	verbatim   bool // levels keep their Unicode form
	maxEntries int
	padded     [keyBytes]byte
}

func newDictionary(missing *missingSet, clean func([]byte) []byte, fields int) *dictionary {
	return &dictionary{slots: make([]int32, 16), missing: missing, normalize: clean, maxEntries: maxCachedEntries / fields}
}

// newVerbatimDictionary is for a [Field] that is Verbatim.
func newVerbatimDictionary(unquote func([]byte) []byte, fields int) *dictionary {
	d := newDictionary(&missingSet{}, unquote, fields)
	d.verbatim = true
	return d
}

// startBlock starts a block.
func (d *dictionary) startBlock() {
	d.block++
	d.levels = d.levels[:0]
	clear(d.codes)
	if len(d.entries) > d.maxEntries {
		clear(d.slots)
		d.entries, d.texts = d.entries[:0], d.texts[:0]
	}
}

// encode gives each cell of the run the index of its level in this block, or
// NaN if it is missing. Each cell ends gap bytes before the next bound. It
// returns the first cell that is not text.
func (d *dictionary) encode(text []byte, run *lex.Run, gap uint32) (int, error) {
	for i := d.encodeKnown(text, run, gap, 0); i < run.N; i = d.encodeKnown(text, run, gap, i+1) {
		bounds := run.Bounds[i*run.BoundStep:]
		code, err := d.encodeCell(text[bounds[0] : max(bounds[0]+gap, bounds[1])-gap])
		if err != nil {
			return i, err
		}
		run.Values[i*run.ValueStep] = code
	}
	return 0, nil
}

// encodeKnown encodes cells from i on while they are short, already in this
// block, and at their first slot. It makes no call, so that it stays in registers.
func (d *dictionary) encodeKnown(text []byte, run *lex.Run, gap uint32, i int) int {
	text = text[:cap(text)]
	slots, entries := d.slots, d.entries
	for ; i < run.N; i++ {
		bounds := run.Bounds[i*run.BoundStep:][:2]
		start, length := int(bounds[0]), bounds[1]-bounds[0]-gap
		if length > keyBytes || start+keyBytes > len(text) {
			break
		}
		first, mask := (*[keyBytes]byte)(text[start:start+keyBytes]), &keyMasks[length]
		k0, k1, k2, k3 := loadWord(first, 0)&mask[0], loadWord(first, 1)&mask[1], loadWord(first, 2)&mask[2], loadWord(first, 3)&mask[3]
		found := uint(slots[hashKey(k0, k1, k2, k3)&uint64(len(slots)-1)] - 1)
		if found >= uint(len(entries)) {
			break
		}
		s := &entries[found]
		if (s.key[0]^k0)|(s.key[1]^k1)|(s.key[2]^k2)|(s.key[3]^k3) != 0 || s.length != int32(length) || s.block != d.block {
			break
		}
		run.Values[i*run.ValueStep] = s.code
	}
	return i
}

// encodeCell encodes one cell.
func (d *dictionary) encodeCell(raw []byte) (float64, error) {
	if cap(raw) < keyBytes {
		raw = append(d.padded[:0], raw...)
	}
	first, mask := (*[keyBytes]byte)(raw[:keyBytes]), &keyMasks[min(len(raw), keyBytes)]
	k0, k1, k2, k3 := loadWord(first, 0)&mask[0], loadWord(first, 1)&mask[1], loadWord(first, 2)&mask[2], loadWord(first, 3)&mask[3]
	key, hash := [4]uint64{k0, k1, k2, k3}, hashKey(k0, k1, k2, k3)
	if len(raw) > keyBytes {
		hash = maphash.Bytes(hashSeed, raw)
	}
	for slot := hash; ; slot++ {
		i := int(d.slots[slot&uint64(len(d.slots)-1)]) - 1
		if i < 0 {
			return d.addEntry(raw, dictionaryEntry{key: key, hash: hash, length: int32(len(raw))})
		}
		s := &d.entries[i]
		if s.hash != hash || s.key != key || int(s.length) != len(raw) || len(raw) > keyBytes && d.texts[i].raw != string(raw) {
			continue
		}
		if s.block != d.block {
			s.block, s.code = d.block, d.addLevel(d.texts[i].level)
		}
		return s.code, nil
	}
}

func loadWord(key *[keyBytes]byte, i int) uint64 { return binary.LittleEndian.Uint64(key[8*i:]) }

func hashKey(k0, k1, k2, k3 uint64) uint64 {
	return mixHash(k0^0x9e3779b97f4a7c15, k1^0xc2b2ae3d27d4eb4f) + mixHash(k2^0xd6e8feb86659fd93, k3^0xa0761d6478bd642f)
}

func mixHash(a, b uint64) uint64 {
	high, low := bits.Mul64(a, b)
	return high ^ low
}

func (d *dictionary) addEntry(raw []byte, s dictionaryEntry) (float64, error) {
	value := d.normalize(raw)
	if !isASCII(value) {
		if !utf8.Valid(value) {
			return 0, newEncodingError(value)
		}
		if !d.verbatim {
			value = norm.NFC.Bytes(value)
		}
	}
	text := struct{ raw, level string }{raw: string(raw)}
	if !d.missing.hasText(value) {
		text.level = d.extractLevel(text.raw, value)
	}
	s.block, s.code = d.block, d.addLevel(text.level)
	d.entries, d.texts = append(d.entries, s), append(d.texts, text)
	// Few collisions keep the search free of mispredicted branches.
	if n := len(d.entries); n*2 > len(d.slots) || n*16 > len(d.slots) && len(d.slots) < 1024 {
		d.slots = make([]int32, 4*len(d.slots))
		for i := range n - 1 {
			d.insert(i)
		}
	}
	d.insert(len(d.entries) - 1)
	return s.code, nil
}

func isASCII(b []byte) bool {
	var all uint64
	for ; len(b) >= 8; b = b[8:] {
		all |= binary.LittleEndian.Uint64(b)
	}
	for _, c := range b {
		all |= uint64(c)
	}
	return all&0x8080808080808080 == 0
}

func (d *dictionary) insert(i int) {
	mask := uint64(len(d.slots) - 1)
	slot := d.entries[i].hash
	for d.slots[slot&mask] != 0 {
		slot++
	}
	d.slots[slot&mask] = int32(i + 1)
}

// extractLevel returns value as a string, and watches whether distinct entries still
// mean distinct levels. They do while the same bytes surround every level.
func (d *dictionary) extractLevel(raw string, value []byte) string {
	before, after := d.affixes[0], d.affixes[1]
	if n := len(before); len(raw) == n+len(value)+len(after) && raw[:n] == before &&
		raw[n:n+len(value)] == string(value) && raw[n+len(value):] == after {
		return raw[n : n+len(value)]
	}
	if n := (len(raw) - len(value) + 1) / 2; len(d.levels) == 0 && d.block == 1 && n >= 0 && n <= 1 && raw[n:min(len(raw), n+len(value))] == string(value) {
		d.affixes = [2]string{raw[:n], raw[n+len(value):]}
	} else if !d.hasAliases {
		d.hasAliases, d.codes = true, make(map[string]float64)
		for code, level := range d.levels {
			d.codes[level] = float64(code)
		}
	}
	return string(value)
}

// addLevel returns the code of a level in this block, adding the level if it is new.
func (d *dictionary) addLevel(level string) float64 {
	if level == "" {
		return math.NaN()
	}
	code := float64(len(d.levels))
	if d.hasAliases {
		if known, ok := d.codes[level]; ok {
			return known
		}
		d.codes[level] = code
	}
	d.levels = append(d.levels, level)
	return code
}
