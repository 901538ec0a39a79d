package ingest

import (
	"context"
	"fmt"
	"math"
	"slices"

	"github.com/descent/descent/internal/advice"
	"github.com/descent/descent/internal/block"
	"github.com/descent/descent/internal/cluster"
	"github.com/descent/descent/internal/kernel"
	"github.com/descent/descent/internal/machine"
	"github.com/descent/descent/internal/num"
	"github.com/descent/descent/internal/schema"
	"github.com/descent/descent/internal/table"
)

// A token is in the vocabulary if at least minDocuments rows have it, and its count
// of rows is over one part in maxVocabulary of the sum of all tokens' counts.
const minDocuments, maxVocabulary = 2, 1 << 18

// A tokenCounter counts the documents that have each token. It bounds its memory by the Misra-Gries
// algorithm, which never loses a token that has over one part in maxVocabulary of the total.
type tokenCounter struct {
	indices       map[string]int32
	entries       []tokenEntry
	documentCount int
	total         int  // of the true counts
	undercount    int  // the most by which pruning has lowered a count
	isFixed       bool // no token is added
	tokenizer     schema.Tokenizer
}

type tokenEntry struct{ count, lastDocument int }

func (c *tokenCounter) addDocument(document string) {
	c.documentCount++
	c.tokenizer.VisitTokens(document, c.addToken)
	if !c.isFixed && len(c.entries) >= 2*maxVocabulary {
		c.prune()
	}
}

func (c *tokenCounter) addToken(token []byte) {
	index, found := c.indices[string(token)]
	if !found && c.isFixed {
		return
	}
	if !found {
		index = int32(len(c.entries))
		c.indices[string(token)], c.entries = index, append(c.entries, tokenEntry{})
	}
	if e := &c.entries[index]; e.lastDocument != c.documentCount {
		e.count, e.lastDocument = e.count+1, c.documentCount
		c.total++
	}
}

// prune subtracts the median from every count, and removes the tokens that have nothing left.
func (c *tokenCounter) prune() {
	counts := c.listCounts()
	slices.Sort(counts)
	median := counts[len(counts)/2]
	kept := make([]tokenEntry, 0, len(c.entries))
	for token, index := range c.indices {
		if count := c.entries[index].count - median; count > 0 {
			c.indices[token], kept = int32(len(kept)), append(kept, tokenEntry{count: count})
		} else {
			delete(c.indices, token)
		}
	}
	c.entries, c.undercount = kept, c.undercount+median
}

func (c *tokenCounter) listCounts() []int {
	counts := make([]int, len(c.entries))
	for i, e := range c.entries {
		counts[i] = e.count
	}
	return counts
}

// restart fixes the tokens at those that may be frequent on any rank, and clears their counts.
func (c *tokenCounter) restart(comm *cluster.Communicator) {
	var local, all []string
	for token, index := range c.indices {
		if (c.entries[index].count+c.undercount)*maxVocabulary > c.total {
			local = append(local, token)
		}
	}
	for _, tokens := range cluster.Gather(comm, local) {
		all = append(all, tokens...)
		slices.Sort(all)
		all = slices.Compact(all)
	}
	clear(c.indices)
	for i, token := range all {
		c.indices[token] = int32(i)
	}
	c.entries, c.documentCount, c.isFixed = make([]tokenEntry, len(all)), 0, true
}

// buildInput returns the vocabulary of exact counts, with the smoothed IDF of scikit-learn.
func (c *tokenCounter) buildInput(comm *cluster.Communicator, column schema.Column, total int) *schema.Input {
	in, counts := &schema.Input{Column: column, Kind: schema.Document}, c.listCounts()
	sumOverRanks(comm, counts)
	comm.SumCounts(&c.documentCount, &total)
	for token, index := range c.indices {
		if counts[index] >= minDocuments && counts[index]*maxVocabulary > total {
			in.Levels = append(in.Levels, token)
		}
	}
	slices.Sort(in.Levels)
	for _, token := range in.Levels {
		in.IDF = append(in.IDF, float32(1+math.Log(float64(1+c.documentCount)/float64(1+counts[c.indices[token]]))))
	}
	return in
}

// learnVocabulary scans one column, and does so again if the first scan could not count exactly. It skips rows without a target.
func learnVocabulary(ctx context.Context, source *table.Source, in, target *inputColumn, threads int) (*schema.Input, error) {
	const bytesPerToken = 80
	c, comm := &tokenCounter{indices: map[string]int32{}}, cluster.From(ctx)
	fields, heapLimit := []table.Field{in.field(), target.field()}, machine.HeapLimit()
	sink := table.Sink{Commit: func(_ int, b *table.Block) error {
		for r := range b.Rows {
			if cells := rowCells(b, r); !hasMissingCell(cells, []int{0, 1}) {
				c.addDocument(b.Levels[0][int(cells[0])])
			}
		}
		if bytes := int64(len(c.entries)) * bytesPerToken; bytes > heapLimit {
			return fmt.Errorf("counting the words of %q: %w; raise %v", in.Name, &machine.MemoryError{Required: bytes, Available: heapLimit}, advice.MaxMemory)
		}
		return nil
	}}
	if err := source.Scan(ctx, fields, threads, sink); err != nil {
		return nil, err
	}
	total := c.total
	if comm != nil || c.undercount > 0 {
		c.restart(comm)
		if err := source.Scan(ctx, fields, threads, sink); err != nil {
			return nil, err
		}
	}
	input := c.buildInput(comm, in.Column, total)
	return input, comm.Err()
}

// A documentEncoder appends the TF-IDF entries of the free-text columns to stored rows.
// Until the rewrite, their features are numbered as if there were no levels.
type documentEncoder struct {
	inputs       []*schema.Input
	vocabularies []*schema.Vocabulary
	firstField   int
}

func newDocumentEncoder(ctx context.Context, source *table.Source, r *roles, opts *Options, plan *readPlan) (e documentEncoder, err error) {
	e.firstField = len(r.numbers) + len(r.texts)
	for i := range r.documents {
		in := &r.documents[i]
		if plan.vocabularies[in.Position] == nil {
			plan.vocabularies[in.Position], err = learnVocabulary(ctx, source, in, &r.target, opts.Threads)
			if err != nil {
				return e, err
			}
		}
		input := plan.vocabularies[in.Position]
		e.inputs, e.vocabularies = append(e.inputs, input), append(e.vocabularies, schema.NewVocabulary(input))
	}
	return e, nil
}

func (e *documentEncoder) hasFeatures() bool {
	return slices.ContainsFunc(e.inputs, func(in *schema.Input) bool { return len(in.Levels) > 0 })
}

// A documentWorker holds the entries of one block.
type documentWorker[T kernel.Float] struct {
	entries   block.Block[T] // a row for each row of the block
	codes     []int32
	tokenizer schema.Tokenizer
}

// encodeBlock computes the entries of every row of b. It runs in parallel.
func (w *documentWorker[T]) encodeBlock(e *documentEncoder, b *table.Block) {
	w.entries.Reset(0)
	for r := range b.Rows {
		firstFeature := int32(0)
		for i, vocabulary := range e.vocabularies {
			field := e.firstField + i
			if cell := rowCells(b, r)[field]; !math.IsNaN(cell) {
				vocabulary.AppendEntries(&w.entries, &w.tokenizer, b.Levels[field][int(cell)], firstFeature)
			}
			firstFeature += int32(len(e.inputs[i].Levels))
		}
		w.entries.EndSparseRow()
	}
}

// appendEntries puts the entries of each kept row after its level codes.
func (w *documentWorker[T]) appendEntries(out *block.Block[T], kept []int) {
	codeCount := len(out.Indices) / len(kept)
	w.codes = append(w.codes[:0], out.Indices...)
	out.RowStart, out.Indices = out.RowStart[:0], out.Indices[:0]
	for i, r := range kept {
		indices, values := w.entries.SparseRow(r)
		for _, code := range w.codes[i*codeCount:][:codeCount] {
			out.Indices, out.Values = append(out.Indices, code), append(out.Values, 1)
		}
		out.Indices, out.Values = append(out.Indices, indices...), append(out.Values, values...)
		out.EndSparseRow()
	}
}

func (c *collector[T]) selectDocumentInputs() (inputs []schema.Input) {
	for _, in := range c.documents.inputs {
		if len(in.Levels) == 0 {
			c.addNote("left out %q: no word of its text is in more than one row", in.Name)
			continue
		}
		inputs = append(inputs, *in)
		note := fmt.Sprintf("read %q as free text, with TF-IDF features of %s and bigrams", in.Name, num.FormatCount(len(in.Levels), "word"))
		if slices.Contains(c.plan.freeText, in.Position) {
			note += fmt.Sprintf("; %v leaves it out", advice.Ignore.To(in.Name))
		}
		c.addNote("%s", note)
	}
	return inputs
}

// wordCounts sums [schema.CountWords] over the cells of a column.
type wordCounts struct{ all, lower int }

func (w *wordCounts) add(cell string, rowCount int) {
	if cell != "" {
		all, lower := schema.CountWords(cell)
		w.all, w.lower = w.all+all*rowCount, w.lower+lower*rowCount
	}
}

func (w *wordCounts) addDictionary(d *dictionary) {
	for code := 0; d != nil && code < len(d.Spellings); code++ {
		w.add(d.Spellings[code], d.RowCounts[code])
	}
}

// holdsSentences reports whether a column is free text. Names and addresses are short and capitalized, and labels repeat.
func (t *textColumn) holdsSentences() bool {
	const minMeanWords, minMeanLowerWords, minDistinct, minRepeatingDistinct, maxMeanRepeats = 8, 2.5, 20, 100, 5
	words, cellCount := t.sketchedWords, float64(t.presentCount)
	words.addDictionary(t.dictionary)
	if t.kindForced || float64(words.all) < minMeanWords*cellCount && float64(words.lower) < minMeanLowerWords*cellCount {
		return false
	}
	t.addDictionaryToSketch()
	distinctCount, _ := t.sketch.count()
	return distinctCount >= minDistinct && isMostlyDistinct(distinctCount, t.presentCount) ||
		distinctCount >= minRepeatingDistinct && maxMeanRepeats*distinctCount > t.presentCount
}
