package cli

import (
	"cmp"
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/descent/descent/lm"
)

func newLMCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "lm",
		Short: "Train a language model on a text, and write more like it",
		Example: `  descent lm train plays.txt -o plays.safetensors
  descent lm generate plays.safetensors --prompt 'ROMEO:' --length 300`,
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) > 0 {
				return usagef("unknown command %q; lm has train and generate", args[0])
			}
			return cmd.Help()
		},
	}
	cmd.AddCommand(newLMTrainCommand(), newLMGenerateCommand())
	return cmd
}

func newLMGenerateCommand() *cobra.Command {
	var prompt string
	var sampling lm.Sampling
	cmd := &cobra.Command{
		Use:     "generate MODEL",
		Short:   "Print a prompt and the text that a language model continues it with",
		Example: "  descent lm generate plays.safetensors --prompt 'ROMEO:' --length 300",
		Args:    requireArgs("MODEL"),
		RunE: func(cmd *cobra.Command, args []string) error {
			model, err := lm.Load(args[0])
			if err != nil {
				return err
			}
			(&output{cmd: cmd}).warnIfUnconverged(args[0])
			out := &prefixedWriter{cmd.OutOrStdout(), prompt}
			if err := model.Generate(cmd.Context(), out, prompt, sampling); err != nil {
				return err
			}
			_, err = fmt.Fprintln(out)
			return err
		},
	}
	f := cmd.Flags()
	f.SortFlags = false
	f.StringVar(&prompt, "prompt", "", "`text` to continue (default: a new line)")
	f.IntVar(&sampling.Length, "length", 500, "`characters` to write")
	f.Float64Var(&sampling.Temperature, "temperature", 0.8, "1 follows the model, less is more cautious, 0 always takes the likeliest")
	f.IntVar(&sampling.TopK, "top-k", 0, "choose among this many of the likeliest `characters` (default: all)")
	f.Uint64Var(&sampling.Seed, "seed", 0, "the same seed gives the same text")
	registerThreadsFlag(f, &sampling.Threads)
	f.BoolP("quiet", "q", false, "accepted as by other commands; the text is all that is printed")
	return cmd
}

// A prefixedWriter holds its prefix back until the first write, so that a
// refused prompt is not printed.
type prefixedWriter struct {
	w      io.Writer
	prefix string
}

func (p *prefixedWriter) Write(text []byte) (int, error) {
	_, prefixErr := io.WriteString(p.w, p.prefix)
	p.prefix = ""
	n, err := p.w.Write(text)
	return n, cmp.Or(prefixErr, err)
}
