// Package descent minimises functions by gradient descent and its relatives,
// in float64 or float32, and says whether it succeeded and why.
//
//	res, err := descent.Minimize(ctx, f, x0)
//	res, err = descent.Minimize(ctx, f, x0, descent.Momentum{Rate: 0.01, Decay: 0.9}, descent.MaxSteps(500))
//
// Methods, schedules, stopping rules and observers are all values of type
// [Option]. A zero field in any of them selects its default. Every method runs
// in the same loop, which allocates nothing per step and is bitwise
// reproducible at any number of threads.
package descent
