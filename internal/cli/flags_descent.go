package cli

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/descent/descent"
	"github.com/descent/descent/recipe"
)

var schedules = map[string]descent.Schedule{
	"constant":      descent.Constant{},
	"step":          descent.StepDecay{},
	"inverse-time":  descent.InverseTime{},
	"cosine":        descent.Cosine{},
	"linear":        descent.Linear{},
	"warmup":        descent.Warmup{},
	"warmup-cosine": descent.Warmup{Then: descent.Cosine{}},
	"warmup-linear": descent.Warmup{Then: descent.Linear{}},
}

// descentFlags are the same wherever something descends.
type descentFlags struct {
	flagSet  *pflag.FlagSet
	settings recipe.Recipe

	method, schedule, batch, maxTime      string
	tolStep, tolGrad, tolLoss, targetLoss float64
}

// register adds the flags that apply to any objective.
func (d *descentFlags) register(cmd *cobra.Command) {
	f, r := cmd.Flags(), &d.settings
	d.flagSet = f
	var methods []string
	for _, method := range recipe.Methods() {
		methods = append(methods, string(method))
	}
	registerChoiceFlag(cmd, &d.method, "method", "auto", "optimizer", methods)
	f.Float64Var(&r.Rate, "lr", 0, "learning `rate`; without --schedule it is constant (default: chosen for you)")
	f.Float64Var(&r.Momentum, "momentum", 0, "`decay` of the velocity, from 0 up to 1")
	registerChoiceFlag(cmd, &d.schedule, "schedule", "", "learning rate schedule", slices.Sorted(maps.Keys(schedules)))
	f.Float64Var(&r.WeightDecay, "weight-decay", 0, "`rate` at which the parameters decay towards zero")
	f.Float64Var(&r.Clip, "clip", 0, "largest gradient `norm` that a step follows")
	f.Uint64Var(&r.Seed, "seed", 0, "seed of every random choice")
	registerThreadsFlag(f, &r.Threads)
	f.Float64Var(&d.tolStep, "tol-step", 0, "converged when a step is shorter than this")
	f.Float64Var(&d.tolGrad, "tol-grad", 0, "converged when the gradient's norm is below this")
	f.Float64Var(&d.tolLoss, "tol-loss", 0, "converged when the loss's relative change is below this")
	f.Float64Var(&d.targetLoss, "target-loss", 0, "converged when the loss is at most this")
	f.IntVar(&r.MaxSteps, "max-steps", 0, "stop after this many steps")
	f.StringVar(&d.maxTime, "max-time", "", "stop after this `duration`, such as 90s or 2h")
	f.StringVar(&r.Checkpoint, "checkpoint", "", "save the run to this `file` every 10 seconds and on interrupt")
	f.BoolVar(&r.Resume, "resume", false, "continue from --checkpoint, if it exists")
}

// registerBatches adds the flags for an objective that is a mean over rows.
func (d *descentFlags) registerBatches(cmd *cobra.Command) {
	cmd.Flags().StringVar(&d.batch, "batch", "", "`rows` in a step, or \"full\"; 1 is stochastic descent")
	cmd.Flags().IntVar(&d.settings.Epochs, "epochs", 0, "passes over the data")
}

func registerThreadsFlag(f *pflag.FlagSet, threads *int) {
	f.IntVar(threads, "threads", 0, "threads to use; the result does not depend on it (default: all)")
}

// registerChoiceFlag adds a flag whose values its help lists and shells complete.
func registerChoiceFlag(cmd *cobra.Command, value *string, name, initial, usage string, choices []string) {
	cmd.Flags().StringVar(value, name, initial, usage+": "+joinAlternatives(choices))
	_ = cmd.RegisterFlagCompletionFunc(name, cobra.FixedCompletions(choices, cobra.ShellCompDirectiveNoFileComp)) // fails only for an unknown flag
}

// recipe checks the flags and gathers them.
func (d *descentFlags) recipe() (recipe.Recipe, error) {
	r := d.settings
	force, _ := d.flagSet.GetBool("force")
	r.Method, r.Started, r.ProtectCheckpoint = recipe.Method(d.method), time.Now(), !force
	for _, name := range []string{"lr", "epochs", "max-steps"} {
		if flag := d.flagSet.Lookup(name); flag != nil && flag.Changed && flag.Value.String() == "0" {
			return r, usagef("--%s must be positive", name)
		}
	}
	// A recipe reads a momentum of 0 as the default, where the user means none.
	if d.flagSet.Changed("momentum") && r.Momentum == 0 {
		r.Momentum = descent.Zero
		if slices.Contains([]recipe.Method{recipe.Auto, recipe.GD, recipe.Momentum, recipe.Nesterov}, r.Method) {
			r.Method, r.Momentum = recipe.GD, 0
		}
	}
	if d.schedule != "" {
		r.Schedule = schedules[d.schedule]
		if r.Schedule == nil {
			return r, usagef("unknown --schedule %q; choose %s", d.schedule, joinAlternatives(slices.Sorted(maps.Keys(schedules))))
		}
	}
	for _, rule := range []struct {
		flag   string
		option descent.Option
	}{
		{"tol-step", descent.TolStep(d.tolStep)}, {"tol-grad", descent.TolGrad(d.tolGrad)},
		{"tol-loss", descent.TolLoss(d.tolLoss)}, {"target-loss", descent.TargetLoss(d.targetLoss)},
	} {
		if d.flagSet.Changed(rule.flag) {
			r.Rules = append(r.Rules, rule.option)
		}
	}
	var err error
	if r.Batch, err = parseBatch(d.batch); err != nil {
		return r, err
	}
	if r.MaxTime, err = parseDuration(d.maxTime); err != nil {
		return r, err
	}
	return r, r.Check()
}

func parseBatch(text string) (int, error) {
	switch rows, err := strconv.Atoi(text); {
	case text == "":
		return 0, nil
	case text == "full":
		return recipe.FullBatch, nil
	case err != nil || rows < 1:
		return 0, usagef("--batch takes a positive number of rows or \"full\", not %q", text)
	default:
		return rows, nil
	}
}

// parseDuration reads a bare number as seconds.
func parseDuration(text string) (time.Duration, error) {
	if text == "" {
		return 0, nil
	}
	withUnit := text
	if seconds, err := strconv.ParseFloat(text, 64); err == nil {
		withUnit = fmt.Sprintf("%.9fs", seconds)
	}
	duration, err := time.ParseDuration(withUnit)
	if err != nil || duration <= 0 {
		return 0, usagef("--max-time takes a positive duration such as 90s or 2h, not %q", text)
	}
	return duration, nil
}
