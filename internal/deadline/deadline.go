// Package deadline sets the timer of a time limit. Ranks must see a limit
// pass at the same step, so their context can carry a relay.
package deadline

import (
	"context"
	"time"
)

// A Relay returns what a timer should call so that onExpiry is called at the same step on all ranks.
type Relay func(onExpiry func()) (signal func())

type relayKey struct{}

// WithRelay returns a context whose timers go through the relay.
func WithRelay(ctx context.Context, relay Relay) context.Context {
	return context.WithValue(ctx, relayKey{}, relay)
}

// After is [time.AfterFunc], through the context's relay if it has one. A limit
// that has passed already takes effect at once, since a short run could finish before a timer fires.
func After(ctx context.Context, d time.Duration, onExpiry func()) *time.Timer {
	if relay, ok := ctx.Value(relayKey{}).(Relay); ok {
		onExpiry = relay(onExpiry)
	}
	if d <= 0 {
		onExpiry()
	}
	return time.AfterFunc(d, onExpiry)
}
