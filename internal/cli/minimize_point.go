package cli

import (
	"context"
	"encoding/json"

	"github.com/descent/descent"
	"github.com/descent/descent/dynamics"
	"github.com/descent/descent/internal/curve"
)

// A pointKind is null in JSON if it is empty.
type pointKind dynamics.Kind

func (k pointKind) MarshalJSON() ([]byte, error) {
	if k == "" {
		return []byte("null"), nil
	}
	return json.Marshal(string(k))
}

// classifyPoint classifies where a formula's run ended. It is empty for one that failed away from a stationary point.
func (job *minimizeJob) classifyPoint(ctx context.Context, o *curve.Outcome) pointKind {
	if !o.Status.OK() && (o.Status != descent.Stalled || !job.isStationary(o)) {
		return ""
	}
	variables := job.search.Variables
	surface, err := dynamics.At(ctx, job.function.Objective(), variables.Start(), variables.Bounds(), descent.WeightDecay{Rate: job.search.Recipe.WeightDecay})
	if err != nil {
		return ""
	}
	surface.Move(o.X)
	return pointKind(surface.Kind())
}

// isStationary reports whether a run ended at a stationary or non-differentiable point.
func (job *minimizeJob) isStationary(o *curve.Outcome) bool {
	const relativeGradNorm = 1e-3
	var maxGradNorm float64
	for _, s := range job.out.monitor.History {
		maxGradNorm = max(maxGradNorm, s.GradNorm)
	}
	return o.GradNorm <= relativeGradNorm*maxGradNorm || o.Status == descent.Converged && len(job.search.Recipe.Rules) == 0
}

// checkPointKind is the finding for a run that a rule of the user's stopped at a saddle or a maximum.
func (job *minimizeJob) checkPointKind(o *curve.Outcome, point pointKind) []dynamics.Finding {
	if kind := dynamics.Kind(point); o.Status.OK() && (kind == dynamics.Saddle || kind == dynamics.Maximum) && job.isStationary(o) {
		return []dynamics.Finding{dynamics.NoMinimumAt(kind)}
	}
	return nil
}
