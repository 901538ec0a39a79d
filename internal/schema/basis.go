package schema

import (
	"math"
	"slices"

	"github.com/descent/descent/internal/kernel"
)

// BasisKind is a family of functions of one number.
type BasisKind string

// The bases, which are those of R's poly, bs and ns. None includes the constant function.
const (
	Polynomial    BasisKind = "poly" // orthonormal over the training rows
	RawPolynomial BasisKind = "raw_poly"
	BSpline       BasisKind = "bs"
	NaturalSpline BasisKind = "ns" // cubic, and linear beyond its boundary knots
)

// The limits of a basis.
const (
	MaxDegree     = 15
	MaxBasisWidth = 500
)

// A Basis expands one number into several.
type Basis struct {
	Kind   BasisKind `json:"kind"`
	Degree int       `json:"degree"`
	// Knots are those of a spline, ascending. The first and the last are its boundary knots.
	Knots []float64 `json:"knots,omitempty"`
	// Alpha and Beta define orthonormal polynomials, from p[0] = 1/Beta[0]:
	// Beta[k+1]·p[k+1] = (x − Alpha[k])·p[k] − Beta[k]·p[k−1].
	Alpha []float64 `json:"alpha,omitempty"`
	Beta  []float64 `json:"beta,omitempty"`
}

// Width returns the number of functions.
func (b *Basis) Width() int {
	switch b.Kind {
	case BSpline:
		return len(b.Knots) - 2 + b.Degree
	case NaturalSpline:
		return len(b.Knots) - 1
	default:
		return b.Degree
	}
}

func (b *Basis) isValid() bool {
	if b == nil || b.Degree < 1 || b.Degree > MaxDegree || b.Width() > MaxBasisWidth {
		return false
	}
	switch b.Kind {
	case BSpline, NaturalSpline:
		return len(b.Knots) >= 2 && slices.IsSorted(b.Knots) && b.Knots[0] < b.Knots[len(b.Knots)-1] && (b.Kind == BSpline || b.Degree == 3)
	case Polynomial:
		return len(b.Alpha) == b.Degree && len(b.Beta) == b.Degree+1
	default:
		return b.Kind == RawPolynomial
	}
}

// A Piece is a basis on the interval from its Start up to that of the next piece.
type Piece struct {
	Start, Origin float64
	// Coefficients[j][k] multiplies (x − Origin)^k in function j.
	Coefficients [][]float64
}

// Pieces is a basis as a piecewise polynomial. The first piece starts at −∞.
type Pieces []Piece

// Evaluate sets dst to the value of each function at x.
func (pieces Pieces) Evaluate(dst []float64, x float64) {
	index := len(pieces) - 1
	for index > 0 && x < pieces[index].Start {
		index--
	}
	offset := x - pieces[index].Origin
	for j, coefficients := range pieces[index].Coefficients {
		if c := coefficients; len(c) == 4 { // cubics are by far the most common
			dst[j] = ((c[3]*offset+c[2])*offset+c[1])*offset + c[0]
			continue
		}
		value := 0.0
		for k := len(coefficients) - 1; k >= 0; k-- {
			value = value*offset + coefficients[k]
		}
		dst[j] = value
	}
}

// Pieces returns the basis as a piecewise polynomial.
func (b *Basis) Pieces() (pieces Pieces) {
	switch b.Kind {
	case BSpline:
		pieces = b.buildSplinePieces()
	case NaturalSpline:
		pieces = b.buildNaturalPieces()
	default:
		pieces = Pieces{b.buildPolynomialPiece()}
	}
	pieces[0].Start = math.Inf(-1)
	return pieces
}

// addLinearProduct adds (constant + slope·t)·p to the polynomial dst. The last coefficient of p must be 0.
func addLinearProduct(dst, p []float64, constant, slope float64) {
	for k := range len(p) - 1 {
		dst[k] += constant * p[k]
		dst[k+1] += slope * p[k]
	}
}

func newPolynomials(count, degree int) [][]float64 {
	return slices.Collect(slices.Chunk(make([]float64, count*(degree+1)), degree+1))
}

func (b *Basis) buildPolynomialPiece() Piece {
	p := newPolynomials(b.Degree+1, b.Degree)
	if b.Kind == RawPolynomial {
		for k := range p {
			p[k][k] = 1
		}
		return Piece{Coefficients: p[1:]}
	}
	origin := b.Alpha[0]
	p[0][0] = 1 / b.Beta[0]
	for k, alpha := range b.Alpha {
		addLinearProduct(p[k+1], p[k], (origin-alpha)/b.Beta[k+1], 1/b.Beta[k+1])
		if k > 0 {
			addLinearProduct(p[k+1], p[k-1], -b.Beta[k]/b.Beta[k+1], 0)
		}
	}
	return Piece{Origin: origin, Coefficients: p[1:]}
}

func (b *Basis) buildSplinePieces() (pieces Pieces) {
	for interval, start := range b.Knots[:len(b.Knots)-1] {
		if start < b.Knots[interval+1] {
			pieces = append(pieces, Piece{start, start, b.expandSplines(interval, start)})
		}
	}
	return pieces
}

// expandSplines returns the B-splines but the first, on the interval after a knot, as
// polynomials about origin. It is the Cox-de Boor recursion on coefficients.
func (b *Basis) expandSplines(interval int, origin float64) [][]float64 {
	knot := func(i int) float64 { return b.Knots[min(max(i-b.Degree, 0), len(b.Knots)-1)] } // the boundary knots repeat
	count, last := len(b.Knots)-1+b.Degree, interval+b.Degree
	splines := newPolynomials(count, b.Degree)
	splines[last][0] = 1
	for degree := 1; degree <= b.Degree; degree++ {
		next := newPolynomials(count, b.Degree)
		for i := last - degree + 1; i <= last; i++ {
			low, high := knot(i), knot(i+degree)
			addLinearProduct(next[i], splines[i], (origin-low)/(high-low), 1/(high-low))
			addLinearProduct(next[i-1], splines[i], (high-origin)/(high-low), -1/(high-low))
		}
		splines = next
	}
	return splines[1:]
}

// buildNaturalPieces projects cubic B-splines onto those with no curvature at the boundary knots.
// It takes the Householder reflections of R's qr, since they decide which basis of that space results.
func (b *Basis) buildNaturalPieces() Pieces {
	const constraintCount, quadratic = 2, 2
	low, high := b.Knots[0], b.Knots[len(b.Knots)-1]
	pieces := b.buildSplinePieces()
	left := Piece{low, low, b.expandSplines(slices.IndexFunc(b.Knots, func(k float64) bool { return k > low })-1, low)}
	right := Piece{high, high, b.expandSplines(slices.Index(b.Knots, high)-1, high)}
	pieces = slices.Concat(Pieces{left}, pieces, Pieces{right})
	for row, boundary := range [constraintCount]Piece{left, right} {
		var reflector []float64
		for _, p := range boundary.Coefficients[row:] {
			reflector = append(reflector, p[quadratic])
		}
		norm := math.Sqrt(kernel.Dot(reflector, reflector))
		if reflector[0] < 0 {
			norm = -norm
		}
		reflector[0] += norm
		for _, piece := range pieces {
			reflectPolynomials(piece.Coefficients[row:], reflector, 1/(norm*reflector[0]))
		}
	}
	for _, p := range slices.Concat(left.Coefficients, right.Coefficients) {
		clear(p[quadratic:])
	}
	for i := range pieces {
		pieces[i].Coefficients = pieces[i].Coefficients[constraintCount:]
	}
	return pieces
}

// reflectPolynomials multiplies a vector of polynomials by I − scale·v·vᵀ.
func reflectPolynomials(polynomials [][]float64, v []float64, scale float64) {
	sum := make([]float64, len(polynomials[0]))
	for j, p := range polynomials {
		kernel.Axpy(v[j], p, sum)
	}
	for j, p := range polynomials {
		kernel.Axpy(-scale*v[j], sum, p)
	}
}
