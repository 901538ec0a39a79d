package mlp

import "math"

// PassSize implements dynamics.Sized.
func (o *objective[T]) PassSize() (rows, parametersPerRow int) { return o.data.Rows(), math.MaxInt }
