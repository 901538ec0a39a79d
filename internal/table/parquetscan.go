package table

import (
	"context"

	"github.com/descent/descent/internal/pool"
)

const blocksPerStripe = 16

// A parquetScan reads a stripe of rows at a time: first each column on some
// worker, and then each block of its rows.
type parquetScan struct {
	blockSequencer
	file     *parquetFile
	fields   []Field
	decoders []*columnDecoder
	workers  []parquetWorker

	blockRows  int
	firstRow   int // of the stripe, in the file
	stripeRows int
	firstBlock int   // before the stripe
	stripeErr  error // that truncated the stripe
}

func (p *parquetFile) scan(ctx context.Context, fields []Field, threads int, sink Sink) error {
	workers := pool.New(threads)
	defer workers.Close()
	s := &parquetScan{
		sink: sink, lock: newTicketLock(defaultSpinDuration), file: p, fields: fields,
		workers: make([]parquetWorker, workers.Size()), blockRows: getBlockRows(len(fields)),
	}
	first, groups, total := p.selectRowGroups()
	for _, f := range fields {
		d := newColumnDecoder(p, f, groups, len(fields))
		defer d.close()
		s.decoders = append(s.decoders, d)
	}
	for done := 0; done < total && s.err == nil; done += s.stripeRows {
		s.firstRow, s.stripeRows = first+done, min(total-done, blocksPerStripe*s.blockRows)
		s.decodeStripe(workers)
		blocks := max(1, (s.stripeRows+s.blockRows-1)/s.blockRows)
		workers.Run(blocks, func(worker, i int) { s.workers[worker].deliverBlock(ctx, s, worker, i) })
		s.firstBlock += blocks
		p.setProgress(float64(done+s.stripeRows) / float64(total))
	}
	return s.err
}

// selectRowGroups returns the row groups of the share, with the rows before and in them.
func (p *parquetFile) selectRowGroups() (first int, groups []rowGroup, rows int) {
	from, to := p.share.indexRange(len(p.groups))
	for _, g := range p.groups[:from] {
		first += int(g.NumRows())
	}
	groups = p.groups[from:to]
	for _, g := range groups {
		rows += int(g.NumRows())
	}
	return first, groups, rows
}

// decodeStripe truncates the stripe above its first invalid cell.
func (s *parquetScan) decodeStripe(workers *pool.Pool) {
	workers.Run(len(s.decoders), func(_, i int) { s.decoders[i].decodeStripe(s.stripeRows, s.blockRows) })
	for i, d := range s.decoders {
		if d.err != nil && d.validRows < s.stripeRows {
			s.stripeRows, s.stripeErr = d.validRows, s.file.wrapWithLocation("row", s.firstRow+d.validRows+1, s.fields[i].Column, d.err)
		}
	}
}

type parquetWorker struct {
	scan     *parquetScan
	block    Block
	firstRow int // of the block, in the stripe
}

func (w *parquetWorker) deliverBlock(ctx context.Context, s *parquetScan, worker, i int) {
	if s.lock.closed.Load() {
		return
	}
	b, width := &w.block, len(s.fields)
	w.scan, w.firstRow = s, i*s.blockRows
	b.Index, b.Rows = s.firstBlock+i, min(s.blockRows, s.stripeRows-w.firstRow)
	b.Values, b.Levels = resize(b.Values, b.Rows*width), resize(b.Levels, width)
	for f, d := range s.decoders {
		if d.field.levels != nil {
			b.Levels[f] = d.stripeLevels[i]
		}
	}
	transpose(b.Values, s.decoders, w.firstRow, b.Rows)
	s.deliver(ctx, worker, b.Index, b, w)
}

// transpose gathers rows from columns, four columns at a time.
func transpose(dst []float64, columns []*columnDecoder, first, rows int) {
	width, f := len(columns), 0
	for ; f+4 <= width; f += 4 {
		a, b := columns[f].values[first:][:rows], columns[f+1].values[first:][:rows]
		c, d := columns[f+2].values[first:][:rows], columns[f+3].values[first:][:rows]
		for r := range a {
			out := dst[r*width+f:][:4]
			out[0], out[1], out[2], out[3] = a[r], b[r], c[r], d[r]
		}
	}
	for ; f < width; f++ {
		for r, v := range columns[f].values[first:][:rows] {
			dst[r*width+f] = v
		}
	}
}

func (w *parquetWorker) locate(e *CellError) error {
	return w.scan.file.wrapWithLocation("row", w.scan.firstRow+w.firstRow+e.Row+1, getFieldColumn(w.scan.fields, e.Field), e)
}

func (w *parquetWorker) finish() error {
	if w.firstRow+w.block.Rows == w.scan.stripeRows {
		return w.scan.stripeErr
	}
	return nil
}
