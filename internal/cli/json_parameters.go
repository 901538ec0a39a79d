package cli

import (
	"math"
	"slices"

	"github.com/descent/descent/internal/fitted"
)

// parameterReport lists a model's parameters and the statistics of its fit. Those of a model with several outputs go by class.
type parameterReport struct {
	Params              namedNumbers        `json:"params,omitempty"`
	StdErrors           namedNumbers        `json:"std_errors,omitempty"`
	PValues             namedNumbers        `json:"p_values,omitempty"`
	ConfidenceIntervals confidenceIntervals `json:"confidence_intervals,omitempty"`

	ClassParams              map[string]namedNumbers        `json:"class_params,omitempty"`
	ClassStdErrors           map[string]namedNumbers        `json:"class_std_errors,omitempty"`
	ClassPValues             map[string]namedNumbers        `json:"class_p_values,omitempty"`
	ClassConfidenceIntervals map[string]confidenceIntervals `json:"class_confidence_intervals,omitempty"`

	Separating []string `json:"separating,omitempty"`
	Aliased    []string `json:"aliased,omitempty"`
	References []string `json:"references,omitempty"`

	StdErrorType fitted.StdErrorType `json:"se_type,omitempty"`
	Clusters     int                 `json:"clusters,omitempty"`
	Dispersion   jsonNumber          `json:"dispersion,omitempty"`
	fitted.Likelihood
}

// confidenceIntervals is a JSON object with the interval of each parameter.
type confidenceIntervals []fitted.Parameter

func (parameters confidenceIntervals) MarshalJSON() ([]byte, error) {
	return marshalOrdered(parameters, func(p fitted.Parameter) (string, [2]jsonNumber) {
		return p.Name, [2]jsonNumber{jsonNumber(p.Lower), jsonNumber(p.Upper)}
	})
}

func reportParameters(m *fitted.Model) parameterReport {
	if m == nil {
		return parameterReport{}
	}
	training := &m.Description().Training
	report := parameterReport{StdErrorType: training.StdErrorType, Clusters: training.Clusters, Dispersion: jsonNumber(training.Dispersion), Likelihood: training.Likelihood}
	if m.Body().ParameterCount() > maxListedParameters {
		return report
	}
	parameters := m.Parameters()
	report.listSpecialParameters(m, parameters)
	estimated := hasStdErrors(parameters)
	values, stdErrors, pValues := map[string]namedNumbers{}, map[string]namedNumbers{}, map[string]namedNumbers{}
	intervals := map[string]confidenceIntervals{}
	for _, p := range parameters {
		values[p.Class] = append(values[p.Class], namedNumber{p.Name, p.Value})
		if estimated {
			stdErrors[p.Class] = append(stdErrors[p.Class], namedNumber{p.Name, p.StdError})
			pValues[p.Class] = append(pValues[p.Class], namedNumber{p.Name, p.PValue})
			intervals[p.Class] = append(intervals[p.Class], p)
		}
	}
	if m.Description().OutputCount() > 1 {
		report.ClassParams, report.ClassStdErrors, report.ClassPValues, report.ClassConfidenceIntervals = values, stdErrors, pValues, intervals
	} else {
		report.Params, report.StdErrors, report.PValues, report.ConfidenceIntervals = values[""], stdErrors[""], pValues[""], intervals[""]
	}
	return report
}

func (report *parameterReport) listSpecialParameters(m *fitted.Model, parameters []fitted.Parameter) {
	for _, p := range parameters {
		if p.Separating {
			report.Separating = append(report.Separating, qualifyName(p.Class, p.Name))
		}
		if p.Aliased && p.Class == parameters[0].Class { // a feature is aliased in every class
			report.Aliased = append(report.Aliased, p.Name)
		}
	}
	for _, term := range m.Terms() {
		if term.Reference != "" {
			report.References = append(report.References, term.Reference)
		}
	}
}

func hasStdErrors(parameters []fitted.Parameter) bool {
	return slices.ContainsFunc(parameters, func(p fitted.Parameter) bool { return !math.IsNaN(p.StdError) })
}
