package autodiff

import (
	"errors"
	"math"
	"math/rand/v2"
	"reflect"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/descent/descent/internal/ir"
)

func must[V any](v V, err error) V {
	if err != nil {
		panic(err)
	}
	return v
}

func run[T Float](t testing.TB, p *Program[T], params []T) {
	t.Helper()
	if err := p.Run(params); err != nil {
		t.Fatal(err)
	}
}

func isClose(actual, expected, tolerance float64) bool {
	return actual == expected || math.Abs(actual-expected) <= tolerance*(1+math.Abs(expected))
}

func normals[T Float](n int, seed uint64) []T {
	random, x := rand.New(rand.NewPCG(seed, 1)), make([]T, n)
	for i := range x {
		x[i] = T(random.NormFloat64())
	}
	return x
}

func TestElementwiseValuesMatchMath(t *testing.T) {
	cases := map[string]struct {
		trace    func(x, c Value) Value
		expected func(x, c float64) float64
	}{
		"c-x":   {func(x, c Value) Value { return c.Sub(x) }, func(x, c float64) float64 { return c - x }},
		"c/x":   {func(x, c Value) Value { return c.Div(x) }, func(x, c float64) float64 { return c / x }},
		"x/c":   {Value.Div, func(x, c float64) float64 { return x / c }},
		"x^c":   {Value.Pow, math.Pow},
		"c^x":   {func(x, c Value) Value { return c.Pow(x) }, func(x, c float64) float64 { return math.Pow(c, x) }},
		"x^x":   {func(x, _ Value) Value { return x.Pow(x) }, func(x, _ float64) float64 { return math.Pow(x, x) }},
		"x^-7":  {func(x, _ Value) Value { return x.Power(-7) }, func(x, _ float64) float64 { return math.Pow(x, -7) }},
		"x^1.5": {func(x, _ Value) Value { return x.Power(1.5) }, func(x, _ float64) float64 { return math.Pow(x, 1.5) }},
		"min":   {Value.Min, math.Min},
		"max":   {Value.Max, math.Max},
		"atan2": {Value.Atan2, math.Atan2},
		"abs":   {func(x, _ Value) Value { return x.Abs() }, func(x, _ float64) float64 { return math.Abs(x) }},
		"sin":   {func(x, _ Value) Value { return x.Sin() }, func(x, _ float64) float64 { return math.Sin(x) }},
		"tanh":  {func(x, _ Value) Value { return x.Tanh() }, func(x, _ float64) float64 { return math.Tanh(x) }},
		"softplus": {func(x, _ Value) Value { return x.Softplus() }, func(x, _ float64) float64 {
			if x > 40 {
				return x
			}
			return math.Log1p(math.Exp(x))
		}},
	}
	data := append(normals[float64](1541, 1), 0, 1, -1, -2, 3, 1e-9, 800, -800, 1e30)
	for name, c := range cases {
		g := New()
		x := g.Input("x", Batch)
		p := must(NewProgram[float64](len(data), c.trace(x, g.Param("c"))))
		p.Bind(x, data)
		for _, scalar := range []float64{3, -2, 0.7, 0} {
			run(t, p, []float64{scalar})
			for i, got := range p.Output(0) {
				expected := c.expected(data[i], scalar)
				if got != expected && !(math.Abs(got-expected) <= 2e-14*math.Abs(expected)) && !(math.IsNaN(got) && math.IsNaN(expected)) {
					t.Fatalf("%s at x = %v, c = %v is %v, expected %v", name, data[i], scalar, got, expected)
				}
			}
		}
	}
}

func TestJacobianOfACurve(t *testing.T) {
	g := New()
	x, p := g.Input("x", Batch), g.Param("p", 5)
	a, scale, power, floor, unused := p.At(0), p.At(1), p.At(2), p.At(3), p.At(4)
	y := a.Square().Mul(x.Div(scale).Pow(power)).Add(floor)
	program := must(NewProgram[float64](8, y.Jacobian(a, scale, power, floor, unused)...))
	data := []float64{0, 1, 5}
	program.Bind(x, data)
	run(t, program, []float64{3, 2, 0.5, 1, 9})
	for i, x := range data {
		root, log := math.Sqrt(x/2), math.Log(max(x, 1e-300)/2)
		for j, expected := range []float64{6 * root, -9 * 0.5 * root / 2, 9 * root * log, 1, 0} {
			if got := program.Output(j)[i]; !isClose(got, expected, 1e-14) {
				t.Errorf("derivative %d at x = %v is %v, expected %v", j, x, got, expected)
			}
		}
	}
}

func TestOverflowInATailLeavesAFiniteGradient(t *testing.T) {
	g := New()
	k := g.Param("k")
	logistic := g.Const(1).Div(g.Data([]float64{-1000, 0.5}).Mul(k).Neg().Exp().Shift(1))
	grad, s := []float64{0}, 1/(1+math.Exp(-0.5))
	must(NewObjective[float64](0, logistic.Sum())).Evaluate([]float64{1}, grad)
	if expected := 0.5 * s * (1 - s); !isClose(grad[0], expected, 1e-15) {
		t.Errorf("the gradient is %v, expected %v", grad[0], expected)
	}
}

func TestCrossEntropyOfHugeLogits(t *testing.T) {
	g := New()
	labels := g.Indices("labels", 3)
	logits := g.Param("logits", 3, 3).Init(Fill(-431, 279, 427)).Lookup(labels)
	o := must(NewObjective[float32](1, logits.CrossEntropy(labels).Mean()))
	o.BindIndices(labels, []int32{0})
	grad := make([]float32, 9)
	loss := o.Evaluate(Start[float32](g, 0), grad)
	if loss != 858 || grad[0] != -1 || math.Abs(float64(grad[1])) > 1e-30 || grad[2] != 1 {
		t.Errorf("loss %v and gradient %v, expected 858 and (-1, 0, 1)", loss, grad[:3])
	}
}

func TestErrorsNameTheOperation(t *testing.T) {
	for expected, trace := range map[string]func(g *Graph) Value{
		"Add: shapes [3] and [4]":             func(g *Graph) Value { return g.Param("a", 3).Add(g.Param("b", 4)).Exp().Sum() },
		"Sub: shapes [3×1] and [3]":           func(g *Graph) Value { return g.Param("a", 3, 1).Sub(g.Param("b", 3)) },
		"MatMul: shapes [batch×3] and [4×2]":  func(g *Graph) Value { return g.Input("x", Batch, 3).Affine(g.Param("w", 4, 2), g.Param("b", 2)) },
		"At: shape [3] has no range":          func(g *Graph) Value { return g.Param("a", 3).At(3).At(1) },
		`Param: "a" is declared twice`:        func(g *Graph) Value { return g.Param("a").Mul(g.Param("a").Init(Fill(1))) },
		"must be positive":                    func(g *Graph) Value { return g.Param("a", 0).Column(0) },
		"Mul: the operands belong to":         func(g *Graph) Value { return g.Param("a").Mul(New().Const(1)) },
		`Exp: "i" was declared with Indices`:  func(g *Graph) Value { return g.Indices("i", 3).Exp() },
		"CrossEntropy: the logits have shape": func(g *Graph) Value { return g.Input("x", Batch, 2).CrossEntropy(g.Indices("i", 3)) },
		"Attention: shape [batch×10]":         func(g *Graph) Value { return g.Input("x", Batch, 10).Attention(2, 4) },
		"take its Sum or Mean":                func(g *Graph) Value { return g.Param("a", 2) },
		"Jacobian: Sum is not":                func(g *Graph) Value { a := g.Param("a"); return g.Input("x", Batch).Add(a).Sum().Jacobian(a)[0] },
		"CachedAttention: this operation has": func(g *Graph) Value { return g.Input("x", Batch, 6).Mul(g.Param("a")).CachedAttention(1, 4).Sum() },
	} {
		if _, err := NewObjective[float32](4, trace(New())); err == nil || !strings.Contains(err.Error(), expected) {
			t.Errorf("got error %v, expected one with %q", err, expected)
		}
	}
}

func TestBadDataIsAnError(t *testing.T) {
	g := New()
	x, labels, sparse := g.Input("x", Batch, 2), g.Indices("labels", 2), g.Sparse("sparse", 3)
	loss := x.Add(sparse.MatMul(g.Param("w", 3, 2))).CrossEntropy(labels).Sum()
	for expected, corrupt := range map[string]func(o *Objective[float64]){
		"3 numbers do not fill":      func(o *Objective[float64]) { o.Bind(x, make([]float64, 3)) },
		"planned for at most 4":      func(o *Objective[float64]) { o.Bind(x, make([]float64, 10)) },
		"inputs before it have 2":    func(o *Objective[float64]) { o.Bind(x, make([]float64, 4)) },
		"index 2, outside":           func(o *Objective[float64]) { o.BindIndices(labels, []int32{2}) },
		"no rows are bound":          func(o *Objective[float64]) { o.BindIndices(labels, nil) },
		"did not declare with Input": func(o *Objective[float64]) { o.Bind(labels, []float64{1}) },
		"row starts":                 func(o *Objective[float64]) { o.BindSparse(sparse, []int{0, 2}, []int32{1}, nil) },
	} {
		o := must(NewObjective[float64](4, loss))
		o.Bind(x, []float64{0, 0})
		o.BindIndices(labels, []int32{1})
		o.BindSparse(sparse, []int{0, 1}, []int32{2}, nil)
		if got := o.Value(make([]float64, 6)); !isClose(got, math.Ln2, 1e-15) {
			t.Fatalf("good data gives %v (%v)", got, o.Err())
		}
		corrupt(o)
		if got := o.Value(make([]float64, 6)); !math.IsNaN(got) || !strings.Contains(o.Err().Error(), expected) {
			t.Errorf("got %v with error %v, expected NaN with %q", got, o.Err(), expected)
		}
	}
}

// traceNetwork traces a graph that is large enough for every split op to be split.
func traceNetwork(rows, maxRows int) (*Objective[float32], []float32) {
	const width, classes = 64, 70
	g := New()
	tokens := g.Indices("tokens", classes)
	param := func(name string, dims ...int) Value { return g.Param(name, dims...).Init(Normal(0.2)) }
	x := param("table", classes, width).Lookup(tokens).Dropout(0.1)
	qkv := x.LayerNorm(param("gain", width), param("shift", width)).MatMul(param("qkv", width, 3*width))
	x = x.Add(qkv.Attention(2, 16)).GELU().Affine(param("w", width, classes), param("b", classes))
	o := must(NewObjective[float32](maxRows, x.CrossEntropy(tokens).Mean()))
	indices := make([]int32, rows)
	for i := range indices {
		indices[i] = int32(i * i % classes)
	}
	o.BindIndices(tokens, indices)
	o.SetDropout(3, 4)
	return o, Start[float32](g, 1)
}

func TestGradientIsBitwiseReproducible(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(5))
	var expected []float32
	for threads := 1; threads <= 5; threads += 2 {
		o, x := traceNetwork(300, 299+threads*threads)
		o.SetThreads(threads)
		grad := make([]float32, len(x))
		grad = append(grad, float32(o.Evaluate(x, grad)))
		o.Close()
		if expected == nil {
			expected = grad
		} else if !slices.Equal(grad, expected) {
			t.Errorf("%d threads differ from one", threads)
		}
	}
}

func TestShardedGradientIsBitwiseReproducible(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(9))
	const rows, inputs, width = 401, 400, 250
	g := New()
	x := g.Input("x", Batch, inputs)
	param := func(name string, dims ...int) Value { return g.Param(name, dims...).Init(Normal(0.1)) }
	hidden := x.Affine(param("w", inputs, width), param("b", width)).ReLU().Dropout(0.1)
	loss := hidden.MatMul(param("out", width)).Square().Mean()
	params := Start[float32](g, 1)
	var expected []float32
	for _, threads := range []int{1, 2, 3, 9} {
		o := must(NewObjective[float32](rows*threads, loss))
		o.SetThreads(threads)
		o.SetDropout(1, 1)
		o.Bind(x, normals[float32](rows*inputs, 1))
		got := make([]float32, len(params))
		got = append(got, float32(o.Evaluate(params, got)))
		if o.Value(params) != float64(got[len(params)]) {
			t.Error("the loss differs without the gradient")
		}
		// A worker allocates its packing buffers on its first task, which may come in any run.
		if n := testing.AllocsPerRun(20, func() { o.Evaluate(params, got[:len(params)]) }); n != 0 {
			t.Errorf("%v allocations", n)
		}
		o.Close()
		if expected == nil {
			expected = got
		} else if !slices.Equal(got, expected) {
			t.Errorf("%d threads differ from one", threads)
		}
	}
}

func TestReplayAllocatesNothing(t *testing.T) {
	o, x := traceNetwork(150, 150)
	grad := make([]float32, len(x))
	if n := testing.AllocsPerRun(3, func() { o.Evaluate(x, grad) }); n != 0 || o.Err() != nil {
		t.Errorf("%v allocations, error %v", n, o.Err())
	}
}

func TestBuffersAreReusedAndCountedBeforehand(t *testing.T) {
	const rows = 1 << 30
	g := New()
	y := g.Input("x", Batch)
	for range 100 {
		y = y.Sin().Add(y.Cos())
	}
	if got := must(NewProgram[float32](rows, y)).Bytes() / 4 / rows; got != 2 {
		t.Errorf("300 ops take %d buffers, expected 2", got)
	}
}

func TestDropoutIsAFunctionOfSeedAndStep(t *testing.T) {
	const n = 20000
	g := New()
	y := g.Param("x", n).Init(Fill(1)).Dropout(0.25)
	o, x := must(NewObjective[float64](0, y.Sum())), Start[float64](g, 0)
	mask := func(seed uint64, step int) []float64 {
		grad := make([]float64, n)
		o.SetDropout(seed, step)
		if mean := o.Evaluate(x, grad) / n; math.Abs(mean-1) > 0.02 {
			t.Errorf("the mean is %v, expected 1", mean)
		}
		return grad
	}
	if first := mask(1, 5); slices.Equal(first, mask(1, 6)) || slices.Equal(first, mask(2, 5)) || !slices.Equal(first, mask(1, 5)) {
		t.Error("masks do not follow the seed and step")
	}
	p := must(NewProgram[float64](0, y))
	run(t, p, x)
	if !slices.Equal(p.Output(0), x) || !slices.Equal(mask(1, -1), x) {
		t.Error("dropout acts outside training")
	}
}

// referenceAttention is the definition, for one head and one sequence.
func referenceAttention(qkv []float64, rows, size int) (y []float64) {
	rotated := func(row, part, j int) complex128 {
		at := qkv[(3*row+part)*size:]
		sin, cos := math.Sincos(float64(row) / math.Pow(10000, float64(2*j)/float64(size)))
		return complex(at[j], at[j+size/2]) * complex(cos, sin)
	}
	for i := range rows {
		sum, total := make([]float64, size), 0.0
		for k := range i + 1 {
			score := 0.0
			for j := range size / 2 {
				a, b := rotated(i, 0, j), rotated(k, 1, j)
				score += real(a)*real(b) + imag(a)*imag(b)
			}
			weight := math.Exp(score / math.Sqrt(float64(size)))
			total += weight
			for j := range size {
				sum[j] += weight * qkv[(3*k+2)*size+j]
			}
		}
		for _, v := range sum {
			y = append(y, v/total)
		}
	}
	return y
}

func TestAttentionMatchesItsDefinition(t *testing.T) {
	const length, size = 7, 6
	g := New()
	x, qkv := g.Input("x", Batch, 3*size), normals[float64](length*3*size, 2)
	expected := referenceAttention(qkv, length, size)
	same := func(got, expected []float64) bool {
		return slices.EqualFunc(got, expected, func(a, b float64) bool { return isClose(a, b, 1e-13) })
	}
	whole := must(NewProgram[float64](2*length, x.Attention(1, length)))
	whole.Bind(x, slices.Concat(qkv, qkv[:2*3*size]))
	if run(t, whole, nil); !same(whole.Output(0), slices.Concat(expected, expected[:2*size])) {
		t.Error("Attention differs from its definition")
	}
	cached := must(NewProgram[float64](length, x.CachedAttention(1, length)))
	for _, r := range []struct{ lo, hi int }{{0, 3}, {3, 4}, {4, 7}} {
		cached.SetPosition(r.lo)
		cached.Bind(x, qkv[r.lo*3*size:r.hi*3*size])
		if run(t, cached, nil); !same(cached.Output(0), expected[r.lo*size:r.hi*size]) {
			t.Errorf("CachedAttention differs from the definition from row %d", r.lo)
		}
	}
	if cached.SetPosition(5); cached.Run(nil) == nil {
		t.Error("rows past the end of the cache were taken")
	}
}

func TestRowSumsNeverBroadcastOverTheColumnsOfASquareMatrix(t *testing.T) {
	data := []float64{1, 3, 2, 6}
	for name, perRow := range map[string]func(m Value) Value{
		"RowSums":         Value.RowSums,
		"derived":         func(m Value) Value { return m.Square().RowSums().Sqrt().Shift(1) },
		"Column":          func(m Value) Value { return m.Column(0) },
		"beside a vector": func(m Value) Value { return m.ColumnSums().Add(m.RowSums()) },
	} {
		m := New().Data(data, 2, 2)
		_, err := NewProgram[float64](0, m.Div(perRow(m)))
		if graphErr, ok := errors.AsType[*ir.GraphError](err); !ok || graphErr.Operation != "Div" {
			t.Errorf("%s: the error is %v, expected one of Div", name, err)
		}
	}
	m := New().Data(data, 2, 2)
	p := must(NewProgram[float64](0, m.Div(m.RowSums().Reshape(2, 1))))
	run(t, p, nil)
	if expected := []float64{0.25, 0.75, 0.25, 0.75}; !slices.Equal(p.Output(0), expected) {
		t.Errorf("the normalized rows are %v, expected %v", p.Output(0), expected)
	}
}

func TestTensorsBroadcastAndSumAsInNumPy(t *testing.T) {
	g := New()
	x := g.Data([]float64{0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11}, 2, 3, 2)
	p := must(NewProgram[float64](0, x.Mul(g.Data([]float64{1, 10, 100}, 3, 1)), x.RowSums(), x.ColumnSums(), x.At(1).Column(1)))
	run(t, p, nil)
	for i, expected := range [][]float64{{0, 1, 20, 30, 400, 500, 6, 7, 80, 90, 1000, 1100}, {1, 5, 9, 13, 17, 21}, {30, 36}, {7, 9, 11}} {
		if !slices.Equal(p.Output(i), expected) {
			t.Errorf("output %d is %v, expected %v", i, p.Output(i), expected)
		}
	}
}

// Every method is called on the zero Value, and with it as each argument.
func TestTheZeroValueIsAGraphError(t *testing.T) {
	valueType := reflect.TypeFor[Value]()
	for method := range valueType.Methods() {
		if method.Type.NumOut() != 1 || method.Type.Out(0) != valueType {
			continue
		}
		for zeroIndex := range method.Type.NumIn() {
			g := New()
			var arguments []reflect.Value
			for in := range method.Type.Ins() {
				if method.Type.IsVariadic() && in.Kind() == reflect.Slice {
					in = in.Elem()
				}
				argument := reflect.Zero(in)
				if in == valueType && len(arguments) != zeroIndex {
					argument = reflect.ValueOf(g.Param(strconv.Itoa(len(arguments)), 2, 2))
				}
				arguments = append(arguments, argument)
			}
			if arguments[zeroIndex].Type() != valueType {
				continue
			}
			y := method.Func.Call(arguments)[0].Interface().(Value)
			if _, err := NewObjective[float64](1, y.Sum()); err == nil {
				t.Errorf("%s accepts the zero Value as argument %d", method.Name, zeroIndex)
			}
		}
	}
}
