package trainer

import (
	"cmp"
	"slices"

	"github.com/descent/descent"
	"github.com/descent/descent/dynamics"
	"github.com/descent/descent/recipe"
)

// NamedMethod returns the method that the recipe asks for, or Auto. Settings that only
// a method with a rate can honour imply plain descent.
func NamedMethod(r *recipe.Recipe) recipe.Method {
	method := cmp.Or(r.Method, recipe.Auto)
	switch {
	case (method == recipe.Auto || method == recipe.GD) && r.Momentum > 0:
		return recipe.Momentum
	case method == recipe.Auto && (r.Rate > 0 || r.Schedule != nil || r.Clip > 0):
		return recipe.GD
	}
	return method
}

// MethodOption returns the engine's form of a method, or nil for Auto and Exact. A
// rate or momentum of 0 is the method's default.
func MethodOption(method recipe.Method, rate, momentum float64) descent.Option {
	switch method {
	case recipe.GD:
		return descent.GD{Rate: rate}
	case recipe.Momentum:
		return descent.Momentum{Rate: rate, Decay: momentum}
	case recipe.Nesterov:
		return descent.Nesterov{Rate: rate, Decay: momentum}
	case recipe.AdaptiveGD:
		return descent.AdaptiveGD{}
	case recipe.LBFGS:
		return descent.LBFGS{}
	case recipe.FISTA:
		return descent.FISTA{Rate: rate}
	case recipe.AdaGrad:
		return descent.AdaGrad{Rate: rate}
	case recipe.RMSProp:
		return descent.RMSProp{Rate: rate}
	case recipe.Adam:
		return descent.Adam{Rate: rate, Beta1: momentum}
	case recipe.AdamW:
		return descent.AdamW{Rate: rate, Beta1: momentum}
	case recipe.Muon:
		return descent.Muon{Rate: rate, Decay: momentum}
	case recipe.Prodigy:
		return descent.Prodigy{Rate: rate}
	case recipe.LevenbergMarquardt:
		return descent.LevenbergMarquardt{}
	default:
		return nil
	}
}

// Options returns the engine's options for the settings that every trainer passes on: the
// schedule, clipping, seed, threads, rules, budgets, Watch, Monitor and Extra.
// Put them after the trainer's own, which they override.
func Options[T descent.Float](deadline Deadline, r *recipe.Recipe) []descent.Option {
	opts := []descent.Option{descent.Seed(r.Seed), descent.Threads(r.Threads), deadline.Option(), dynamics.Attach[T](r.Monitor)}
	if r.Schedule != nil {
		opts = append(opts, r.Schedule)
	}
	if r.Clip > 0 {
		opts = append(opts, descent.Clip(r.Clip))
	}
	if r.MaxSteps > 0 {
		opts = append(opts, descent.MaxSteps(r.MaxSteps))
	}
	if r.Watch != nil {
		opts = append(opts, descent.Observe(func(s *descent.State[T]) {
			r.Watch(recipe.Progress{Step: s.Step, Planned: s.Planned, Loss: s.Loss, GradNorm: s.GradNorm, Rate: s.Rate, ValidationLoss: s.ValidationLoss})
		}))
	}
	return slices.Concat(opts, r.Rules, r.Extra)
}
