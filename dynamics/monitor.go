package dynamics

import (
	"context"
	"math"
	"slices"
	"time"

	"github.com/descent/descent"
	"github.com/descent/descent/internal/kernel"
)

// A Monitor observes one run at a time, and does not change its result. A healthy run costs it a
// few additions a step. After one that failed it measures the objective and
// tries its advice in short runs, usually for a fraction of a second.
type Monitor struct {
	// Names are those of the parameters, for advice on starts and bounds. They are optional.
	Names []string
	// Record asks for a Portrait, even of a healthy run.
	Record bool
	// Diagnosis, if not nil, is filled in by [Diagnose] on the run's objective and start, in place of any findings.
	Diagnosis *Diagnosis
	// EvaluationCost is the typical duration of one evaluation of an objective without rows.
	// If it is 0, trials are limited to about as many evaluations as the run made.
	EvaluationCost time.Duration
	// Deadline, if set, cancels the measurements after a grace period. The finding then follows from the status alone.
	Deadline time.Time

	// The rest is set by the run.
	Status     descent.Status
	Truncated  bool // a limit on time or evaluations ended the run
	History    History
	Validation []StepValue
	// BestStep is the step whose point the run returned for its validation loss. It is nil unless that is before the last step.
	BestStep *int
	// Findings is empty for a healthy run, and never for a failed one. The first is the main cause.
	Findings []Finding
	Portrait *Portrait
}

// Attach returns the option that lets a monitor follow a run, or nil if it is nil.
func Attach[T descent.Float](m *Monitor) descent.Option {
	if m == nil {
		return nil
	}
	r := &recorder[T]{Monitor: m}
	return descent.Review(r.observe, r.review)
}

const (
	deadlineGrace    = 300 * time.Millisecond
	maxSavedIterates = 48
)

// A recorder is the part of a monitor that depends on the element type.
type recorder[T descent.Float] struct {
	*Monitor
	started        bool
	current        Segment // holds sums until it is closed
	nextRecordStep int     // the first step that takes more than sums
	segmentEnd     int     // the last step of the current segment

	lastGrad []T
	iterates []savedIterate[T] // evenly spaced points, whose sharpness is measured afterwards
	stride   int
}

type savedIterate[T descent.Float] struct {
	step int
	x    []T
}

func (r *recorder[T]) observe(s *descent.State[T]) {
	current := &r.current
	current.Steps++
	current.Loss += s.Loss
	current.GradNorm += s.GradNorm * s.GradNorm
	current.Step, current.Rate = s.Step, s.Rate
	if s.Step >= r.nextRecordStep || !math.IsNaN(s.ValidationLoss) {
		r.record(s)
	}
}

// record does the work that is too expensive for every step.
func (r *recorder[T]) record(s *descent.State[T]) {
	if !r.started {
		r.reset()
	}
	if !math.IsNaN(s.ValidationLoss) {
		r.recordValidation(StepValue{s.Step, s.ValidationLoss})
	}
	if s.Step >= r.segmentEnd {
		if r.Record {
			r.current.Reversed = r.lastGrad != nil && kernel.Dot(r.lastGrad, s.Grad) < 0
			r.saveIterate(s)
		}
		r.closeSegment(s.X)
		r.segmentEnd = s.Step + 1 + s.Step/singleStepSegments
	}
	r.nextRecordStep = r.segmentEnd - 1
	if r.Record && s.Step == r.nextRecordStep && s.Epoch == s.Step {
		r.lastGrad = append(r.lastGrad[:0], s.Grad...)
	}
}

func (r *recorder[T]) reset() {
	r.started, r.stride = true, 1
	r.Status, r.History, r.Validation, r.Findings, r.Portrait = descent.Running, nil, nil, nil, nil
}

// recordValidation keeps about one loss for each segment.
func (r *recorder[T]) recordValidation(loss StepValue) {
	if n := len(r.Validation); n > 1 && loss.Step-r.Validation[n-2].Step <= loss.Step/singleStepSegments {
		r.Validation = r.Validation[:n-1]
	}
	r.Validation = append(r.Validation, loss)
}

func (r *recorder[T]) closeSegment(x []T) {
	s := r.current
	if s.Steps == 0 {
		return
	}
	s.Loss, s.GradNorm = s.Loss/float64(s.Steps), math.Sqrt(s.GradNorm/float64(s.Steps))
	if r.Record && len(x) <= 2 {
		s.X = toFloat64(x)
	}
	r.History, r.current = append(r.History, s), Segment{}
}

// saveIterate keeps the point if one is due. When it has too many, it drops every other one.
func (r *recorder[T]) saveIterate(s *descent.State[T]) {
	if n := len(r.iterates); n > 0 && s.Step < r.iterates[n-1].step+r.stride {
		return
	}
	if len(r.iterates) >= min(max(maxStoredElements/len(s.X), 2), maxSavedIterates) {
		kept := r.iterates[:0]
		for i := 0; i < len(r.iterates); i += 2 {
			kept = append(kept, r.iterates[i])
		}
		clear(r.iterates[len(kept):])
		r.iterates, r.stride = kept, max(2*r.stride, (s.Step-kept[0].step)/len(kept))
	}
	r.iterates = append(r.iterates, savedIterate[T]{s.Step, slices.Clone(s.X)})
}

func (r *recorder[T]) review(e *descent.Ending[T]) {
	if !r.started {
		r.reset()
	}
	r.closeSegment(e.X)
	r.Status, r.BestStep = e.Status, nil
	if !math.IsNaN(e.ValidationLoss) && e.BestStep < e.Steps {
		r.BestStep = new(e.BestStep)
	}
	r.Truncated = e.Status == descent.OutOfTime || e.Status == descent.OutOfSteps && e.Steps < e.MaxSteps
	ctx := e.Context
	if !r.Deadline.IsZero() || e.Status == descent.OutOfTime {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, max(time.Until(r.Deadline), 0)+deadlineGrace)
		defer cancel()
	}
	switch {
	case r.Diagnosis != nil:
		*r.Diagnosis, _ = Diagnose(e.Context, e.Objective, e.Start, e.Problem) // only the context can fail, and the caller has it
	case r.Record:
		r.Portrait = r.measurePortrait(ctx, e)
		fallthrough
	default:
		r.Findings = analyze(ctx, e, r.Monitor)
	}
	*r = recorder[T]{Monitor: r.Monitor}
}
