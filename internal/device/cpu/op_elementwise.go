package cpu

import (
	"math"

	"github.com/descent/descent/internal/kernel"
)

// tileSize is the length of the scratch that every worker has, whatever the ops.
const tileSize = 512

// elements returns the range r of operand i, or its only element if it is a
// scalar. A range of one element reads the same either way.
func (s *instruction[T]) elements(i int, r taskRange) []T {
	x := s.arg(i)
	if len(x) == 1 {
		return x
	}
	return x[r.lo:r.hi]
}

func (s *instruction[T]) operands(r taskRange) (y, a, b []T) {
	return s.result()[r.lo:r.hi], s.elements(0, r), s.elements(len(s.in)-1, r)
}

func mapScalar[T kernel.Float](s *instruction[T], r taskRange) {
	y, a, b := s.operands(r)
	f, strideA, strideB := s.node.Op.ScalarFunc(), min(len(a)-1, 1), min(len(b)-1, 1)
	for i := range y {
		y[i] = T(f(float64(a[i*strideA]), float64(b[i*strideB])))
	}
}

func mapUnary[T kernel.Float](f func(y, x []T)) func(*instruction[T], taskRange) {
	return func(s *instruction[T], r taskRange) { f(s.result()[r.lo:r.hi], s.arg(0)[r.lo:r.hi]) }
}

func mapBinary[T kernel.Float](f func(y, a, b []T)) func(*instruction[T], taskRange) {
	return func(s *instruction[T], r taskRange) { applyBinary(s, r, f) }
}

// applyBinary applies f, a tile at a time where a scalar operand has to be repeated.
func applyBinary[T kernel.Float](s *instruction[T], r taskRange, f func(y, a, b []T)) {
	y, a, b := s.operands(r)
	if len(a) == len(b) {
		f(y, a, b)
		return
	}
	repeated := s.workspace(r).scratch[:min(tileSize, len(y))]
	if len(a) == 1 {
		fillElements(repeated, a[0])
	} else {
		fillElements(repeated, b[0])
	}
	for lo := 0; lo < len(y); lo += tileSize {
		hi := min(lo+tileSize, len(y))
		if len(a) == 1 {
			f(y[lo:hi], repeated[:hi-lo], b[lo:hi])
		} else {
			f(y[lo:hi], a[lo:hi], repeated[:hi-lo])
		}
	}
}

func fillElements[T kernel.Float](y []T, c T) {
	done := min(len(y), 16)
	for i := range done {
		y[i] = c
	}
	for done < len(y) {
		done += copy(y[done:], y[:done])
	}
}

func negate[T kernel.Float](y, x []T) { kernel.ScaleTo(y, -1, x) }

func addElements[T kernel.Float](s *instruction[T], r taskRange) {
	if y, a, b := s.operands(r); len(a) == len(b) {
		kernel.Add(y, a, b)
	} else {
		kernel.Affine(y, a, 1, b[0])
	}
}

func subElements[T kernel.Float](s *instruction[T], r taskRange) {
	switch y, a, b := s.operands(r); {
	case len(a) == len(b):
		kernel.Sub(y, a, b)
	case len(a) == 1:
		kernel.Affine(y, b, -1, a[0])
	default:
		kernel.Affine(y, a, 1, -b[0])
	}
}

func mulElements[T kernel.Float](s *instruction[T], r taskRange) {
	if y, a, b := s.operands(r); len(a) == len(b) {
		kernel.Mul(y, a, b)
	} else {
		kernel.ScaleTo(y, b[0], a)
	}
}

func divElements[T kernel.Float](s *instruction[T], r taskRange) {
	switch y, a, b := s.operands(r); {
	case len(a) == len(b):
		kernel.Div(y, a, b)
	case len(a) == 1:
		kernel.Recip(y, b, a[0])
	default:
		kernel.DivScalar(y, a, b[0])
	}
}

func softplus[T kernel.Float](s *instruction[T], r taskRange) {
	for lo := r.lo; lo < r.hi; lo += tileSize {
		n := min(tileSize, r.hi-lo)
		y, x, tail := s.result()[lo:][:n], s.arg(0)[lo:][:n], s.workspace(r).scratch[:n]
		kernel.Abs(tail, x)
		negate(tail, tail)
		kernel.Exp(tail, tail)
		kernel.Log1p(tail, tail)
		kernel.ReLU(y, x)
		kernel.Add(y, y, tail)
	}
}

func chainElements[T kernel.Float](s *instruction[T], r taskRange) {
	switch y, a, b := s.operands(r); {
	case len(a) == len(b):
		kernel.MulZ(y, a, b)
	case b[0] != 0 && math.Abs(float64(b[0])) <= math.MaxFloat64:
		kernel.ScaleTo(y, b[0], a)
	default:
		mapScalar(s, r)
	}
}

// powElements takes exp(b·log a) in vectors, and redoes the elements where that is
// undefined, as for a negative base, or loses digits.
func powElements[T kernel.Float](s *instruction[T], r taskRange) {
	const maxAccurateLog = 32
	y, a, b := s.operands(r)
	strideA, strideB := min(len(a)-1, 1), min(len(b)-1, 1)
	for lo := 0; lo < len(y); lo += tileSize / 2 {
		n := min(tileSize/2, len(y)-lo)
		logs, powers := s.workspace(r).scratch[:n], s.workspace(r).scratch[tileSize/2:][:n]
		if strideA == 0 {
			fillElements(logs, T(math.Log(float64(a[0]))))
		} else {
			kernel.Log(logs, a[lo:lo+n])
		}
		if strideB == 0 {
			kernel.Scale(b[0], logs)
		} else {
			kernel.Mul(logs, logs, b[lo:lo+n])
		}
		kernel.Exp(powers, logs)
		if !(kernel.MaxAbs(logs) < maxAccurateLog) {
			for i, l := range logs {
				if !(math.Abs(float64(l)) < maxAccurateLog) {
					powers[i] = T(math.Pow(float64(a[(lo+i)*strideA]), float64(b[(lo+i)*strideB])))
				}
			}
		}
		copy(y[lo:], powers)
	}
}
