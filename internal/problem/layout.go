package problem

import (
	"cmp"
	"slices"

	"github.com/descent/descent/internal/device"
)

// A Span is the parameters x[Start:End].
type Span struct{ Start, End int }

// A Group is a set of properties that decide how a parameter is updated. It is the index of [device.Update.Groups].
type Group int

// The properties, and the number of their combinations.
const (
	Decayed  Group = 1 << iota // weight decay applies
	InMatrix                   // it lies in a matrix that is orthogonalized
	GroupCount
)

// CutSegments divides n parameters at the ends of the spans that are exempt from weight decay, and of the matrices.
func CutSegments(n int, decayed bool, exempt []Span, matrices []device.Matrix) (segments []device.Segment) {
	matrixSpans := spansOf(matrices)
	cuts := cutsAt(n, slices.Concat(exempt, matrixSpans))
	for i, end := range cuts[1:] {
		contains := func(s Span) bool { return s.Start <= cuts[i] && cuts[i] < s.End }
		var group Group
		if decayed && !slices.ContainsFunc(exempt, contains) {
			group |= Decayed
		}
		if slices.ContainsFunc(matrixSpans, contains) {
			group |= InMatrix
		}
		for start := cuts[i]; start < end; start += device.MaxSegmentLen {
			segments = append(segments, device.Segment{Start: start, End: min(start+device.MaxSegmentLen, end), Group: int(group)})
		}
	}
	return segments
}

// InterleaveSegments orders segments by their relative position in their matrix. A thread then
// updates the same rows of each matrix that it multiplies by, which spares moving them between cores.
func InterleaveSegments(segments []device.Segment, n int, matrices []device.Matrix) {
	cuts := cutsAt(n, spansOf(matrices))
	position := func(s device.Segment) float64 {
		middle := (s.Start + s.End) / 2
		i, _ := slices.BinarySearch(cuts, middle+1)
		return float64(middle-cuts[i-1]) / float64(cuts[i]-cuts[i-1])
	}
	slices.SortStableFunc(segments, func(a, b device.Segment) int { return cmp.Compare(position(a), position(b)) })
}

func spansOf(matrices []device.Matrix) []Span {
	spans := make([]Span, len(matrices))
	for i, m := range matrices {
		spans[i] = Span{m.Offset, m.Offset + m.Rows*m.Cols}
	}
	return spans
}

func cutsAt(n int, spans []Span) []int {
	cuts := []int{0, n}
	for _, s := range spans {
		cuts = append(cuts, s.Start, s.End)
	}
	slices.Sort(cuts)
	return cuts
}

// WeightDecay is the penalty rate/2·‖x‖² on the segments that are [Decayed].
type WeightDecay[T Float] struct {
	rate, signedRate, squares float64
	kernel                    device.Kernel[T]
}

// AddWeightDecay makes weight decay a part of the objective.
func (e *Evaluator[T]) AddWeightDecay(rate float64, segments []device.Segment) (err error) {
	e.Decay = &WeightDecay[T]{rate: rate}
	groups := make([][]device.Op, GroupCount)
	groups[Decayed] = []device.Op{
		{Kind: device.Axpy, Dst: device.Grad, Src: device.X, A: &e.Decay.signedRate},
		{Kind: device.Dot, Dst: device.X, Src: device.X, A: new(1.0), Sum: &e.Decay.squares},
	}
	e.Decay.kernel, err = e.Vectors.CompileUpdate(device.Update[T]{Segments: segments, Groups: groups})
	return err
}

// Add adds sign times the gradient of the penalty to grad, and returns the penalty.
func (d *WeightDecay[T]) Add(sign float64, x, grad device.Buffer[T]) (float64, error) {
	d.signedRate, d.squares = sign*d.rate, 0
	err := d.kernel.Run(x, grad)
	return d.rate / 2 * d.squares, err
}
