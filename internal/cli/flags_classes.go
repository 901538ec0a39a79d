package cli

import (
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/descent/descent/internal/fitted"
	"github.com/descent/descent/internal/metric"
)

// classFlags say which of two classes is positive, and when it is predicted.
type classFlags struct {
	positive  string
	threshold float64
	flagSet   *pflag.FlagSet
}

func (c *classFlags) register(cmd *cobra.Command) {
	c.flagSet = cmd.Flags()
	c.flagSet.StringVar(&c.positive, "positive", "", "the `label` of the positive class of two (default: the later in sorted order, or the model's)")
	c.flagSet.Float64Var(&c.threshold, "threshold", 0, "score a row as positive above this `probability` (default 0.5)")
}

func (c *classFlags) check() error {
	if c.flagSet.Changed("threshold") && !(c.threshold > 0 && c.threshold < 1) {
		return usagef("--threshold takes a probability between 0 and 1, such as 0.3, not %v", c.threshold)
	}
	return nil
}

func (c *classFlags) metricConfig(d *fitted.Description) (metric.Config, error) {
	config := metric.Config{Loss: d.Loss, Classes: len(d.Schema.Classes), Threshold: c.threshold}
	if c.positive != "" {
		class, err := d.Schema.FindPositiveClass(c.positive)
		if err != nil {
			return config, usagef("--positive: %w", err)
		}
		config.FirstIsPositive = class == 0
	}
	return config, metric.CheckThreshold(c.threshold, config.Classes)
}
