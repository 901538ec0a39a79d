package recipe

import (
	"errors"
	"math"
	"testing"

	"github.com/descent/descent"
	"github.com/descent/descent/internal/advice"
)

func TestCheckNamesTheInvalidSetting(t *testing.T) {
	for setting, r := range map[advice.Setting]Recipe{
		advice.Method: {Method: "sgd"}, advice.Rate: {Rate: math.NaN()}, advice.Momentum: {Method: LBFGS, Momentum: 0.9},
		advice.Batch: {Batch: -2}, advice.MaxTime: {MaxTime: -1}, advice.Resume: {Resume: true},
	} {
		err := r.Check()
		if invalid, ok := errors.AsType[*advice.OptionError](err); !ok || invalid.Setting != setting || !errors.Is(err, descent.ErrOption) {
			t.Errorf("%v: got %v", setting, err)
		}
	}
}
