package descent

import "github.com/descent/descent/internal/problem"

// Float is the element type of a parameter vector.
type Float interface{ float32 | float64 }

// An Objective is a function to minimise. It gains abilities by also
// implementing [Fallible], [Batched], [Shuffler], [Stochastic], [Weighted], [Valuer],
// [Prefetcher], [Parallel], [Matrices], [Sweeper] or [LeastSquares].
type Objective[T Float] interface {
	// Evaluate returns the loss at x and overwrites all of grad with its
	// gradient. It must not change x or keep either slice. Where the function
	// is undefined it returns NaN or +Inf.
	Evaluate(x, grad []T) float64
}

// Fallible is an objective whose evaluation can fail, as opposed to being undefined at x.
type Fallible interface {
	// Err is called after each evaluation. An error ends the run as [Failed], and is returned.
	Err() error
}

// Func makes an [Objective] of a function.
type Func[T Float] func(x, grad []T) float64

// Evaluate calls f.
func (f Func[T]) Evaluate(x, grad []T) float64 { return f(x, grad) }

// Batched is an objective that is a mean over rows, for use with [Batch].
type Batched interface {
	Rows() int
	// SetBatch restricts the following evaluations to the mean over the given
	// rows, or lifts the restriction if rows is nil. The slice stays valid
	// until the next call.
	SetBatch(rows []int)
}

// Shuffler is a [Batched] objective that orders its own rows, for example to read them from disk in sequence.
type Shuffler interface {
	// Shuffles reports whether the objective chooses the order. If not, the loop shuffles and calls SetBatch.
	Shuffles() bool
	// SetBatchRange is SetBatch for the positions [from, to) of an epoch's order,
	// which must depend on seed and epoch alone.
	SetBatchRange(seed uint64, epoch, from, to int)
}

// Whole is the draw that asks a [Stochastic] objective for its full, noiseless value.
const Whole = -1

// Prefetcher is a [Batched] objective that can start loading rows a step before it needs them.
type Prefetcher interface {
	// Prefetch names the rows of the next batch, or of the next few if they are small. It must change no result.
	Prefetch(rows []int)
}

// Stochastic is an objective that makes random choices of its own, such as
// batches or dropout masks.
type Stochastic interface {
	// SetStep fixes the choices of the following evaluations, which should be
	// a function of draw alone. The draw is the step number, or step·k + part
	// under Accumulate(k), or [Whole].
	SetStep(draw int)
}

// OptionallyStochastic is a [Stochastic] objective that may have no random choice to make, as a graph without dropout.
type OptionallyStochastic interface {
	// Deterministic reports that it has none. Only [Batch] then makes a run stochastic.
	Deterministic() bool
}

// Weighted is an objective whose batches count by something other than their
// number of rows, such as tokens or row weights.
type Weighted interface {
	// BatchWeight is the denominator of the mean that was last evaluated.
	BatchWeight() float64
}

// Valuer is an objective whose loss is cheaper without its gradient. The loop
// uses it for the final loss of a stochastic run.
type Valuer[T Float] interface {
	Value(x []T) float64
}

// Parallel is an objective that lends its threads to the loop's updates of
// long vectors.
type Parallel interface {
	// Parallel calls task once for every index in [0, n) and waits for all.
	Parallel(n int, task func(worker, index int))
}

// A Matrix is the Rows×Cols parameters from Offset on, in row-major order.
type Matrix struct{ Offset, Rows, Cols int }

// Matrices is an objective that names the weight matrices for [Muon]. Those are
// usually the hidden layers, without embeddings and the output layer.
type Matrices interface {
	Matrices() []Matrix
}

// Sweeper is an objective that can run many updates itself, each too small to
// be worth a step of the loop, such as one for every row of sparse data.
type Sweeper[T Float] interface {
	// Sweep updates x in place at the given rate, and returns the mean of the
	// losses before each update, penalties included.
	Sweep(x []T, rate float64) float64
}

// LeastSquares is an objective that is half a sum of squared residuals r with
// Jacobian J, or is close to one near each point. [Residuals] makes one.
type LeastSquares[T Float] interface {
	// Linearize returns the loss at x. For n parameters, it overwrites the n×n
	// row-major a and the n values b so that aᵀa = JᵀJ and aᵀb = Jᵀr, the
	// gradient. The R and Qᵀr of a QR factorisation do, and take no memory per row.
	Linearize(x []T, a, b []float64) float64
}

// Residuals makes the [LeastSquares] objective ½ Σ residual(i, x)², over i from
// 0 to rows − 1. The function also overwrites grad with the gradient of that
// one residual. The objective serves one run at a time.
func Residuals(rows int, residual func(i int, x, grad []float64) float64) Objective[float64] {
	return &problem.Residuals{RowCount: rows, Residual: residual}
}
