package loss

import (
	"math"

	"github.com/descent/descent/autodiff"
)

// A Link maps the mean of the target to a model's output.
type Link uint8

// The links.
const (
	NoLink Link = iota // the outputs are not a function of a scalar mean
	IdentityLink
	LogLink
	LogitLink
)

// Output applies the link. It is 0 for NoLink.
func (l Link) Output(mean float64) float64 {
	switch l {
	case IdentityLink:
		return mean
	case LogLink:
		return math.Log(mean)
	case LogitLink:
		return math.Log(mean / (1 - mean))
	}
	return 0
}

// Mean inverts the link.
func (l Link) Mean(z float64) float64 {
	if l == IdentityLink { // apart from the other cases, so that it inlines
		return z
	}
	return l.invert(z)
}

func (l Link) invert(z float64) float64 {
	switch l {
	case LogLink:
		return math.Exp(z)
	case LogitLink:
		return 1 / (1 + math.Exp(-z))
	}
	return z
}

// Graph traces the link. Its logarithms stay finite where a mean is exactly 0 or 1, as a*t is at t = 0.
func (l Link) Graph(mean autodiff.Value) autodiff.Value {
	const nearZero, halfULPOfOne = 1e-300, 0x1p-54
	switch l {
	case LogLink:
		return mean.Shift(nearZero).Log()
	case LogitLink:
		return mean.Shift(nearZero).Log().Sub(mean.Neg().Shift(1).Shift(halfULPOfOne).Log())
	}
	return mean
}

// MeanGraph traces the inverse of the link.
func (l Link) MeanGraph(z autodiff.Value) autodiff.Value {
	switch l {
	case LogLink:
		return z.Exp()
	case LogitLink:
		return z.Sigmoid()
	}
	return z
}

// String is the link's name.
func (l Link) String() string {
	return [...]string{NoLink: "none", IdentityLink: "identity", LogLink: "log", LogitLink: "logit"}[l]
}

// Range describes the means that the link accepts, for messages.
func (l Link) Range() string {
	switch l {
	case LogLink:
		return "a positive mean"
	case LogitLink:
		return "a probability"
	}
	return "a finite number"
}
