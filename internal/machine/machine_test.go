package machine

import (
	"errors"
	"runtime"
	"runtime/debug"
	"testing"
)

func TestFits(t *testing.T) {
	if err := CheckMemory(1<<20, 0); err != nil {
		t.Errorf("a mebibyte does not fit: %v", err)
	}
	if CheckMemory(1<<60, 0) == nil || CheckMemory(1<<60, 1<<61) == nil {
		t.Error("an exbibyte fits")
	}
	refusal, ok := errors.AsType[*MemoryError](CheckMemory(2<<20+1, 2<<20))
	if !ok || *refusal != (MemoryError{Required: 2<<20 + 1, Available: 2 << 20}) {
		t.Errorf("got %v", refusal)
	}
}

func TestSetLimitLeavesMemoryForAModel(t *testing.T) {
	defer debug.SetMemoryLimit(debug.SetMemoryLimit(-1))
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(64))
	for _, limit := range []int64{256 * mebibyte, 64 * mebibyte, MinLimit} {
		budget := SetLimit(limit)
		if budget.RowBytes <= 0 || budget.RowBytes*5/4 >= HeapLimit() || HeapLimit() > limit-executableBytes || budget.Threads > int(limit/limitPerThread) {
			t.Errorf("limit %d gives %+v and heap limit %d", limit, budget, HeapLimit())
		}
	}
}
