package train_test

import (
	"math"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/descent/descent/dataset"
	"github.com/descent/descent/internal/fitted"
	"github.com/descent/descent/train"
)

// A table is a generated problem, with the objective written out plainly to check fits against.
type table struct {
	rows, columns, classes int
	x, y, weights, offsets []float64
	opts                   train.LinearOptions[float64]
	sparse                 bool
	alpha                  float64 // of the last fit, if that is negative binomial
}

// generate draws correlated features in assorted units, and a target that suits the loss.
func generate(seed uint64, rows, columns int, loss train.Loss, density float64) *table {
	random := rand.New(rand.NewPCG(seed, 1))
	t := &table{rows: rows, columns: columns, opts: train.LinearOptions[float64]{Loss: loss}, sparse: density < 1}
	truth := make([]float64, 2*columns)
	for j := range truth {
		truth[j] = random.NormFloat64() / math.Sqrt(float64(columns)*density)
	}
	for range rows {
		var z [2]float64
		shared := random.NormFloat64()
		for j := range columns {
			v := 0.7*shared + 0.7*random.NormFloat64()
			if random.Float64() >= density {
				v = 0
			}
			z[0], z[1] = z[0]+truth[j]*v, z[1]+truth[columns+j]*v
			if !t.sparse {
				v = (v + float64(j%3)) * math.Pow(10, float64(j%5-2))
			}
			t.x = append(t.x, float64(float32(v)))
		}
		t.y = append(t.y, t.drawTarget(random, z))
	}
	return t
}

func (t *table) drawTarget(random *rand.Rand, z [2]float64) float64 {
	gumbel := func() float64 { return -math.Log(random.ExpFloat64()) }
	switch t.opts.Loss {
	case train.Logistic, train.SquaredHinge:
		t.classes = 2
		return max(0, math.Copysign(1, z[0]+gumbel()-gumbel()))
	case train.Softmax:
		t.classes = 3
		scores := []float64{gumbel(), z[0] + gumbel(), z[1] + gumbel()}
		return float64(slices.Index(scores, slices.Max(scores)))
	case train.Gamma:
		return math.Exp(z[0]/2) * random.ExpFloat64()
	case train.Tweedie:
		return math.Exp(z[0]/2) * max(0, random.ExpFloat64()-0.3)
	case train.Binomial:
		return math.Round(4/(1+math.Exp(gumbel()-gumbel()-z[0]))) / 4
	case train.Poisson, train.NegativeBinomial:
		return math.Floor(math.Exp(z[0]/2) * 2 * random.ExpFloat64())
	default:
		return 5 + z[0] + random.NormFloat64()*random.ExpFloat64()
	}
}

func (t *table) weigh(seed uint64) {
	random := rand.New(rand.NewPCG(seed, 2))
	for range t.rows {
		t.weights, t.offsets = append(t.weights, float64(random.IntN(4))+0.5*float64(random.IntN(2))), append(t.offsets, random.Float64()/2)
	}
	t.weights[0] = 1
}

func dataOf[T dataset.Float](tb testing.TB, t *table) *dataset.Data[T] {
	tb.Helper()
	opts := []dataset.Option{dataset.Weights(t.weights), dataset.Offsets(t.offsets)}
	var dense []T
	csr := dataset.CSR[T]{Columns: t.columns, RowStart: []int32{0}}
	for row := range slices.Chunk(t.x, t.columns) {
		for j, v := range row {
			if dense = append(dense, T(v)); v != 0 && t.sparse {
				csr.Indices, csr.Values = append(csr.Indices, int32(j)), append(csr.Values, T(v))
			}
		}
		csr.RowStart = append(csr.RowStart, int32(len(csr.Indices)))
	}
	data, err := dataset.Dense(dense, t.columns, t.y, opts...)
	if t.sparse {
		data, err = dataset.Sparse(csr, t.y, opts...)
	}
	if err != nil {
		tb.Fatal(err)
	}
	return data
}

func (t *table) fit(tb testing.TB) *train.Result {
	tb.Helper()
	fit := mustFit(tb, dataOf[float64](tb, t), t.opts)
	t.alpha = fitted.FromHandle(fit.Model).Description().Loss.Alpha
	return fit
}

func mustFit[T dataset.Float](tb testing.TB, data *dataset.Data[T], opts train.LinearOptions[T]) *train.Result {
	tb.Helper()
	fit, err := train.Linear(tb.Context(), data, opts)
	if err != nil {
		tb.Fatal(err)
	}
	return fit
}

// coefficients lays a fit's parameters out by output: the intercept, then each column.
func (t *table) coefficients(fit *train.Result) [][]float64 {
	var all [][]float64
	class := "none yet"
	for _, p := range fit.Model.Parameters() {
		if p.Class != class {
			class, all = p.Class, append(all, make([]float64, 1+t.columns))
		}
		j, err := strconv.Atoi(strings.TrimPrefix(p.Name, "x"))
		if t.sparse && err == nil {
			j++
		}
		all[len(all)-1][j] = p.Value
	}
	return all
}

func (t *table) weight(r int) float64 {
	if t.weights == nil {
		return 1
	}
	return t.weights[r]
}

// spreads returns each column's weighted standard deviation.
func (t *table) spreads() []float64 {
	spreads := make([]float64, t.columns)
	for j := range spreads {
		var total, mean, square float64
		for r := range t.rows {
			total, mean = total+t.weight(r), mean+t.weight(r)*t.x[r*t.columns+j]
		}
		for r := range t.rows {
			deviation := t.x[r*t.columns+j] - mean/total
			square += t.weight(r) * deviation * deviation
		}
		spreads[j] = math.Sqrt(square / total)
	}
	return spreads
}

func (t *table) rowLoss(z []float64, y float64) float64 {
	residual := y - z[0]
	switch t.opts.Loss {
	case train.Logistic:
		return math.Log1p(math.Exp(z[0])) - y*z[0]
	case train.Softmax:
		return math.Log(math.Exp(z[0])+math.Exp(z[1])+math.Exp(z[2])) - z[int(y)]
	case train.Poisson:
		return math.Exp(z[0]) - y + y*(math.Log(max(y, 1e-300))-z[0])
	case train.Gamma:
		return y*math.Exp(-z[0]) - 1 - math.Log(y) + z[0]
	case train.Tweedie: // at the default power of 1.5
		return 2*y*math.Exp(-z[0]/2) + 2*math.Exp(z[0]/2) - 4*math.Sqrt(y)
	case train.NegativeBinomial:
		alpha := max(t.alpha, 1e-100)
		return y*(math.Log(max(y, 1e-300))-z[0]) - (y+1/alpha)*(math.Log1p(alpha*y)-math.Log1p(alpha*math.Exp(z[0])))
	case train.Binomial:
		return math.Log1p(math.Exp(z[0])) - y*z[0] + y*math.Log(max(y, 1e-300)) + (1-y)*math.Log(max(1-y, 1e-300))
	case train.SquaredHinge:
		slack := max(0, 1-(2*y-1)*z[0])
		return slack * slack
	case train.Quantile:
		return max(t.opts.Quantile*residual, (t.opts.Quantile-1)*residual)
	case train.Huber:
		inner := min(math.Abs(residual), t.opts.HuberDelta)
		return inner*inner/2 + t.opts.HuberDelta*(math.Abs(residual)-inner)
	default:
		return residual * residual / 2
	}
}

func (t *table) objective(coefficients [][]float64, spreads []float64, l1, l2 float64) float64 {
	var sum, total, penalty float64
	z := make([]float64, len(coefficients))
	for r := range t.rows {
		for c, output := range coefficients {
			if z[c] = output[0]; t.offsets != nil {
				z[c] += t.offsets[r]
			}
			for j, v := range t.x[r*t.columns:][:t.columns] {
				z[c] += output[1+j] * v
			}
		}
		sum, total = sum+t.weight(r)*t.rowLoss(z, t.y[r]), total+t.weight(r)
	}
	for _, output := range coefficients {
		for j, beta := range output[1:] {
			if !t.sparse && !t.opts.RawPenalty {
				beta *= spreads[j]
			}
			penalty += l2/2*beta*beta + l1*math.Abs(beta)
		}
	}
	return sum/total + penalty
}

// checkOptimal checks the reported loss against the plain objective, and that
// no move of one coefficient, large or small, lowers it by more than tolerance.
func (t *table) checkOptimal(tb testing.TB, fit *train.Result, tolerance float64) {
	tb.Helper()
	coefficients, spreads := t.coefficients(fit), t.spreads()
	at := t.objective(coefficients, spreads, fit.L1, fit.L2)
	if !(math.Abs(at-fit.Loss) <= max(tolerance, 1e-11)*at) {
		tb.Errorf("reported a loss of %.14g, where the objective is %.14g", fit.Loss, at)
	}
	for _, output := range coefficients {
		for j := 0; j < len(output); j += 1 + len(output)/6 {
			old, unit := output[j], 1.0
			if j > 0 {
				unit = 1 / max(spreads[j-1], 1e-3)
			} else if t.opts.NoIntercept {
				continue
			}
			for _, move := range []float64{1e-2, -1e-2, 1e-4, -1e-4, 1e-5, -1e-5} {
				output[j] = old + move*unit
				if decrease := at - t.objective(coefficients, spreads, fit.L1, fit.L2); decrease > tolerance*at {
					tb.Errorf("moving coefficient %d by %g lowers the loss by %.2g of itself (%s)", j, move, decrease/at, fit.Reason)
				}
			}
			output[j] = old
		}
	}
}
