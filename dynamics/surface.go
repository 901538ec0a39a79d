package dynamics

import (
	"context"

	"github.com/descent/descent"
)

// Shape is what is known of an objective as a whole.
type Shape int

// The shapes, each more specific than the one before.
const (
	AnyShape Shape = iota
	Convex
	Quadratic // and convex
)

// Shaped is an objective that knows its shape. Measurements can refute convexity but never prove it.
type Shaped interface{ Shape() Shape }

// A Surface is an objective seen from one point. It serves one goroutine.
type Surface[T descent.Float] struct {
	probe     *descent.Probe[T]
	objective descent.Objective[T]
	shape     Shape
}

// At returns the surface of an objective at x. Of the options it uses those
// that define the problem, such as [descent.Bounds] and [descent.L1].
func At[T descent.Float](ctx context.Context, objective descent.Objective[T], x []T, opts ...descent.Option) (*Surface[T], error) {
	probe, err := descent.NewProbe(ctx, objective, x, opts...)
	if err != nil {
		return nil, err
	}
	s := &Surface[T]{probe: probe, objective: objective}
	if shaped, ok := objective.(Shaped); ok {
		s.shape = shaped.Shape()
	}
	if s.shape == Quadratic {
		probe.Step = 1
	}
	return s, nil
}

// Move goes to another point, and returns the loss there. The first point still
// tells the size of the parameters, so to judge where a run ended, begin at its start.
func (s *Surface[T]) Move(x []T) float64 { return s.probe.Move(x) }

// Kind is what the curvature says of a stationary point.
type Kind string

// The kinds of point.
const (
	Minimum    Kind = "minimum"
	Saddle     Kind = "saddle"
	Maximum    Kind = "maximum"
	Degenerate Kind = "degenerate" // a singular Hessian, like x⁴ or x³ at 0, or undefined nearby
)

// Kind classifies the point, assuming that it is stationary. Under
// bounds, a parameter whose bound is active counts as positive curvature.
func (s *Surface[T]) Kind() Kind {
	positive, negative, zero := s.probe.Signs()
	if positive+negative+zero == 0 {
		c := s.Curvature()
		positive, negative, zero = boolToInt(c.Max > 0), boolToInt(c.Min < 0), boolToInt(c.Singular)
	}
	switch {
	case positive > 0 && negative > 0:
		return Saddle
	case zero > 0 || positive+negative == 0:
		return Degenerate
	case negative > 0:
		return Maximum
	}
	return Minimum
}

func boolToInt(b bool) int {
	if b {
		return 1
	}
	return 0
}
