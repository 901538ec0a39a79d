package cli

import (
	"fmt"
	"runtime"
	"runtime/debug"

	"github.com/spf13/cobra"

	"github.com/descent/descent/internal/kernel"
	"github.com/descent/descent/internal/tensorfile"
)

// release is set by the linker in a release build.
var release string

func version() string {
	if info, ok := debug.ReadBuildInfo(); ok && release == "" {
		return info.Main.Version
	}
	return release
}

func newVersionCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "version",
		Short: "Print the version, and the kernels that this CPU runs",
		Args:  requireArgs(),
		RunE: func(cmd *cobra.Command, _ []string) error {
			_, err := fmt.Fprint(cmd.OutOrStdout(), versionLine())
			return err
		},
	}
}

func versionLine() string {
	return fmt.Sprintf("descent %s (%s, %s/%s, %v kernels, model format %d)\n",
		version(), runtime.Version(), runtime.GOOS, runtime.GOARCH, kernel.Level(), tensorfile.Version)
}
