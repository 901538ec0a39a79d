package trainer

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/descent/descent"
	"github.com/descent/descent/internal/advice"
	"github.com/descent/descent/internal/cluster"
	"github.com/descent/descent/internal/num"
	"github.com/descent/descent/recipe"
)

// A Deadline is the one time limit of all phases of a fit. The zero value is no limit.
type Deadline struct {
	limit        time.Duration
	start        time.Time
	communicator *cluster.Communicator
}

type deadlineKey struct{}

// WithDeadline sets the deadline of a fit to MaxTime after Started, or after now, unless a caller has set it.
// The context does not end at the deadline, since a fit that is out of time still returns its model.
func WithDeadline(ctx context.Context, r *recipe.Recipe) context.Context {
	if r.MaxTime <= 0 || DeadlineFrom(ctx).limit > 0 {
		return ctx
	}
	return context.WithValue(ctx, deadlineKey{}, Deadline{r.MaxTime, cmp.Or(r.Started, time.Now()), cluster.From(ctx)})
}

// DeadlineFrom returns the deadline that [WithDeadline] set.
func DeadlineFrom(ctx context.Context) Deadline {
	d, _ := ctx.Value(deadlineKey{}).(Deadline)
	return d
}

// Option ends a run at the deadline.
func (d Deadline) Option() descent.Option { return descent.MaxTimeSince(d.start, d.limit) }

// ExceededLocally reports whether the deadline has passed by this process's clock. Any goroutine
// may call it, to skip work whose result is then discarded on the evidence of [Deadline.Exceeded].
func (d Deadline) ExceededLocally() bool { return d.limit > 0 && time.Since(d.start) >= d.limit }

// Exceeded reports whether the deadline has passed on any rank. All ranks must call it together.
func (d Deadline) Exceeded() bool { return d.limit > 0 && d.communicator.Any(d.ExceededLocally()) }

// Reason explains the status [descent.OutOfTime] with the limit that the user gave.
func (d Deadline) Reason(steps int) string {
	return fmt.Sprintf("the time limit of %v was reached after %s; raise %v", d.limit, num.FormatCount(steps, "step"), advice.MaxTime)
}

// ShouldStop reports whether the fit was interrupted or is out of time. All ranks must call it together.
func ShouldStop(ctx context.Context) bool { return DeadlineFrom(ctx).Exceeded() || ctx.Err() != nil }
