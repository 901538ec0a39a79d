package num

import (
	"math"
	"testing"
)

func TestFinite(t *testing.T) {
	for v, want := range map[float64]bool{0: true, -math.MaxFloat32: true, 5e-324: true, math.Inf(1): false, math.Inf(-1): false, math.NaN(): false} {
		if Finite(v) != want || Finite(float32(v)) != want {
			t.Errorf("Finite(%v) is not %v", v, want)
		}
	}
}

func TestRoundingUp(t *testing.T) {
	if got := [...]int{CeilDiv(0, 3), CeilDiv(6, 3), CeilDiv(7, 3), CeilDiv(7, math.MaxInt), RoundUp(7, 4)}; got != [...]int{0, 2, 3, 1, 8} {
		t.Error(got)
	}
}
