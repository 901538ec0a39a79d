package kernel

// RowScalars are what the entries of one row share in a [RowStep].
type RowScalars struct {
	Slope, Curvature float64 // of the row's loss in its output
	Penalised        float64 // the share of the L2 penalty that the row applies
	Trust            float64 // the stiffness, over u², past which curvature counts for less and less
}

// RowStep updates the coefficients w of one row's entries u, each at the inverse
// of its stiffness, and adds the row's curvature to that. reach is u/stiffness,
// and ridge·u² is a row's share of the L2 penalty.
func RowStep[T Float](w, stiffness, ridge, u, reach []T, s *RowScalars) {
	n := len(w)
	rowStep(n, w, prefixOf(stiffness, n), prefixOf(ridge, n), prefixOf(u, n), prefixOf(reach, n), s)
}

func rowStepGo[T Float](n int, w, stiffness, ridge, u, reach []T, s *RowScalars) {
	for i := range n {
		w[i] -= reach[i] * (T(s.Slope) + T(s.Penalised)*ridge[i]*u[i]*w[i])
		stiffness[i] += T(s.Curvature) * u[i] * u[i] * min(1, T(s.Trust)*u[i]*reach[i])
	}
}
