package nn

import "github.com/descent/descent/autodiff"

// SquaredLoss returns ½(prediction − target)². Like the other losses, and like
// [autodiff.Value.CrossEntropy] for classes, it is not yet averaged: follow it
// with Mean or [WeightedMean].
func SquaredLoss(prediction, target autodiff.Value) autodiff.Value {
	return prediction.Sub(target).Square().Scale(0.5)
}

// HuberLoss is [SquaredLoss] for errors up to delta, and grows linearly beyond.
func HuberLoss(prediction, target autodiff.Value, delta float64) autodiff.Value {
	size := prediction.Sub(target).Abs()
	inner := size.Min(size.Graph().Const(delta))
	return inner.Mul(size.Sub(inner.Scale(0.5)))
}

// QuantileLoss is least where prediction is the quantile q of the target.
func QuantileLoss(prediction, target autodiff.Value, q float64) autodiff.Value {
	residual := target.Sub(prediction)
	return residual.Scale(q).Add(residual.Neg().ReLU())
}

// LogisticLoss is the cross-entropy of a logit against a target of 0 or 1.
func LogisticLoss(logit, target autodiff.Value) autodiff.Value {
	return logit.Softplus().Sub(logit.Mul(target))
}

// SquaredHingeLoss is max(0, 1 − margin)², for a target of 0 or 1.
func SquaredHingeLoss(score, target autodiff.Value) autodiff.Value {
	return score.Mul(target.Scale(-2).Shift(1)).Shift(1).ReLU().Square()
}

// PoissonLoss is the negative log-likelihood of a count, less log(count!).
func PoissonLoss(logRate, count autodiff.Value) autodiff.Value {
	return logRate.Exp().Sub(logRate.Mul(count))
}

// WeightedMean averages the rows of losses by a [autodiff.Batch] vector of
// weights. Where those are all zero, so is the result.
func WeightedMean(losses, weights autodiff.Value) autodiff.Value {
	const tiny = 1e-37 // a normal number in both precisions
	total := weights.Sum().Scale(float64(columns(losses)))
	return losses.Mul(weights.Div(total.Max(total.Graph().Const(tiny)))).Sum()
}
