package cli

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/descent/descent/dataset"
	"github.com/descent/descent/internal/fitted"
	"github.com/descent/descent/recipe"
	"github.com/descent/descent/train"
)

// networkFlags ask for a multilayer perceptron.
type networkFlags struct {
	spec       fitted.NetworkSpec
	auto       bool
	accumulate int
}

// hiddenFlag is the value of --hidden: widths, or auto.
type hiddenFlag struct{ *networkFlags }

func (h hiddenFlag) Type() string { return "widths" }

func (h hiddenFlag) String() string {
	if h.auto {
		return "auto"
	}
	return strings.ReplaceAll(strings.Trim(fmt.Sprint(h.spec.Hidden), "[]"), " ", ",")
}

// Set appends to the widths of an earlier use of the flag.
func (h hiddenFlag) Set(text string) error {
	if text == "auto" {
		h.auto = true
		return nil
	}
	for field := range strings.SplitSeq(text, ",") {
		width, err := strconv.Atoi(field)
		if err != nil {
			return errors.New("expected whole numbers, such as 64,64, or auto")
		}
		h.spec.Hidden = append(h.spec.Hidden, width)
	}
	return nil
}

func (n *networkFlags) register(cmd *cobra.Command) {
	f := cmd.Flags()
	f.Var(hiddenFlag{n}, "hidden", "fit a neural network with hidden layers of these `widths`, such as 64,64, or auto to choose an ensemble")
	registerChoiceFlag(cmd, &n.spec.Activation, "activation", string(train.ReLU), "what follows each hidden layer", fitted.Activations())
	f.Float64Var(&n.spec.Dropout, "dropout", 0, "the `fraction` of hidden units to drop in each step")
	f.IntVar(&n.accumulate, "accumulate", 1, "`batches` whose gradients make one step of a network")
}

func (n *networkFlags) requested() bool { return n.spec.Hidden != nil || n.auto }

func (n *networkFlags) check(m *modelFlags) error {
	if !n.requested() {
		for _, name := range []string{"activation", "dropout", "accumulate"} {
			if m.flagSet.Changed(name) {
				return usagef("--%s is for a network; add --hidden, as in --hidden 64,64", name)
			}
		}
		return nil
	}
	if n.auto {
		return n.checkAuto(m)
	}
	switch err := n.spec.Check(); {
	case err != nil:
		return usageError{err}
	case n.accumulate < 1:
		return usagef("--accumulate must be positive")
	case !m.standardize || !m.intercept:
		return usagef("a network always scales its inputs and has biases; leave out --standardize and --intercept")
	case m.l1.text == "auto" || m.l2.text == "auto":
		return usagef("a network takes a number for --l1 and --l2, not auto; by default its validation rows already guard against overfitting")
	}
	return nil
}

// checkAuto refuses, before any data is read, the flags that describe one network or one run.
func (n *networkFlags) checkAuto(m *modelFlags) error {
	switch {
	case n.spec.Hidden != nil:
		return usagef("--hidden takes widths or auto, not both")
	case m.flagSet.Name() == "diagnose":
		return usagef("diagnose measures one network, and --hidden auto trains several; give widths, as in --hidden 64,64")
	}
	for _, name := range []string{
		"activation", "dropout", "accumulate", "l1", "l2", "standardize", "intercept", "init", "patience", "trace",
		"method", "lr", "momentum", "schedule", "weight-decay", "clip", "batch", "epochs", "max-steps", "tol-step", "tol-grad", "tol-loss", "target-loss",
	} {
		if m.flagSet.Changed(name) && (name != "method" || m.flagSet.Lookup(name).Value.String() != string(recipe.Auto)) {
			return usagef("--hidden auto trains several networks with settings of its own; leave out --%s, or give widths, as in --hidden 64,64", name)
		}
	}
	return nil
}

func fitNetwork[T dataset.Float](ctx context.Context, m *modelFlags, data *dataset.Data[T], validation train.Validation[T], r recipe.Recipe) (*train.Result, error) {
	n := &m.network
	l1, _ := strconv.ParseFloat(m.l1.text, 64) // an unset penalty is 0
	l2, _ := strconv.ParseFloat(m.l2.text, 64)
	activation := train.Activation(n.spec.Activation)
	if n.auto {
		activation = ""
	}
	return train.Network(ctx, data, train.NetworkOptions[T]{
		Auto: n.auto, Hidden: n.spec.Hidden, Activation: activation, Dropout: n.spec.Dropout,
		Loss: train.Loss(m.loss), Quantile: m.quantile, HuberDelta: m.huberDelta, TweediePower: m.tweediePower, L1: l1, L2: l2,
		Validation: validation, NoValidation: m.flagSet.Changed("validation") && validation.Fraction == 0 && validation.Data == nil,
		Init: m.initial, Accumulate: n.accumulate, Recipe: r,
	})
}
