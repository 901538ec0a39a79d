package store

import (
	"errors"
	"math"
	"slices"
	"unsafe"

	"github.com/descent/descent/internal/kernel"
)

// ColumnTransform shifts and scales dense features into the accurate range of their type: a feature
// is stored as (value − Shift)·Scale.
type ColumnTransform struct {
	Shift, Scale []float64
	Rounded      bool // from a source that has more digits, and can be read again
}

// ErrRounded is a trainer's request for the digits that were rounded away.
var ErrRounded = errors.New("float32 features are too coarse for this fit")

// IdentityTransform stores n features as they are.
func IdentityTransform(n int) ColumnTransform {
	return ColumnTransform{Shift: make([]float64, n), Scale: slices.Repeat([]float64{1}, n)}
}

// Raw converts a stored value of feature j to the user's units.
func (t ColumnTransform) Raw(j int, stored float64) float64 { return stored/t.Scale[j] + t.Shift[j] }

// IsFloat32 reports whether T is float32.
func IsFloat32[T kernel.Float]() bool { return sizeOf[T]() == 4 }

func sizeOf[T kernel.Float]() int { return int(unsafe.Sizeof(T(0))) }

// ChooseShiftScale chooses the shift and scale of a feature from some of its values, which
// it reorders. It shifts only where the offset would cost the variation its precision, and
// scales, by a power of two, only where squares might leave the range of T.
func ChooseShiftScale[T kernel.Float](values []float64) (shift, scale float64) {
	slices.Sort(values)
	n := len(values)
	median := values[n/2]
	// A wide range of quantiles, so that neither an outlier nor a common value hides the spread.
	spread := values[n-1-n/32] - values[n/32]
	maxOffsetRatio := 256.0
	if IsFloat32[T]() {
		maxOffsetRatio = 2
	}
	if math.Abs(median) > maxOffsetRatio*spread {
		shift = median
	}
	return shift, ScaleFor(max(shift-values[0], values[n-1]-shift))
}

// ScaleFor is the scale for values of about the given size.
func ScaleFor(size float64) float64 {
	const maxUnscaledExponent, maxScaleExponent = 20, 1000
	if _, exponent := math.Frexp(size); max(-exponent, exponent) > maxUnscaledExponent {
		return math.Ldexp(1, min(-exponent, maxScaleExponent))
	}
	return 1
}
