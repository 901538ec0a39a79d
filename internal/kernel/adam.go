package kernel

import "math"

// An AdamStep holds the scalars of one [AdamW] update.
type AdamStep struct {
	GradScale    float64 // multiplies the gradient
	Beta1, Beta2 float64
	Shrink       float64 // multiplies the weights: 1 − rate·decay
	Rate         float64 // the learning rate over 1 − Beta1^t
	RootScale    float64 // 1/√(1 − Beta2^t)
	Epsilon      float64
}

// AdamW updates the moments m and v from the gradient g, and then sets
// w = Shrink·w − Rate·m/(RootScale·√v + Epsilon). A moment that is about to
// become denormal, which would slow every later step, is stored as zero.
func AdamW[T Float](w, g, m, v []T, s *AdamStep) {
	n := len(w)
	adamW(n, w, prefixOf(g, n), prefixOf(m, n), prefixOf(v, n), s, 16*smallestNormal[T]())
}

func adamWGo[T Float](n int, w, grad, m, v []T, s *AdamStep, floor float64) {
	flush := func(x T) T {
		if math.Abs(float64(x)) < floor {
			return 0
		}
		return x
	}
	for i := range n {
		g := T(s.GradScale) * grad[i]
		mean := T(s.Beta1)*m[i] + T(1-s.Beta1)*g
		square := T(s.Beta2)*v[i] + T(1-s.Beta2)*g*g
		root := T(s.RootScale)*T(math.Sqrt(float64(square))) + T(s.Epsilon)
		w[i] = T(s.Shrink)*w[i] - T(s.Rate)*(mean/root)
		m[i], v[i] = flush(mean), flush(square)
	}
}
