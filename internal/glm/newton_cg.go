package glm

import (
	"github.com/descent/descent/internal/kernel"
)

// A newtonCG is Newton's method with conjugate gradients, for the stages that need more accuracy than L-BFGS can certify.
type newtonCG[T kernel.Float] struct {
	*designOperator[T]
	nullLoss float64
	// newPreconditioner approximates the inverse Hessian at θ. Steps stay in the range of that matrix.
	newPreconditioner func(theta []float64) func(dst, v []float64)

	// These belong to the last iterate.
	precondition func(dst, v []float64)
	value        float64
	grad         []float64
	steps        int
}

func newNewtonCG[T kernel.Float](p, sample *problem[T], nullLoss float64) *newtonCG[T] {
	n := &newtonCG[T]{designOperator: newDesignOperator(p), nullLoss: nullLoss, grad: make([]float64, p.size())}
	n.newPreconditioner = func(theta []float64) func(dst, v []float64) {
		return newBlockDiagonal(p, theta, blockWidth(p), sample).Precondition
	}
	return n
}

// minimize moves θ until the predicted decrease vanishes, and reports whether it got there within its budget.
func (n *newtonCG[T]) minimize(theta []float64) bool {
	const maxSteps, stepTolerance = 100, 1e-2
	budget, step := productBudget(n.problem), make([]float64, len(theta))
	n.value = n.evaluate(theta, n.grad)
	for ; n.steps < maxSteps; n.steps++ {
		if n.isSeparated(n.value, n.nullLoss) {
			return !n.shouldStop()
		}
		n.precondition = n.newPreconditioner(theta)
		clear(step)
		n.solve(linearSystem{n.multiplyHessian, n.precondition, stepTolerance, budget, nil}, step, n.grad)
		if n.products > budget || n.shouldStop() {
			return false
		}
		previous := n.value
		if kernel.Dot(step, n.grad)/2 > vanishingDecrease*n.nullLoss {
			n.value = n.searchLine(theta, n.grad, step, n.value)
		}
		if !(n.value < previous) {
			return !n.shouldStop()
		}
	}
	return false
}

// searchLine moves θ against step by the power of two that gives the least loss, if that is below value.
// It returns the loss at θ, and leaves the operator's point and grad there.
func (o *designOperator[T]) searchLine(theta, grad, step []float64, value float64) float64 {
	const minLength, maxLength = 0x1p-30, 16
	trial, best := make([]float64, len(theta)), 0.0
	for length := 1.0; length >= minLength && length <= maxLength && !o.shouldStop(); {
		kernel.AxpyTo(trial, -length, step, theta)
		trialValue := o.evaluate(trial, grad)
		improved := trialValue < value && !o.shouldStop()
		if improved {
			value, best = trialValue, length
		}
		switch {
		case improved && length >= 1:
			length *= 2
		case best == 0:
			length /= 2
		default:
			length = 0
		}
	}
	kernel.Axpy(-best, step, theta)
	o.evaluate(theta, grad)
	return value
}
