package store

import (
	"cmp"
	"math"
	"math/rand/v2"
	"slices"

	"github.com/descent/descent/internal/block"
	"github.com/descent/descent/internal/cluster"
	"github.com/descent/descent/internal/kernel"
	"github.com/descent/descent/internal/num"
)

// Every split of a data set follows one rule, which its keys and target select:
//
//   - With a time key, held-out rows are later than all training rows.
//   - With a group key, each group is on one side.
//   - With classes, each class is divided in the same proportions.
//   - Otherwise rows are random, and spread evenly over the file.
//
// No split depends on the number of ranks. Making one is a collective operation, and an
// I/O error during it is returned by every read of the views.

// A side is where a split puts a row.
type side uint8

const (
	trainingSide side = iota
	heldOutSide
	neitherSide
)

func heldOutIf(isHeldOut bool) side {
	if isHeldOut {
		return heldOutSide
	}
	return trainingSide
}

// Split returns views of the rows without and with one fraction of the data. Each row has a
// position in [0, 1) and is held out if that is in [from, to), so that disjoint ranges under one
// seed make folds. Under a time key, position 0 is the latest, and rows before from are on neither side.
func (d *Data[T]) Split(from, to float64, seed uint64) (training, heldOut *Data[T]) {
	if order := d.orderByKey(seed); order.err != nil || len(order.values) > 1 {
		return d.splitByKey(order, order.findCut(from), order.findCut(to))
	}
	if len(d.schema.Classes) == 0 || d.schema.Format1 { // whose checkpoints were not stratified
		return d.splitAtRandom(from, to, seed)
	}
	const roundRows = 100
	return d.splitByClass(roundRows, seed, func(r *round, index int) side {
		position := (float64(index) + r.jitter) / float64(len(r.order))
		// One row of each class has the last position, so that no held-out fraction takes a whole class.
		if r.number == 0 && index == len(r.order)-1 {
			position = math.Nextafter(1, 0)
		}
		return heldOutIf(position >= from && position < to)
	})
}

// MaxFolds returns the largest count that [Data.Fold] accepts.
func (d *Data[T]) MaxFolds() (int, error) {
	switch order := d.orderByKey(0); {
	case d.HasKey(block.TimeKey):
		return len(order.values) - 1, order.err
	case d.HasKey(block.GroupKey):
		return len(order.values), order.err
	}
	return d.rows, nil
}

// Fold returns the two sides of one of count folds, of which neither is empty. The held-out sides
// partition the rows, except that under a time key the earliest of count+1 periods is never held out.
func (d *Data[T]) Fold(fold, count int, seed uint64) (training, heldOut *Data[T]) {
	if order := d.orderByKey(seed); order.err != nil || len(order.values) > 0 {
		cuts := order.findEvenCuts(count + countIf(order.key == block.TimeKey, 1))
		return d.splitByKey(order, cuts[fold], cuts[fold+1])
	}
	const minRoundRows = 100
	return d.splitByClass(num.RoundUp(minRoundRows, count), seed, func(r *round, index int) side {
		return heldOutIf((r.classStart+index)%count == fold)
	})
}

func (d *Data[T]) splitAtRandom(from, to float64, seed uint64) (training, heldOut *Data[T]) {
	const stratumRows = 20
	random := rand.New(rand.NewPCG(seed, splitStream))
	local := d.LocalData()
	sides := [...]subsetBuilder[T]{{data: local}, {data: local}}
	var permutation [stratumRows]int
	for first := 0; first < d.firstLocalRow+local.rows; first += stratumRows {
		n := min(stratumRows, d.rows-first)
		for i := range n {
			j := random.IntN(i + 1)
			permutation[i], permutation[j] = permutation[j], i
		}
		jitter := random.Float64()
		for i, index := range permutation[:n] {
			if row, position := first+i-d.firstLocalRow, (float64(index)+jitter)/float64(n); uint(row) < uint(local.rows) {
				sides[heldOutIf(position >= from && position < to)].add(row)
			}
		}
	}
	return sides[trainingSide].finish().Distribute(d.comm), sides[heldOutSide].finish().Distribute(d.comm)
}

// visitLocalTiles visits this rank's rows in order, on the calling goroutine.
func (d *Data[T]) visitLocalTiles(visit func(tile *block.Block[T])) error {
	const maxTileRows = 256
	local := d.LocalData()
	return local.Reader(nil).Each(1, min(maxTileRows, local.rowsIn(loadBytes)), func(_, _ int, tile *block.Block[T]) { visit(tile) })
}

// partition calls sideOf for each local row, in order. It fails the views with err, if that is not nil.
func (d *Data[T]) partition(err error, sideOf func(tile *block.Block[T], row int) side) (training, heldOut *Data[T]) {
	local, first := d.LocalData(), 0
	sides := [...]subsetBuilder[T]{{data: local}, {data: local}}
	if err == nil {
		err = d.visitLocalTiles(func(tile *block.Block[T]) {
			for row := range tile.Rows {
				if s := sideOf(tile, row); s != neitherSide {
					sides[s].add(first + row)
				}
			}
			first += tile.Rows
		})
	}
	for i := 0; i < len(sides) && err != nil && local.rows > 0; i++ {
		sides[i].parts = append(sides[i].parts, part[T]{local.parts[0].storedBlock, &selection{count: local.rows, err: err}})
	}
	return sides[trainingSide].finish().Distribute(d.comm), sides[heldOutSide].finish().Distribute(d.comm)
}

// A round is some consecutive rows of one class, with a random permutation of them.
type round struct {
	classStart, classRows int // the number of rows in the classes before this one, and in this one
	next                  int // the index of the next row among those of its class

	number int
	order  []int
	jitter float64 // in [0, 1)
}

// splitByClass divides each class into rounds, and passes each row's index in its round's permutation to sideOf.
// Data without classes is one class.
func (d *Data[T]) splitByClass(roundRows int, seed uint64, sideOf func(r *round, index int) side) (training, heldOut *Data[T]) {
	rounds, err := d.countClasses()
	var source rand.PCG
	random := rand.New(&source)
	return d.partition(err, func(tile *block.Block[T], row int) side {
		class := classOf(tile, row, len(rounds))
		r := &rounds[class]
		if r.order == nil || r.next == (r.number+1)*roundRows {
			r.number = r.next / roundRows
			source.Seed(num.Mix(seed+splitStream)+uint64(class), num.Mix(uint64(r.number)))
			r.order, r.jitter = block.Resize(r.order, min(roundRows, r.classRows-r.number*roundRows)), random.Float64()
			for i := range r.order {
				j := random.IntN(i + 1)
				r.order[i], r.order[j] = r.order[j], i
			}
		}
		r.next++
		return sideOf(r, r.order[r.next-1-r.number*roundRows])
	})
}

// classOf clamps the target, which is arbitrary in a row of weight 0.
func classOf[T kernel.Float](tile *block.Block[T], row, classes int) int {
	return min(max(int(tile.Y[row]), 0), classes-1)
}

// countClasses returns a round for each class, positioned at this rank's first row of it.
func (d *Data[T]) countClasses() ([]round, error) {
	rounds := make([]round, max(1, len(d.schema.Classes)))
	if len(rounds) == 1 {
		return []round{{classRows: d.rows, next: d.firstLocalRow}}, nil
	}
	localCounts := make([]int, len(rounds))
	err := d.visitLocalTiles(func(tile *block.Block[T]) {
		for row := range tile.Rows {
			localCounts[classOf(tile, row, len(rounds))]++
		}
	})
	for rank, counts := range cluster.Gather(d.comm, localCounts) {
		for class, count := range counts {
			rounds[class].classRows += count
			rounds[class].next += countIf(rank < d.comm.Rank(), count)
		}
	}
	for class := 1; class < len(rounds); class++ {
		rounds[class].classStart = rounds[class-1].classStart + rounds[class-1].classRows
	}
	return rounds, cmp.Or(err, d.comm.Err())
}

// A keyOrder sorts rows by time, the latest first, or by a hash of their group. A cut is an index of
// values: it separates the rows below that value from the others, and so never separates equal keys.
type keyOrder struct {
	key        block.Key
	seed       uint64
	values     []float64 // distinct and ascending; of a sample, if there are many rows
	rowsBefore []int     // for each cut, up to len(values)
	err        error
}

func (o *keyOrder) sortValue(key float64) float64 {
	if o.key == block.TimeKey {
		return -key
	}
	return float64(num.Mix(math.Float64bits(key+0)^o.seed) >> 11)
}

// orderByKey returns an order without values if the data has no time or group key.
func (d *Data[T]) orderByKey(seed uint64) *keyOrder {
	const sampleRows = 1 << 16
	o := &keyOrder{key: block.TimeKey, seed: num.Mix(seed + splitStream)}
	if !d.HasKey(o.key) {
		o.key = block.GroupKey
	}
	if !d.HasKey(o.key) {
		return o
	}
	var local, all []float64
	row := d.firstLocalRow
	o.err = d.visitLocalTiles(func(tile *block.Block[T]) {
		for _, key := range tile.Keys[o.key] {
			if num.Mix(uint64(row))%uint64(d.rows) < sampleRows {
				local = append(local, o.sortValue(key))
			}
			row++
		}
	})
	for _, values := range cluster.Gather(d.comm, local) {
		all = append(all, values...)
	}
	slices.Sort(all)
	for i, value := range all {
		if i == 0 || value != all[i-1] {
			o.values, o.rowsBefore = append(o.values, value), append(o.rowsBefore, i)
		}
	}
	o.rowsBefore, o.err = append(o.rowsBefore, len(all)), cmp.Or(o.err, d.comm.Err())
	return o
}

// findNearestCut returns the cut in [low, high] with the number of rows before it that is nearest to rows.
func (o *keyOrder) findNearestCut(rows, low, high int) int {
	cut, _ := slices.BinarySearch(o.rowsBefore, rows)
	if cut > 0 && cut < len(o.rowsBefore) && rows-o.rowsBefore[cut-1] < o.rowsBefore[cut]-rows {
		cut--
	}
	return max(min(cut, high), low)
}

// findCut returns the cut nearest to a fraction of the rows. Only 0 and 1 leave a side empty.
func (o *keyOrder) findCut(fraction float64) int {
	switch last := len(o.values); {
	case fraction <= 0:
		return 0
	case fraction >= 1:
		return last
	default:
		return o.findNearestCut(int(math.Round(fraction*float64(o.rowsBefore[last]))), 1, last-1)
	}
}

// findEvenCuts returns the parts+1 cuts around parts of about equal size, none of them empty.
func (o *keyOrder) findEvenCuts(parts int) []int {
	cuts, last := make([]int, parts+1), len(o.values)
	for i := 1; i < parts; i++ {
		rowsBefore := o.rowsBefore[min(cuts[i-1], last)]
		cuts[i] = o.findNearestCut(rowsBefore+(o.rowsBefore[last]-rowsBefore)/(parts-i+1), cuts[i-1]+1, last-(parts-i))
	}
	cuts[parts] = last
	return cuts
}

// valueAt returns the least sort value after a cut. The first and last cuts also enclose the values that the sample lacks.
func (o *keyOrder) valueAt(cut int) float64 {
	switch {
	case cut <= 0:
		return math.Inf(-1)
	case cut >= len(o.values):
		return math.Inf(1)
	}
	return o.values[cut]
}

// splitByKey holds out the rows between two cuts.
func (d *Data[T]) splitByKey(order *keyOrder, from, to int) (training, heldOut *Data[T]) {
	low, high := order.valueAt(from), order.valueAt(to)
	return d.partition(order.err, func(tile *block.Block[T], row int) side {
		value := order.sortValue(tile.Keys[order.key][row])
		if value < low && order.key == block.TimeKey {
			return neitherSide
		}
		return heldOutIf(value >= low && value < high)
	})
}
