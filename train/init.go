package train

import (
	"fmt"
	"slices"
	"strings"

	"github.com/descent/descent/internal/advice"
	"github.com/descent/descent/internal/block"
	"github.com/descent/descent/internal/curve"
	"github.com/descent/descent/internal/fitted"
	"github.com/descent/descent/model"
)

const initSetting advice.Setting = "Init"

// initialBody returns the body of the model to start from, which must be of the kind that is being fitted.
func initialBody[B fitted.Body](initial *model.Model) (B, error) {
	given := fitted.FromHandle(initial).Body()
	body, ok := given.(B)
	if !ok {
		return body, advice.Invalid(initSetting, "%v is a %s model, and this fit is of a %s model", initSetting, given.Kind(), body.Kind())
	}
	return body, nil
}

// newTransfer matches the model to the task's data, and notes the differences.
func (t *task[T]) newTransfer(initial *model.Model) (*fitted.Transfer, error) {
	transfer, err := fitted.NewTransfer(fitted.FromHandle(initial).Description(), t.data.Schema(), t.loss.Kind)
	if err != nil {
		return nil, wrapInitError(err)
	}
	if len(transfer.Added) > 0 {
		t.notes.Addf("added features or classes that the initial model lacks: %s", listFirst(transfer.Added))
	}
	if len(transfer.Removed) > 0 {
		t.notes.Addf("left out features or classes of the initial model that the data lacks: %s", listFirst(transfer.Removed))
	}
	return transfer, nil
}

func wrapInitError(err error) error {
	return advice.Invalid(initSetting, "cannot start from the model of %v: %w", initSetting, err)
}

func listFirst(names []string) string {
	const maxListed = 5
	if len(names) <= maxListed {
		return strings.Join(names, ", ")
	}
	return fmt.Sprintf("%s and %d more", strings.Join(names[:maxListed], ", "), len(names)-maxListed)
}

// initialCoefficients returns nil if initial is nil.
func (t *task[T]) initialCoefficients(initial *model.Model) (*block.Linear[float64], error) {
	if initial == nil {
		return nil, nil
	}
	body, err := initialBody[*fitted.Linear](initial)
	if err != nil {
		return nil, err
	}
	transfer, err := t.newTransfer(initial)
	if err != nil {
		return nil, err
	}
	return transfer.Linear(body), nil
}

// initialNetwork returns nil if initial is nil.
func (t *task[T]) initialNetwork(initial *model.Model, spec *fitted.NetworkSpec) (*fitted.Network, error) {
	if initial == nil {
		return nil, nil
	}
	body, err := initialBody[*fitted.Network](initial)
	if err != nil {
		return nil, err
	}
	transfer, err := t.newTransfer(initial)
	if err != nil {
		return nil, err
	}
	network, err := transfer.Network(body, spec)
	if err != nil {
		return nil, wrapInitError(err)
	}
	return network, nil
}

// initialVariables returns the parameters, or if there are none those of initial, with its values as their starts. initial may be nil.
func initialVariables(parameters []Parameter, initial *model.Model) (curve.Variables, error) {
	if initial == nil {
		return toVariables(parameters), nil
	}
	body, err := initialBody[*fitted.Formula](initial)
	if err != nil {
		return nil, err
	}
	if len(parameters) == 0 {
		for _, name := range body.Spec.Parameters {
			parameters = append(parameters, Parameter{Name: name})
		}
	}
	variables, matches := toVariables(parameters), 0
	for i := range variables {
		v := &variables[i]
		if j := slices.Index(body.Spec.Parameters, v.Name); j >= 0 {
			v.Start = min(max(body.Values[j], v.Lower), v.Upper)
			matches++
		}
	}
	if matches == 0 {
		return nil, advice.Invalid(initSetting, "the model of %v has no parameter in common with the formula", initSetting)
	}
	return variables, nil
}
