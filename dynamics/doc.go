// Package dynamics measures how an objective behaves under descent, and explains
// why a run diverged or converges slowly and what to change.
//
// A [Surface] gives the curvature, the kind of a point, convexity and gradient
// noise of any objective. A [Monitor] observes a run and records its findings.
//
// Curvatures come from differences of gradients, and hold at one point. On any
// objective but a quadratic, what follows from them is an estimate.
package dynamics
