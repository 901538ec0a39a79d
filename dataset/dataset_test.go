package dataset

import (
	"math"
	"testing"

	"github.com/descent/descent/internal/block"
	"github.com/descent/descent/internal/store"
)

func TestInvalidDataIsRejected(t *testing.T) {
	x, y := []float64{1, 2}, []float64{0, 1}
	errorOf := func(_ *Data[float64], err error) error { return err }
	if err := errorOf(Dense(x, 1, y, Weights(y), Offsets(x), Names("a"), Classes("no", "yes"))); err != nil {
		t.Fatal(err)
	}
	for name, err := range map[string]error{
		"no rows":               errorOf(Dense[float64](nil, 1, nil)),
		"a partial row":         errorOf(Dense(x, 2, y)),
		"a NaN target":          errorOf(Dense(x, 1, []float64{0, math.NaN()})),
		"a negative weight":     errorOf(Dense(x, 1, y, Weights([]float64{1, -1}))),
		"too few offsets":       errorOf(Dense(x, 1, y, Offsets(x[:1]))),
		"too many names":        errorOf(Dense(x, 1, y, Names("a", "b"))),
		"a class out of range":  errorOf(Dense(x, 1, x, Classes("no", "yes"))),
		"an index out of range": errorOf(Sparse(CSR[float64]{Columns: 1, RowStart: []int32{0, 1, 1}, Indices: []int32{1}}, y)),
		"descending row starts": errorOf(Sparse(CSR[float64]{Columns: 1, RowStart: []int32{0, 1, 0}, Indices: []int32{0}}, y)),
	} {
		if err == nil {
			t.Errorf("%s: accepted", name)
		}
	}
}

func TestOnlyColumnsWithALargeOffsetAreCopied(t *testing.T) {
	for offset, expectCopy := range map[float32]bool{0: false, 1e6: true} {
		x := []float32{offset + 1, offset + 2, offset + 4}
		data, err := Dense(x, 1, make([]float64, len(x)))
		if err != nil {
			t.Fatal(err)
		}
		rows := store.FromHandle[float32](data)
		err = rows.Reader(nil).Each(1, len(x), func(_, _ int, tile *block.Block[float32]) {
			if copied := &tile.Dense[0] != &x[0]; copied != expectCopy || rows.Transform().Raw(0, float64(tile.Dense[2])) != float64(x[2]) {
				t.Errorf("offset %v: stored %v, copied %v", offset, tile.Dense, copied)
			}
		})
		if err != nil || data.Rows() != len(x) {
			t.Errorf("%d rows, %v", data.Rows(), err)
		}
	}
}
