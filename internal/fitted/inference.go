package fitted

// StdErrorType is a kind of standard error. Package inference lists them.
type StdErrorType string

// Inference holds the statistics of an unpenalised fit at its optimum. It is zero for any other fit.
type Inference struct {
	StdErrorType StdErrorType `json:"se_type,omitempty"`
	Dispersion   float64      `json:"dispersion,omitempty"` // the target's variance over the variance function; 0 if the loss has none
	// TestDegrees are the degrees of freedom of Student's t in p-values and intervals; 0 selects the normal distribution.
	TestDegrees float64 `json:"t_degrees,omitempty"`
	Clusters    int     `json:"clusters,omitempty"`
	// MeanWeight is that of a training row where weights divide the variance, and otherwise 0.
	MeanWeight float64 `json:"mean_weight,omitempty"`

	Likelihood
}

// Likelihood holds the statistics that compare models. One that is not defined, or not finite, is nil.
type Likelihood struct {
	Deviance      *float64 `json:"deviance,omitempty"`
	NullDeviance  *float64 `json:"null_deviance,omitempty"` // of the model with only the intercept and the offset
	LogLikelihood *float64 `json:"log_likelihood,omitempty"`
	AIC           *float64 `json:"aic,omitempty"`
	// ResidualDegrees is the number of observations less that of the free parameters.
	ResidualDegrees float64 `json:"residual_degrees,omitempty"`
}
