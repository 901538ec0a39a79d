package cli

import (
	"github.com/spf13/cobra"

	"github.com/descent/descent/internal/inference"
)

func (m *modelFlags) registerStdErrorType(cmd *cobra.Command) {
	choices := []string{string(inference.Auto), string(inference.Classical), string(inference.Robust)}
	registerChoiceFlag(cmd, &m.stdErrorType, "se", string(inference.Auto), "kind of standard error", choices)
}

// checkStdErrors refuses, before any data is read, --se and --cluster on a model that has no standard errors.
func (m *modelFlags) checkStdErrors() error {
	requested, clustered := inference.Type(m.stdErrorType), m.flagSet.Changed("cluster")
	if err := inference.CheckType(requested, clustered); err != nil || requested == inference.Auto && !clustered {
		return err
	}
	flag := "--se"
	if clustered {
		flag = "--cluster"
	}
	switch {
	case m.network.requested():
		return usagef("%s does not apply to --hidden, since a network has no standard errors", flag)
	case !m.l1.isZero() || !m.l2.isZero():
		return usagef("%s does not apply to --l1 or --l2, since a penalised fit has no standard errors", flag)
	}
	return nil
}
