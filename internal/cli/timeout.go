package cli

import (
	"context"
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/descent/descent"
	"github.com/descent/descent/dynamics"
	"github.com/descent/descent/internal/advice"
	"github.com/descent/descent/internal/deadline"
	"github.com/descent/descent/recipe"
)

// minTimeout is the least time that reading gets, so that a very short --max-time still yields a model of a small file.
const minTimeout = time.Second

var errTimeout = errors.New("the time limit was reached")

// withTimeout returns the context for the phases that have no partial result, such as
// reading. It ends at the recipe's time limit, on all ranks together.
func withTimeout(ctx context.Context, r *recipe.Recipe) (limited context.Context, stop func()) {
	if r.MaxTime == 0 {
		return ctx, func() {}
	}
	limited, cancel := context.WithCancelCause(ctx)
	timer := deadline.After(ctx, max(r.MaxTime, minTimeout)-time.Since(r.Started), func() { cancel(errTimeout) })
	return limited, func() {
		timer.Stop()
		cancel(nil)
	}
}

// reportTimeout turns the error of a phase that withTimeout cancelled into the status max_time. Other errors pass through.
func (o *output) reportTimeout(limited context.Context, r *recipe.Recipe, phase string, err error) error {
	cancelled := errors.Is(err, context.Canceled) || errors.Is(err, errTimeout)
	if !cancelled || errors.Is(err, descent.ErrNotConverged) || !errors.Is(context.Cause(limited), errTimeout) {
		return err
	}
	run := runReport{
		Status: descent.OutOfTime.String(), Reason: fmt.Sprintf("the time limit of %v was reached while %s; raise it", r.MaxTime, phase),
		Loss: jsonNumber(math.NaN()), GradNorm: jsonNumber(math.NaN()), Seconds: measureTimings(r, time.Now()), ranksReport: o.reportRanks(),
	}
	run.findingsReport = o.recordFindings([]dynamics.Finding{{Cause: dynamics.Budget, Text: "The time ran out while " + phase, Drop: []advice.Setting{advice.MaxTime}}})
	if o.json {
		if err := writeJSON(o, run); err != nil {
			return err
		}
	}
	o.trace.discard()
	return o.appendFindings(fmt.Errorf("%w: %s: %s", descent.ErrNotConverged, run.Status, run.Reason))
}
