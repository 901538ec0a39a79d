package cli

import (
	"cmp"
	"context"
	"strconv"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/descent/descent/dataset"
	"github.com/descent/descent/internal/loss"
	"github.com/descent/descent/model"
	"github.com/descent/descent/recipe"
	"github.com/descent/descent/train"
)

// modelFlags say what to fit.
type modelFlags struct {
	loss                   string
	quantile, huberDelta   float64
	tweediePower           float64
	l1, l2                 penaltyFlag
	standardize, intercept bool
	stdErrorType           string
	network                networkFlags
	formula                formulaFlags
	initial                *model.Model // of --init; may be nil
	flagSet                *pflag.FlagSet
}

func (m *modelFlags) register(cmd *cobra.Command) {
	f := cmd.Flags()
	registerChoiceFlag(cmd, &m.loss, "loss", "", "loss function, by default chosen from the target", loss.Names())
	f.Float64Var(&m.quantile, "quantile", 0, "the quantile that --loss quantile fits (default 0.5)")
	f.Float64Var(&m.huberDelta, "huber-delta", 0, "the `residual` at which --loss huber turns linear (default: from the data)")
	f.Float64Var(&m.tweediePower, "tweedie-power", 0, "the `power` of the mean in the variance of --loss tweedie, between 1 and 2 (default 1.5)")
	f.Var(&m.l1, "l1", "L1 penalty: a number, or auto to cross-validate")
	f.Var(&m.l2, "l2", "L2 penalty: a number, or auto to cross-validate")
	f.BoolVar(&m.standardize, "standardize", true, "penalise coefficients of columns scaled to unit variance")
	f.BoolVar(&m.intercept, "intercept", true, "fit an intercept")
	m.registerStdErrorType(cmd)
	m.network.register(cmd)
	m.formula.register(cmd)
	m.flagSet = f
}

// check finds what it can before a large file is read.
func (m *modelFlags) check() error {
	if m.loss != "" && !loss.Kind(m.loss).Valid() {
		return usagef("unknown --loss %q; choose %s", m.loss, joinAlternatives(loss.Names()))
	}
	if m.network.requested() && m.formula.isNonlinear() {
		return usagef("--hidden and a --formula with --start each describe a whole model; give one of them")
	}
	return cmp.Or(m.checkStdErrors(), m.network.check(m), m.formula.check(m))
}

// configureIngest tells the reader what the model needs of the data.
func (m *modelFlags) configureIngest(job *fitJob) error {
	kind, targets := loss.Kind(m.loss), &job.ingestOptions.TargetRange
	if kind == "" && m.tweediePower != 0 {
		kind = loss.Tweedie
	}
	targets.Lowest, targets.Highest, targets.Requirement = kind.Family().TargetRange()
	job.ingestOptions.KeepSource = job.out.reportPath != ""
	job.ingestOptions.KeepConstants = !m.intercept
	job.ingestOptions.PreferCompleteRows = !m.network.requested() && !m.formula.isNonlinear() && m.l1.isZero() && m.l2.isZero()
	if m.formula.isNonlinear() {
		return m.formula.adjustReading(job)
	}
	return nil
}

func fitModel[T dataset.Float](ctx context.Context, m *modelFlags, data *dataset.Data[T], validation train.Validation[T], r recipe.Recipe) (*train.Result, error) {
	switch {
	case m.network.requested():
		return fitNetwork(ctx, m, data, validation, r)
	case m.formula.isNonlinear():
		return fitFormula(ctx, m, data, validation, r)
	}
	return train.Linear(ctx, data, train.LinearOptions[T]{
		Loss: train.Loss(m.loss), Quantile: m.quantile, HuberDelta: m.huberDelta, TweediePower: m.tweediePower, L1: m.l1.Penalty, L2: m.l2.Penalty,
		RawPenalty: !m.standardize, NoIntercept: !m.intercept, StdErrors: true, StdErrorType: train.StdErrorType(m.stdErrorType),
		Init: m.initial, Validation: validation, Recipe: r,
	})
}

type penaltyFlag struct {
	train.Penalty
	text string
}

func (p *penaltyFlag) String() string { return p.text }
func (p *penaltyFlag) Type() string   { return "strength" }

func (p *penaltyFlag) isZero() bool { return p.text == "" || p.Penalty == train.Strength(0) }

func (p *penaltyFlag) Set(text string) error {
	p.text = text
	if text == "auto" {
		p.Penalty = train.CrossValidated()
		return nil
	}
	strength, err := strconv.ParseFloat(text, 64)
	p.Penalty = train.Strength(strength)
	if cmp.Less(strength, 0) {
		return strconv.ErrRange
	}
	return err
}
