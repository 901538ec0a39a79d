package metric

import (
	"cmp"
	"math"
	"slices"

	"github.com/descent/descent/internal/block"
	"github.com/descent/descent/internal/cluster"
	"github.com/descent/descent/internal/kernel"
	"github.com/descent/descent/internal/loss"
	"github.com/descent/descent/internal/machine"
	"github.com/descent/descent/internal/num"
	"github.com/descent/descent/internal/schema"
	"github.com/descent/descent/internal/store"
)

const (
	// MaxMergedRows is the number of rows that a tally buffers before it stores them as a block.
	MaxMergedRows = 1 << 14
	// heapPerTargetByte keeps the targets to a fraction of the heap limit. The rest are spilled.
	heapPerTargetByte = 16
	baselineTileRows  = 256
)

// A targetLog keeps each row's target, weight and offset, since fitting the baseline takes several passes.
type targetLog struct {
	pending block.Block[float64]
	builder *store.Builder[float64] // nil until a block is stored
	data    *store.Data[float64]    // nil until the log is finished
	err     error
}

func (l *targetLog) append(rows *block.Block[float64]) {
	if l.pending.Rows+rows.Rows > MaxMergedRows {
		l.flush()
	}
	l.pending.Append(rows, 0, rows.Rows)
}

func (l *targetLog) flush() {
	if l.builder == nil {
		l.builder = store.NewBuilder[float64](machine.HeapLimit() / heapPerTargetByte)
	}
	if l.err == nil && l.pending.Rows > 0 {
		l.err = l.builder.Append(&l.pending)
	}
	l.pending.Reset(0)
}

func (l *targetLog) finish() {
	l.flush()
	l.data = l.builder.Finish(&schema.Schema{}, store.ColumnTransform{})
}

// visitOutputs visits the local rows with the outputs that are the intercepts plus their offsets.
func (l *targetLog) visitOutputs(intercepts []float64, visit func(z []float64, rows *block.Block[float64])) {
	var z []float64
	err := l.data.Reader(nil).Each(1, baselineTileRows, func(_, _ int, rows *block.Block[float64]) {
		z = fillOutputs(z, intercepts, rows)
		visit(z, rows)
	})
	l.err = cmp.Or(l.err, err)
}

func fillOutputs(z, intercepts []float64, rows *block.Block[float64]) []float64 {
	z = block.Resize(z, len(intercepts)*rows.Rows)
	for c, intercept := range intercepts {
		output := z[c*rows.Rows:][:rows.Rows]
		for r := range output {
			output[r] = intercept
		}
		if len(rows.Offsets) > 0 {
			kernel.Add(output, output, rows.Offsets)
		}
	}
	return z
}

func (l *targetLog) close() error {
	switch {
	case l.data != nil:
		return l.data.Close()
	case l.builder != nil:
		return l.builder.Close()
	}
	return nil
}

// tallyBaseline fits the model without features to all ranks' rows, whose sums t must hold, and tallies it on the local ones.
func (t *Tally) tallyBaseline(comm *cluster.Communicator) (*Tally, error) {
	t.targets.finish()
	baseline, intercepts := newBaselineTally(t.Config), t.estimateIntercepts()
	add := func(z []float64, rows *block.Block[float64]) { baseline.Add(z, rows.Y, rows.Weights, nil) }
	if !comm.Any(t.targets.data.Rows() > 0) {
		if comm.IsRoot() {
			t.visitClasses(intercepts, add)
		}
		return baseline, t.targets.err
	}
	meanIsOptimal := t.Loss.Family().Variance != nil && !comm.Any(t.targets.data.HasOffsets())
	if len(intercepts) == 1 && !meanIsOptimal {
		intercepts[0] = t.fitIntercept(comm, intercepts[0])
	}
	t.targets.visitOutputs(intercepts, add)
	return baseline, t.targets.err
}

// estimateIntercepts returns the outputs that predict the mean target or the class frequencies.
func (t *Tally) estimateIntercepts() []float64 {
	const minFrequency, maxLinkOutput = 1e-300, 700 // they keep the outputs finite if a class, or every count, is absent
	family := t.Loss.Family()
	if t.Classes == 0 {
		output := family.Link.Output(t.sums.TargetMean)
		if math.IsInf(output, 0) {
			output = math.Copysign(maxLinkOutput, output)
		}
		return []float64{output}
	}
	frequencies, outputs := make([]float64, t.Classes), make([]float64, t.Classes)
	for class, weight := range t.byClass.Actual {
		frequencies[class] = max(weight/t.sums.Weight, minFrequency)
	}
	for class := range outputs {
		outputs[class] = family.PriorOutput(frequencies, class)
	}
	return outputs[t.Classes-t.Loss.Kind.Outputs(t.Classes):]
}

// visitClasses visits one row for each class, with the weight of that class.
func (t *Tally) visitClasses(intercepts []float64, visit func(z []float64, rows *block.Block[float64])) {
	const tileRows = 32
	var z []float64
	class := 0.0
	for weights := range slices.Chunk(t.byClass.Actual, tileRows) {
		rows := &block.Block[float64]{Rows: len(weights), Weights: weights}
		for range weights {
			rows.Y = append(rows.Y, class)
			class++
		}
		z = fillOutputs(z, intercepts, rows)
		visit(z, rows)
	}
}

// A probe is the summed loss and its derivative at one intercept.
type probe struct{ intercept, loss, derivative float64 }

func (t *Tally) probeIntercept(comm *cluster.Communicator, intercept float64) probe {
	var totals [2]float64
	t.targets.visitOutputs([]float64{intercept}, func(z []float64, rows *block.Block[float64]) {
		t.scratch = block.Resize(t.scratch, len(z))
		totals[0] += t.Loss.Evaluate(t.scratch, z, rows.Y, rows.Weights)
		totals[1] += kernel.Sum(t.scratch)
	})
	comm.Sum(totals[:])
	return probe{intercept, totals[0], totals[1]}
}

// fitIntercept minimises the convex loss. It brackets the root of the derivative, and then narrows
// the bracket by secant steps or, where one of those fails to halve the derivative, by bisection.
func (t *Tally) fitIntercept(comm *cluster.Communicator, start float64) float64 {
	const maxProbes, tolerance = 100, 1e-12 // of the loss that may remain, relative to the loss
	latest := t.probeIntercept(comm, start)
	previous, step := latest, 1.0
	if t.Loss.Family().Link == loss.IdentityLink {
		step = cmp.Or(math.Sqrt(t.sums.TargetSquaredSpread/t.sums.Weight), 1)
	}
	low, high := math.Inf(-1), math.Inf(1)
	for range maxProbes {
		if latest.derivative < 0 {
			low = latest.intercept
		} else {
			high = latest.intercept
		}
		if latest.derivative == 0 || num.Finite(latest.loss) && math.Abs(latest.derivative)*(high-low) <= tolerance*latest.loss {
			break
		}
		next := latest.intercept - latest.derivative*(latest.intercept-previous.intercept)/(latest.derivative-previous.derivative)
		switch {
		case math.IsInf(high, 0):
			next, step = low+step, 2*step
		case math.IsInf(low, 0):
			next, step = high-step, 2*step
		case !(next > low && next < high && math.Abs(latest.derivative) <= math.Abs(previous.derivative)/2):
			next = (low + high) / 2
		}
		if next == low || next == high {
			break
		}
		previous, latest = latest, t.probeIntercept(comm, next)
	}
	return latest.intercept
}
