package store

import (
	"fmt"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/descent/descent/internal/block"
	"github.com/descent/descent/internal/pool"
	"github.com/descent/descent/internal/schema"
)

func formatRow(b *block.Block[float32], r int) string {
	indices, values := b.SparseRow(r)
	return fmt.Sprint(b.Row(r), indices, values, b.Y[r], b.Weight(r))
}

// drawData builds numbered rows in blocks of any size, under any budget.
func drawData(t *rapid.T) (data *Data[float32], expected []string) {
	columns, weighted := rapid.IntRange(0, 3).Draw(t, "columns"), rapid.Bool().Draw(t, "weighted")
	builder := NewBuilder[float32](rapid.Int64Range(0, 20_000).Draw(t, "budget"))
	for _, rows := range rapid.SliceOfN(rapid.IntRange(1, 400), 1, 6).Draw(t, "blocks") {
		b := &block.Block[float32]{Rows: rows, Columns: columns}
		for r := range rows {
			id := len(expected)
			b.Dense, b.Y = append(b.Dense, slices.Repeat([]float32{float32(id)}, columns)...), append(b.Y, float64(id))
			for j := range id % 3 {
				b.Indices, b.Values = append(b.Indices, int32(j)), append(b.Values, float32(id+j))
			}
			b.EndSparseRow()
			if weighted {
				b.Weights = append(b.Weights, float64(id)/2)
			}
			expected = append(expected, formatRow(b, r))
		}
		if err := builder.Append(b); err != nil {
			t.Fatal(err)
		}
	}
	s := &schema.Schema{Inputs: slices.Repeat([]schema.Input{{Fill: []float64{0}}}, columns), Indices: []int32{0, 1}}
	return builder.Finish(s, IdentityTransform(columns)), expected
}

func TestEveryWayOfReadingGivesTheRowsStored(t *testing.T) {
	workers := pool.New(2)
	defer workers.Close()
	rapid.Check(t, func(t *rapid.T) {
		data, all := drawData(t)
		defer data.Close()
		kept, heldOut := data.Split(0.2, 0.5, 1)
		if kept.Rows()+heldOut.Rows() != len(all) || heldOut.Rows() > 1+len(all)*3/10+1 {
			t.Fatalf("split %d rows into %d and %d", len(all), kept.Rows(), heldOut.Rows())
		}
		copied, err := kept.Reader(workers).Copy()
		if err != nil || copied.Rows() != kept.Rows() {
			t.Fatalf("copying %d rows: %v", kept.Rows(), err)
		}
		_, nested := copied.Split(0, 0.5, 2)
		for _, view := range []*Data[float32]{data, kept, kept.Sample(7, 1), copied, nested} {
			if view.Rows() > 0 {
				checkReads(t, view.Reader(workers), all, rapid.IntRange(1, view.Rows()).Draw(t, "groups"))
			}
		}
	})
}

func checkReads(t *rapid.T, r *Reader[float32], all []string, groups int) {
	id := func(b *block.Block[float32], row int) int {
		if got := formatRow(b, row); got != all[int(b.Y[row])] {
			t.Errorf("read %s for %s", got, all[int(b.Y[row])])
		}
		return int(b.Y[row])
	}
	byGroup := make([][]int, groups)
	err := r.Each(groups, 50, func(_, group int, tile *block.Block[float32]) {
		for row := range tile.Rows {
			byGroup[group] = append(byGroup[group], id(tile, row))
		}
	})
	swept := slices.Concat(byGroup...)
	if err != nil || len(slices.Compact(slices.Clone(swept))) != r.data.Rows() || !slices.IsSorted(swept) {
		t.Fatalf("swept %v: %v", swept, err)
	}
	var shuffled []int
	err = r.Shuffled(1, 2, func(b *block.Block[float32]) {
		for row := range b.Rows {
			shuffled = append(shuffled, id(b, row))
		}
	})
	slices.Sort(shuffled)
	if err != nil || !slices.Equal(shuffled, swept) {
		t.Fatalf("shuffled %v: %v", shuffled, err)
	}
	var gathered block.Block[float32]
	rows := []int{len(swept) - 1, 0, len(swept) / 2}
	if err := r.Gather(0, &gathered, rows); err != nil {
		t.Fatal(err)
	}
	for i, row := range rows {
		if id(&gathered, i) != swept[row] {
			t.Fatalf("gathered row %v for %d", gathered.Y[i], swept[row])
		}
	}
}
