package fitted

import (
	"errors"
	"math"
	"slices"

	"github.com/descent/descent/internal/block"
	"github.com/descent/descent/internal/kernel"
	"github.com/descent/descent/internal/schema"
	"github.com/descent/descent/internal/tensorfile"
)

// A Scaling standardizes and clamps a network's features.
// Feature j becomes z = (value − Centre)·Scale, clamped to [Low, High];
// where |z| then exceeds the Knee k, it becomes ±k·(1 + log(|z|/k)).
//
// It covers the dense features of a table, or the entries of indexed data.
type Scaling struct {
	Centre, Scale   []float64
	Low, High, Knee []float32

	heavyTailed         []int     // the features that can exceed their knee
	tiledLow, tiledHigh []float32 // Low and High, repeated for as many rows as are scaled at once
	entries             []entryScaling
}

// An entryScaling keeps one feature's numbers in one cache line.
type entryScaling struct {
	centre, scale   float64
	low, high, knee float32
}

// ScalingChunkSize is the maximum number of values of short rows that one call of a kernel scales.
const ScalingChunkSize = 512

// NewScaling returns a scaling of n features. Fill it in, and call Prepare.
func NewScaling(n int) *Scaling {
	return &Scaling{Centre: make([]float64, n), Scale: make([]float64, n), Low: make([]float32, n), High: make([]float32, n), Knee: make([]float32, n)}
}

// Prepare prepares a scaling for use on the features of a schema.
func (s *Scaling) Prepare(inputs *schema.Schema) {
	if inputs.Indexed {
		s.entries = make([]entryScaling, len(s.Scale))
		for j := range s.entries {
			s.entries[j] = entryScaling{s.Centre[j], s.Scale[j], s.Low[j], s.High[j], s.Knee[j]}
		}
		return
	}
	if inputs.HasSparseValues() { // TF-IDF stays as it is, and a product of levels and numbers is standardised
		unlimited := float32(math.Inf(1))
		s.entries = slices.Repeat([]entryScaling{{scale: 1, low: -unlimited, high: unlimited, knee: unlimited}}, inputs.SparseCount())
		for _, span := range inputs.CellSpans() {
			for j := span.First; j <= span.Unseen; j++ {
				s.entries[j].centre, s.entries[j].scale = span.Mean, 1/span.Deviation
			}
		}
	}
	for j, knee := range s.Knee {
		if max(-s.Low[j], s.High[j]) > knee {
			s.heavyTailed = append(s.heavyTailed, j)
		}
	}
	s.tiledLow, s.tiledHigh = s.Low, s.High
	if rows := ScalingChunkSize / max(1, len(s.Low)); rows > 1 {
		s.tiledLow, s.tiledHigh = slices.Repeat(s.Low, rows), slices.Repeat(s.High, rows)
	}
}

// CompressTail is z with its tails made logarithmic beyond the knee.
func CompressTail(z, knee float32) float32 {
	if z*z <= knee*knee {
		return z
	}
	return logTail(z, knee)
}

func logTail(z, knee float32) float32 {
	return float32(math.Copysign(float64(knee)*(1+math.Log(math.Abs(float64(z/knee)))), float64(z)))
}

// AppendScaled appends the scaled features of src to dst. Float32 rows need a
// buffer of a row's length, and at least [ScalingChunkSize].
func AppendScaled[T kernel.Float](dst *block.Block[float32], src *block.Block[T], s *Scaling, buffer []float64) {
	dst.Rows += src.Rows
	for from := 0; from < len(src.Dense); from += len(s.tiledLow) {
		chunk, end := src.Dense[from:min(from+len(s.tiledLow), len(src.Dense))], len(dst.Dense)
		doubles, isFloat64 := any(chunk).([]float64)
		if !isFloat64 {
			doubles = buffer[:len(chunk)]
			kernel.Convert(doubles, chunk)
		}
		dst.Dense = slices.Grow(dst.Dense, len(chunk))[:end+len(chunk)]
		s.scaleRows(dst.Dense[end:], doubles)
	}
	if len(src.RowStart) == 0 {
		return
	}
	from, to := src.RowStart[0], src.RowStart[src.Rows]
	if len(dst.RowStart) == 0 {
		dst.RowStart = append(dst.RowStart, 0)
	}
	for _, end := range src.RowStart[1 : src.Rows+1] {
		dst.RowStart = append(dst.RowStart, int32(len(dst.Indices))+end-from)
	}
	dst.Indices = append(dst.Indices, src.Indices[from:to]...)
	if s.entries == nil {
		return // they are levels
	}
	kernel.PrefetchAt(s.entries, src.Indices[from:to])
	for i := from; i < to; i++ {
		e, value := &s.entries[src.Indices[i]], 1.0
		if len(src.Values) > 0 {
			value = float64(src.Values[i])
		}
		dst.Values = append(dst.Values, CompressTail(min(max(float32((value-e.centre)*e.scale), e.low), e.high), e.knee))
	}
}

func (s *Scaling) scaleRows(z []float32, rows []float64) {
	columns := len(s.Scale)
	kernel.CentreRows(z, rows, s.Centre, s.Scale, len(z)/columns, columns)
	kernel.Max(z, z, s.tiledLow)
	kernel.Min(z, z, s.tiledHigh)
	for ; len(z) > 0 && s.heavyTailed != nil; z = z[columns:] {
		if len(s.heavyTailed) > maxScalarTails {
			s.compressTailsVectorized(z)
			continue
		}
		for _, j := range s.heavyTailed {
			z[j] = CompressTail(z[j], s.Knee[j])
		}
	}
}

const maxScalarTails = 8

// compressTailsVectorized collects the values beyond their knees without a branch, and takes their logarithms together.
func (s *Scaling) compressTailsVectorized(z []float32) {
	const chunkSize = 128
	var features [chunkSize]int
	var logs [chunkSize]float32
	for chunk := range slices.Chunk(s.heavyTailed, chunkSize) {
		n := 0
		for _, j := range chunk {
			features[n] = j
			if z[j]*z[j] > s.Knee[j]*s.Knee[j] {
				n++
			}
		}
		for i, j := range features[:n] {
			logs[i] = z[j] / s.Knee[j]
		}
		kernel.Abs(logs[:n], logs[:n])
		kernel.Log(logs[:n], logs[:n])
		for i, j := range features[:n] {
			z[j] = float32(math.Copysign(float64(s.Knee[j]*(1+logs[i])), float64(z[j])))
		}
	}
}

// unclampedRanges returns the values of each feature that Low and High leave unchanged.
func (s *Scaling) unclampedRanges() []schema.Range {
	const relativeRounding = 1e-6 // of float32 features
	ranges := make([]schema.Range, len(s.Scale))
	for j, scale := range s.Scale {
		low, high := s.Centre[j]+float64(s.Low[j])/scale, s.Centre[j]+float64(s.High[j])/scale
		tolerance := relativeRounding * (high - low)
		if low == high {
			tolerance = relativeRounding * math.Abs(low)
		}
		ranges[j] = schema.Range{Min: low - tolerance, Max: high + tolerance}
	}
	return ranges
}

func (s *Scaling) store(f *tensorfile.File) {
	tensorfile.Put(f, "input.centre", s.Centre)
	tensorfile.Put(f, "input.scale", s.Scale)
	tensorfile.Put(f, "input.low", s.Low)
	tensorfile.Put(f, "input.high", s.High)
	tensorfile.Put(f, "input.knee", s.Knee)
}

// ScaledFeatureCount returns the number of features that a scaling covers.
func ScaledFeatureCount(s *schema.Schema) int {
	if s.Indexed {
		return s.SparseCount()
	}
	return s.DenseCount()
}

func loadScaling(f *tensorfile.File, inputs *schema.Schema) (*Scaling, error) {
	n := ScaledFeatureCount(inputs)
	var s Scaling
	var errs [5]error
	s.Centre, errs[0] = tensorfile.Get[float64](f, "input.centre", n)
	s.Scale, errs[1] = tensorfile.Get[float64](f, "input.scale", n)
	s.Low, errs[2] = tensorfile.Get[float32](f, "input.low", n)
	s.High, errs[3] = tensorfile.Get[float32](f, "input.high", n)
	s.Knee, errs[4] = tensorfile.Get[float32](f, "input.knee", n)
	if err := errors.Join(errs[:]...); err != nil {
		return nil, err
	}
	s.Prepare(inputs)
	return &s, nil
}
