package train

import "github.com/descent/descent/internal/fitted"

// StdErrorType requests a kind of standard error. The empty one lets the loss and the data decide.
type StdErrorType string

// The kinds of standard error.
const (
	// Classical errors invert the information matrix, and keep a dispersion that the loss fixes at 1.
	Classical StdErrorType = "classical"
	// Robust errors are the sandwich, which does not assume the loss's variance function.
	Robust StdErrorType = "robust"
)

func (r *Result) setInference(inference fitted.Inference) {
	r.inference, r.StdErrorType, r.Dispersion = inference, string(inference.StdErrorType), inference.Dispersion
}
