//go:build !linux

package kernel

import "testing"

type fences struct{}

func newFences(t *testing.T) *fences {
	t.Skip("unreadable pages are set up on Linux only")
	return nil
}

func fenced[T Float](_ *fences, n int) []T { return make([]T, n) }
