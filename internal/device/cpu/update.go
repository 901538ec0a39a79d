package cpu

import (
	"math"

	"github.com/descent/descent/internal/device"
	"github.com/descent/descent/internal/kernel"
	"github.com/descent/descent/internal/vector"
)

// An updateKernel applies all ops to one cache-sized segment before the next.
type updateKernel[T device.Float] struct {
	device.Update[T]
	space    *vector.Space[T]
	operands [][]T
	task     func(shard, segment int)
	matrices *matrixUpdate[T]

	maxOps   int
	partials []float64 // of each segment and op; nil without reductions
	scratch  []T       // a segment for each shard
}

// CompileUpdate implements [device.Vectors].
func (v Vectors[T]) CompileUpdate(update device.Update[T]) (device.Kernel[T], error) {
	k := &updateKernel[T]{Update: update, space: v.Space, operands: make([][]T, device.FirstState, int(device.FirstState)+len(update.State))}
	k.task = k.runSegment
	for _, buffer := range update.State {
		k.operands = append(k.operands, Data(buffer))
	}
	var reduces, needsScratch bool
	for _, ops := range update.Groups {
		k.maxOps = max(k.maxOps, len(ops))
		for _, op := range ops {
			reduces = reduces || op.Sum != nil
			needsScratch = needsScratch || op.Kind == device.DotDisplacement || op.Kind == device.SumAbs
		}
	}
	if reduces {
		k.partials = make([]float64, k.maxOps*len(update.Segments))
	}
	if needsScratch {
		k.scratch = make([]T, v.Space.ShardCount()*min(v.Space.Len(), device.MaxSegmentLen))
	}
	if update.Orthogonalization != nil {
		k.matrices = newMatrixUpdate(v.Space, *update.Orthogonalization)
	}
	return k, nil
}

func (k *updateKernel[T]) Run(x, grad device.Buffer[T]) error {
	k.operands[device.X], k.operands[device.Grad] = Data(x), Data(grad)
	if len(k.Segments) == 1 {
		k.runSegment(0, 0)
	} else {
		k.space.Run(len(k.Segments), k.task)
	}
	if k.partials != nil {
		k.addPartials()
	}
	if k.matrices != nil {
		k.matrices.run(Data(x), Data(grad))
	}
	return nil
}

func (k *updateKernel[T]) runSegment(shard, index int) {
	s := k.Segments[index]
	ops := k.Groups[s.Group]
	for i := range ops {
		op := &ops[i]
		if op.When != nil && !*op.When {
			continue
		}
		dst, src := k.operands[op.Dst][s.Start:s.End], k.operands[op.Src][s.Start:s.End]
		switch op.Kind {
		case device.Copy:
			copy(dst, src)
		case device.Scale:
			kernel.Scale(T(*op.A), dst)
		case device.Axpy:
			kernel.Axpy(T(*op.A), src, dst)
		case device.Axpby:
			kernel.Axpby(T(*op.A), src, T(*op.B), dst)
		case device.Adam:
			scalars := *op.Adam
			if op.A != nil {
				scalars.Shrink = *op.A
			}
			kernel.AdamW(k.operands[device.X][s.Start:s.End], k.operands[device.Grad][s.Start:s.End], src, dst, &scalars)
		case device.FlushTiny:
			flushTiny(dst)
		case device.Proximal:
			k.applyProximal(op, s)
		default:
			k.partials[index*k.maxOps+i] = k.reduce(op.Kind, shard, s, dst, src)
		}
	}
}

func (k *updateKernel[T]) reduce(kind device.OpKind, shard int, s device.Segment, dst, src []T) float64 {
	if kind == device.Dot {
		return kernel.Dot(src, dst)
	}
	scratch := k.scratch[shard*device.MaxSegmentLen:][:len(src)]
	if kind == device.SumAbs {
		kernel.Abs(scratch, src)
		return kernel.Sum(scratch)
	}
	kernel.Sub(scratch, src, k.operands[device.X][s.Start:s.End])
	return kernel.Dot(k.operands[device.Grad][s.Start:s.End], scratch)
}

func (k *updateKernel[T]) addPartials() {
	for index, s := range k.Segments {
		for i := range k.Groups[s.Group] {
			if op := &k.Groups[s.Group][i]; op.Sum != nil {
				*op.Sum += *op.A * k.partials[index*k.maxOps+i]
			}
		}
	}
}

func (k *updateKernel[T]) applyProximal(op *device.Op, s device.Segment) {
	x, squares, set := k.operands[device.X], k.operands[op.Src], k.Constraints
	for i := s.Start; i < s.End; i++ {
		var stepSize float64
		if set.Weight(i) > 0 {
			stepSize = *op.B
			if op.Adam != nil {
				stepSize /= op.Adam.RootScale*math.Sqrt(float64(squares[i])) + op.Adam.Epsilon
			}
			stepSize *= *op.A
		}
		x[i] = set.Proximal(i, x[i], stepSize)
	}
}

// flushTiny zeroes the values that are decaying towards the denormal range, where arithmetic is many times slower.
func flushTiny[T device.Float](v []T) {
	const tiny64, tiny32 = 1e-290, 1e-33
	tiny := tiny64
	if T(tiny) == 0 {
		tiny = tiny32
	}
	for i, e := range v {
		if vector.Abs(e) < tiny {
			v[i] = 0
		}
	}
}
