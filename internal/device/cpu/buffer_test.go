package cpu_test

import (
	"testing"

	"github.com/descent/descent/internal/device"
	"github.com/descent/descent/internal/device/cpu"
	"github.com/descent/descent/internal/device/devicetest"
	"github.com/descent/descent/internal/vector"
)

func newVectors[T device.Float](t *testing.T, n int) device.Vectors[T] {
	space := &vector.Space[T]{}
	space.Init(n, nil, 2)
	t.Cleanup(space.Close)
	return cpu.Vectors[T]{Space: space}
}

func TestVectorsComply(t *testing.T) {
	t.Run("float32", func(t *testing.T) { devicetest.CheckVectors(t, newVectors[float32]) })
	t.Run("float64", func(t *testing.T) { devicetest.CheckVectors(t, newVectors[float64]) })
}

func TestViewSharesAndFollowsItsSlice(t *testing.T) {
	slice := []float64{1}
	view := cpu.View(&slice)
	slice = []float64{2, 3}
	if data := cpu.Data(view); view.Len() != 2 || &data[0] != &slice[0] {
		t.Errorf("the view holds %v, and the slice %v", data, slice)
	}
}
