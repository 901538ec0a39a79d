package ir

import "testing"

func mustShape(t *testing.T, dims ...int) Shape {
	t.Helper()
	s, err := NewShape(dims...)
	if err != nil {
		t.Fatal(err)
	}
	return s
}

func TestBroadcastRules(t *testing.T) {
	for _, c := range []struct {
		large, small []int
		covers       bool
	}{
		{[]int{3, 4}, []int{4}, true},
		{[]int{3, 4}, []int{3}, false},
		{[]int{3, 4}, []int{3, 1}, true},
		{[]int{3, 1}, []int{3}, false},
		{[]int{Batch, 3, 4}, []int{Batch}, true},
		{[]int{Batch, 3, 4}, []int{Batch, 4}, false},
		{[]int{Batch, 3, 4}, []int{3, 1}, true},
		{[]int{Batch}, []int{1, 1}, true},
		{[]int{Batch}, []int{4}, false},
	} {
		if actual := mustShape(t, c.large...).Covers(mustShape(t, c.small...)); actual != c.covers {
			t.Errorf("%v covers %v is %v", c.large, c.small, actual)
		}
	}
}

func TestInvalidShapesAreRefused(t *testing.T) {
	for _, dims := range [][]int{{0}, {2, Batch}, {1, 1, 1, 1, 1, 1}, {1 << 30, 1 << 30}} {
		if _, err := NewShape(dims...); err == nil {
			t.Errorf("%v is accepted", dims)
		}
	}
}
