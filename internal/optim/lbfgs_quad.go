package optim

// With a handful of parameters, the time of L-BFGS is the latency of its chain
// of inner products. Here the vectors are padded to four values, which stay in
// registers.

const quadLen = 4

type quad[T Float] struct{ a, b, c, d T }

func quadAt[T Float](rows []T, i int) quad[T] {
	v := (*[quadLen]T)(rows[i*quadLen:])
	return quad[T]{v[0], v[1], v[2], v[3]}
}

func (q quad[T]) dot(p quad[T]) T       { return (q.a*p.a + q.b*p.b) + (q.c*p.c + q.d*p.d) }
func (q quad[T]) scale(t T) quad[T]     { return quad[T]{t * q.a, t * q.b, t * q.c, t * q.d} }
func (q quad[T]) add(p quad[T]) quad[T] { return quad[T]{q.a + p.a, q.b + p.b, q.c + p.c, q.d + p.d} }

// runTwoLoopRecursion is the recursion as published. It returns the slope along the direction.
func (m *LBFGS[T]) runTwoLoopRecursion() float64 {
	var padded [quadLen]T
	for j, g := range m.it.Grad { //nolint:staticcheck // a call to copy costs more than four moves
		padded[j] = g
	}
	g := quadAt(padded[:], 0)
	s, y, rho := m.s, m.y, m.rho[:m.rowCount()]
	d, alpha, i := g, m.alpha[:len(rho)], m.oldestRow()
	for range rho {
		i--
		if i < 0 {
			i = len(rho) - 1
		}
		a := d.dot(quadAt(s, i)) * T(-rho[i])
		d, alpha[i] = d.add(quadAt(y, i).scale(a)), float64(a)
	}
	d = d.scale(T(-m.initialScale))
	for range rho {
		d = d.add(quadAt(s, i).scale(T(alpha[i]) - T(rho[i])*d.dot(quadAt(y, i))))
		i++
		if i == len(rho) {
			i = 0
		}
	}
	padded[0], padded[1], padded[2], padded[3] = d.a, d.b, d.c, d.d
	for j := range m.direction {
		m.direction[j] = padded[j]
	}
	return float64(d.dot(g))
}

// storeQuadPair fills the newest pair, and returns its s·y and y·y.
func (m *LBFGS[T]) storeQuadPair() (sy, yy float64) {
	it, trial := m.it, &m.eval.Trial
	s, y := m.s[m.newest*quadLen:], m.y[m.newest*quadLen:]
	for i, x := range trial.X {
		s[i], y[i] = x-it.X[i], trial.Grad[i]-it.Grad[i]
		sy += float64(s[i]) * float64(y[i])
		yy += float64(y[i]) * float64(y[i])
	}
	return sy, yy
}
