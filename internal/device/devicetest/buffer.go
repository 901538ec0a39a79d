package devicetest

import (
	"fmt"
	"math"
	"slices"
	"testing"

	"github.com/descent/descent/internal/constraint"
	"github.com/descent/descent/internal/device"
	"github.com/descent/descent/internal/kernel"
)

// CheckVectors is the compliance suite of [device.Vectors]. It compares each operation with its
// formula in float64. newVectors returns the back end's operations on buffers of length n.
func CheckVectors[T device.Float](t *testing.T, newVectors func(t *testing.T, n int) device.Vectors[T]) {
	for _, n := range []int{1, 37, 10*device.MaxSegmentLen + 3} {
		t.Run(fmt.Sprint(n), func(t *testing.T) {
			f := vectorFixture[T]{t, newVectors(t, n), n}
			f.checkArithmetic()
			f.checkOps()
		})
	}
	for _, m := range []device.Matrix{{Offset: 3, Rows: 24, Cols: 70}, {Offset: 3, Rows: 70, Cols: 24}} {
		n := m.Offset + m.Rows*m.Cols
		vectorFixture[T]{t, newVectors(t, n), n}.checkOrthogonalization(m)
	}
}

type vectorFixture[T device.Float] struct {
	*testing.T
	vectors device.Vectors[T]
	n       int
}

// The test inputs, as functions of the index.
func sampleX(i int) float64      { return float64(i%13-6) / 4 }
func sampleGrad(i int) float64   { return float64(i%7-2) / 2 }
func sampleFirst(i int) float64  { return float64(i%5-3) / 8 }
func sampleSecond(i int) float64 { return float64(i%3 + 1) }

func (f vectorFixture[T]) requireNoError(err error) {
	f.Helper()
	if err != nil {
		f.Fatal(err)
	}
}

func (f vectorFixture[T]) newBuffer(value func(i int) float64) device.Buffer[T] {
	buffer, err := f.vectors.Allocate()
	f.requireNoError(err)
	f.expectValues("Allocate", buffer, 0, func(int) float64 { return 0 })
	host := make([]T, f.n)
	for i := range host {
		host[i] = T(value(i))
	}
	f.requireNoError(buffer.Upload(host))
	clear(host) // an allocated buffer must not share it
	return buffer
}

func (f vectorFixture[T]) expectValues(name string, buffer device.Buffer[T], tolerance float64, expected func(i int) float64) {
	f.Helper()
	host := make([]T, buffer.Len())
	f.requireNoError(buffer.Download(host))
	for i := range f.n {
		if !(math.Abs(float64(host[i])-expected(i)) <= tolerance) {
			f.Fatalf("%s: element %d is %v, expected %v", name, i, host[i], expected(i))
		}
	}
}

func (f vectorFixture[T]) checkArithmetic() {
	x, y := f.newBuffer(sampleX), f.newBuffer(sampleGrad)
	f.vectors.Axpy(2, x, y)
	f.vectors.Axpby(3, x, -1, y)
	f.vectors.Scale(4, y)
	f.vectors.Copy(x, y)
	f.expectValues("Axpy, Axpby, Scale and Copy", x, 0, func(i int) float64 { return 4 * (sampleX(i) - sampleGrad(i)) })
	f.vectors.Zero(y)
	f.expectValues("Zero", y, 0, func(int) float64 { return 0 })
	for _, value := range []float64{0x1p-100, 3, 0x1p100} {
		norm, err := f.vectors.Norm(f.newBuffer(func(int) float64 { return value }))
		f.requireNoError(err)
		if expected := value * math.Sqrt(float64(f.n)); !(math.Abs(norm/expected-1) < 1e-6) {
			f.Errorf("Norm is %v, expected %v", norm, expected)
		}
	}
}

// segments cuts the buffers into pieces, of which every third is in group 1.
func (f vectorFixture[T]) segments() (segments []device.Segment) {
	length := min(device.MaxSegmentLen, f.n/4+1)
	for start := 0; start < f.n; start += length {
		segments = append(segments, device.Segment{Start: start, End: min(start+length, f.n), Group: len(segments) % 3 / 2})
	}
	return segments
}

func (f vectorFixture[T]) checkOps() {
	const first, second, tolerance = device.FirstState, device.FirstState + 1, 1e-5
	var a, b, sum float64
	adam := &kernel.AdamStep{GradScale: 2, Beta1: 0.5, Beta2: 0.75, Shrink: 1, Rate: 0.25, RootScale: 3, Epsilon: 1}
	set := &constraint.Set[T]{}
	set.SetBounds(f.n, func(int) (lower, upper float64) { return -1, 1 })
	set.SetL1(f.n, 0.25, nil)
	proximal := func(x, stepSize float64) float64 { return math.Copysign(min(max(math.Abs(x)-0.25*stepSize, 0), 1), x) }

	// Each formula gives the new x, or a term of the sum, from x, the gradient and two state values.
	for _, c := range []struct {
		op      device.Op
		formula func(x, g, m, v float64) float64
	}{
		{device.Op{Kind: device.Copy, Src: first}, func(_, _, m, _ float64) float64 { return m }},
		{device.Op{Kind: device.Scale, A: &a}, func(x, _, _, _ float64) float64 { return a * x }},
		{device.Op{Kind: device.Scale, A: &a, When: new(false)}, func(x, _, _, _ float64) float64 { return x }},
		{device.Op{Kind: device.Axpy, A: &a, Src: device.Grad, When: new(true)}, func(x, g, _, _ float64) float64 { return x + a*g }},
		{device.Op{Kind: device.Axpby, A: &a, B: &b, Src: second}, func(x, _, _, v float64) float64 { return a*v + b*x }},
		{device.Op{Kind: device.FlushTiny}, func(x, _, _, _ float64) float64 { return x }},
		{device.Op{Kind: device.Adam, A: &a, Src: first, Dst: second, Adam: adam}, func(x, g, m, v float64) float64 {
			return a*x - 0.25*(m/2+g)/(3*math.Sqrt(0.75*v+g*g)+1)
		}},
		{device.Op{Kind: device.Proximal, A: &a, B: &b}, func(x, _, _, _ float64) float64 { return proximal(x, a*b) }},
		{device.Op{Kind: device.Proximal, A: &a, B: &b, Src: second, Adam: adam}, func(x, _, _, v float64) float64 {
			return proximal(x, a*b/(3*math.Sqrt(v)+1))
		}},
		{device.Op{Kind: device.Dot, A: &a, Src: first, Dst: second, Sum: &sum}, func(_, _, m, v float64) float64 { return a * m * v }},
		{device.Op{Kind: device.DotDisplacement, A: &a, Src: first, Sum: &sum}, func(x, g, m, _ float64) float64 { return a * g * (m - x) }},
		{device.Op{Kind: device.SumAbs, A: &a, Src: first, Sum: &sum}, func(_, _, m, _ float64) float64 { return a * math.Abs(m) }},
	} {
		a, b, sum = 0, 0, 0
		segments, x, grad := f.segments(), f.newBuffer(sampleX), f.newBuffer(sampleGrad)
		compiled, err := f.vectors.CompileUpdate(device.Update[T]{
			Segments: segments, Groups: [][]device.Op{{c.op}, nil}, Constraints: set,
			State: []device.Buffer[T]{f.newBuffer(sampleFirst), f.newBuffer(sampleSecond)},
		})
		f.requireNoError(err)
		a, b, sum = 0.5, 3, 1 // scalars are read at each run
		f.requireNoError(compiled.Run(x, grad))

		name, expectedSum := fmt.Sprintf("op kind %d", c.op.Kind), 1.0
		expected := make([]float64, f.n)
		for _, s := range segments {
			for i := s.Start; i < s.End; i++ {
				expected[i] = sampleX(i)
				switch value := c.formula(sampleX(i), sampleGrad(i), sampleFirst(i), sampleSecond(i)); {
				case s.Group != 0:
				case c.op.Sum != nil:
					expectedSum += value
				default:
					expected[i] = value
				}
			}
		}
		f.expectValues(name, x, tolerance, func(i int) float64 { return expected[i] })
		if !(math.Abs(sum-expectedSum) <= tolerance*math.Abs(expectedSum)) {
			f.Errorf("%s: the sum is %v, expected %v", name, sum, expectedSum)
		}
		if count := testing.AllocsPerRun(1, func() { f.requireNoError(compiled.Run(x, grad)) }); count > 0 {
			f.Errorf("%s: a run allocates %v times", name, count)
		}
	}
}

// checkOrthogonalization uses a matrix of known singular values, on each of which the iteration acts as on a scalar.
func (f vectorFixture[T]) checkOrthogonalization(m device.Matrix) {
	const iterations, tolerance = 5, 1e-3
	basis := func(k, i, n int) float64 {
		return math.Sqrt(2/float64(n)) * math.Sin(math.Pi*float64(k+1)*(float64(i)+0.5)/float64(n))
	}
	compose := func(values []float64, scale float64) func(int) float64 {
		return func(i int) (sum float64) {
			for k := 0; k < len(values) && i >= m.Offset; k++ {
				sum += scale * values[k] * basis(k, (i-m.Offset)/m.Cols, m.Rows) * basis(k, (i-m.Offset)%m.Cols, m.Cols)
			}
			return sum
		}
	}
	values := []float64{0.8, 0.5, 0.3, 0.1, 0.01, 0.001}
	iterated := slices.Clone(values)
	for k := range iterated {
		z := values[k] / math.Sqrt(kernel.Dot(values, values))
		for range iterations {
			z *= 3.4445 - 4.775*z*z + 2.0315*z*z*z*z
		}
		iterated[k] = z
	}
	// In float32, the squares of the outer two gradients underflow and overflow.
	for _, gradScale := range []float64{1e-25, 1, 1e25} {
		x := f.newBuffer(func(int) float64 { return 0 })
		compiled, err := f.vectors.CompileUpdate(device.Update[T]{
			Orthogonalization: &device.Orthogonalization{Matrices: []device.Matrix{m}, Iterations: iterations, Scale: new(-0.2)},
		})
		f.requireNoError(err)
		f.requireNoError(compiled.Run(x, f.newBuffer(compose(values, gradScale))))
		f.expectValues("Orthogonalization", x, tolerance, compose(iterated, -0.2*math.Sqrt(float64(max(m.Rows, m.Cols)))))
	}
}
