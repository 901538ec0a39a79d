// Package accumulate averages the gradients of the chunks of a batch. It is
// separate from package trainer so that nn/minibatch links no checkpoints or recipes.
package accumulate

import "github.com/descent/descent/internal/kernel"

// A Gradient is a running weighted mean, which lives in the caller's vector. The zero value is empty.
// A nil vector, for an evaluation of the loss alone, accumulates only the weight.
type Gradient[T kernel.Float] struct {
	weight float64
	chunk  []T
}

// Reset starts a new mean.
func (g *Gradient[T]) Reset() { g.weight = 0 }

// Weight is the total weight of the chunks since Reset.
func (g *Gradient[T]) Weight() float64 { return g.weight }

// Destination returns the vector that the next chunk's gradient must overwrite. For the first chunk it is mean itself.
func (g *Gradient[T]) Destination(mean []T) []T {
	if g.weight == 0 || mean == nil {
		return mean
	}
	if len(g.chunk) < len(mean) {
		g.chunk = make([]T, len(mean))
	}
	return g.chunk[:len(mean)]
}

// Add includes in mean the gradient that was written to Destination, and returns its fraction of the total weight.
func (g *Gradient[T]) Add(mean []T, weight float64) (fraction float64) {
	first := g.weight == 0
	if weight == 0 {
		if first {
			clear(mean)
		}
		return 0
	}
	g.weight += weight
	fraction = weight / g.weight
	if !first {
		kernel.Axpby(T(fraction), g.chunk[:len(mean)], 1-T(fraction), mean)
	}
	return fraction
}
