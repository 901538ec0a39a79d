package model

import "github.com/descent/descent/internal/fitted"

// ErrNoIntervals reports a model that cannot give prediction intervals.
var ErrNoIntervals = fitted.ErrNoIntervals

// WithInterval returns the same model, whose predictions also have an interval that covers with the
// probability level, such as 0.95. It holds a new target of the mean training weight or, under the
// Logistic and Binomial losses, the probability. The model must be linear or a formula, with standard errors.
func (m *Model) WithInterval(level float64) (*Model, error) {
	bounded, err := m.inner().WithIntervals(level)
	return fitted.NewHandle[Model](bounded), err
}
