package tensorfile

import "github.com/nlpodyssey/safetensors"

// Contents returns the shape of a tensor of any element type, and its values as float64, which holds them exactly.
func (f *File) Contents(name string) (shape []uint64, values []float64) {
	switch view := f.tensors[name]; view.DType() {
	case safetensors.F64:
		return view.Shape(), widen[float64](view)
	case safetensors.F32:
		return view.Shape(), widen[float32](view)
	case safetensors.I32:
		return view.Shape(), widen[int32](view)
	default:
		return view.Shape(), widen[uint8](view)
	}
}

func widen[E Element](view safetensors.TensorView) []float64 {
	elements := decodeValues[E](view.Data())
	values := make([]float64, len(elements))
	for i, element := range elements {
		values[i] = float64(element)
	}
	return values
}
