package formula

import "sync/atomic"

// A lastValueCache memoises the latest key. A program that fits one formula to
// many small tables would otherwise spend half its time compiling.
type lastValueCache[V any] struct{ last atomic.Pointer[cacheEntry[V]] }

type cacheEntry[V any] struct {
	key   string
	value V
}

// get returns the value for a key, which all callers share and none may change.
func (c *lastValueCache[V]) get(key string, compute func() (V, error)) (V, error) {
	if e := c.last.Load(); e != nil && e.key == key {
		return e.value, nil
	}
	value, err := compute()
	if err == nil {
		c.last.Store(&cacheEntry[V]{key, value})
	}
	return value, err
}
