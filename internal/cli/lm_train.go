package cli

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"os"
	"runtime/debug"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/descent/descent"
	"github.com/descent/descent/internal/machine"
	"github.com/descent/descent/lm"
)

type lmTrainCommand struct {
	config  lm.Config
	descent descentFlags
	out     output

	validation, maxMemory string
}

func newLMTrainCommand() *cobra.Command {
	c := &lmTrainCommand{}
	cmd := &cobra.Command{
		Use:   "train TEXT",
		Short: "Train a character-level transformer on a text",
		Long: `Train a character-level transformer on a UTF-8 text, or on standard input if TEXT is -.

The end of the text is held out, and the weights that do best on it are saved.
Losses are in nats per character. For better text, raise --steps.`,
		Example: `  descent lm train plays.txt -o plays.safetensors
  descent lm train plays.txt --steps 5000 --width 256 --checkpoint run.ckpt --resume`,
		Args: requireArgs("TEXT"),
		RunE: func(cmd *cobra.Command, args []string) error { return c.run(cmd.Context(), args[0]) },
	}
	f := cmd.Flags()
	f.SortFlags = false
	f.IntVar(&c.config.Layers, "layers", 0, "transformer `blocks` (default 4)")
	f.IntVar(&c.config.Heads, "heads", 0, "attention `heads` in a block (default 4)")
	f.IntVar(&c.config.Width, "width", 0, "`numbers` for each character; a multiple of twice the heads (default 128)")
	f.IntVar(&c.config.Context, "context", 0, "`characters` that the model sees (default 64)")
	f.IntVar(&c.config.Steps, "steps", 0, "`steps` to train for (default 560)")
	f.Float64Var(&c.config.Dropout, "dropout", 0, "`share` of each block's output that training drops")
	c.descent.register(cmd)
	c.descent.registerBatches(cmd)
	f.Lookup("batch").Usage = "`sequences` in a step (default 12)"
	f.StringVar(&c.validation, "validation", "", "held-out text: a `fraction` at the end or a file; 0 for none (default 0.1)")
	f.IntVar(&c.config.Patience, "patience", 0, "stop after this many `checks` without a lower validation loss (default 4)")
	f.StringVar(&c.maxMemory, "max-memory", "", "refuse a run that needs more than this `size`, such as 512MiB")
	c.out.registerModel(cmd)
	c.out.register(cmd)
	c.out.registerTrace(cmd)
	return cmd
}

func (c *lmTrainCommand) run(ctx context.Context, path string) error {
	r := &c.config.Recipe
	if err := c.readFlags(path); err != nil {
		return err
	}
	limited, stop := withTimeout(ctx, r)
	defer stop()
	text, err := c.readText(limited, path)
	if err == nil {
		err = c.readValidation(limited)
	}
	if err != nil {
		return c.out.reportTimeout(limited, r, "reading the text", err)
	}
	if err := c.out.attach(r); err != nil {
		return err
	}
	defer c.out.trace.discard()
	readEnd, removeBar := time.Now(), c.out.startDescentBar(r)
	result, runErr := lm.Train(ctx, text, c.config)
	removeBar()
	if result == nil {
		return inFile(path, runErr)
	}
	if err := c.saveAndReport(result, measureTimings(r, readEnd)); err != nil {
		return err
	}
	return c.out.finish(runErr)
}

func (c *lmTrainCommand) readFlags(path string) (err error) {
	if c.config.Recipe, err = c.descent.recipe(); err != nil {
		return err
	}
	// The library reads 0 as the default, which is not what a user means by it.
	for _, name := range []string{"layers", "heads", "width", "context", "steps", "patience"} {
		if value, _ := c.descent.flagSet.GetInt(name); value < 1 && c.descent.flagSet.Changed(name) {
			return usagef("--%s must be positive", name)
		}
	}
	if c.descent.flagSet.Changed("weight-decay") && c.config.Recipe.WeightDecay == 0 {
		c.config.Recipe.Extra = append(c.config.Recipe.Extra, descent.WeightDecay{})
	}
	if c.maxMemory != "" {
		limit, ok := parseSize(c.maxMemory)
		if !ok {
			return usagef("--max-memory takes a size such as 512MiB or 4GB, not %q", c.maxMemory)
		}
		c.config.MaxMemory = limit
		debug.SetMemoryLimit(limit - limit/10)
	}
	return c.out.validateRunOutputs([]string{path, c.validation}, &c.config.Recipe)
}

func (c *lmTrainCommand) readValidation(ctx context.Context) error {
	if c.validation == "" {
		return nil
	}
	fraction, err := strconv.ParseFloat(c.validation, 64)
	switch {
	case err != nil:
		if c.config.HeldOut, err = c.readText(ctx, c.validation); err == nil && c.config.HeldOut == "" {
			return fmt.Errorf("%s: the held-out text is empty", c.validation)
		}
		return err
	case fraction < 0:
		return usagef("--validation takes a file or a fraction from 0 up to 1, not %v", fraction)
	}
	c.config.Validation = cmp.Or(fraction, -1)
	return nil
}

// readText reads a whole file, if it and its tokens can fit in memory.
func (c *lmTrainCommand) readText(ctx context.Context, path string) (string, error) {
	const bytesPerCharacter = 5
	maxBytes := min(machine.MemoryLimit(), cmp.Or(c.config.MaxMemory, machine.MemoryLimit())) / bytesPerCharacter
	tooLong := inFile(path, fmt.Errorf("the text is longer than the %d MiB that memory allows; train on a part of it", maxBytes>>20))
	var text strings.Builder
	source := c.out.cmd.InOrStdin()
	if path == "-" && c.out.communicator() != nil {
		return "", usagef("ranks cannot share standard input; save it to a file that they all can read")
	} else if path != "-" {
		file, err := os.Open(path)
		if err != nil {
			return "", err
		}
		defer file.Close()
		if info, err := file.Stat(); err == nil && info.Size() > maxBytes {
			return "", tooLong
		} else if err == nil {
			text.Grow(int(info.Size()))
		}
		source = file
	}
	// A read from a pipe cannot be cancelled, so it is abandoned.
	done := make(chan error, 1)
	go func() {
		_, err := io.Copy(&text, transform.NewReader(io.LimitReader(source, maxBytes+1), unicode.BOMOverride(transform.Nop)))
		done <- err
	}()
	select {
	case <-ctx.Done():
		return "", ctx.Err()
	case err := <-done:
		if int64(text.Len()) > maxBytes {
			return "", tooLong
		}
		return text.String(), inFile(path, err)
	}
}

// saveAndReport saves the model and reports on the run.
func (c *lmTrainCommand) saveAndReport(result *lm.Result, elapsed timings) error {
	hasModel := result.Model != nil && result.Status != descent.Interrupted // the checkpoint, not a model, holds an interrupted run
	if hasModel {
		if err := c.out.saveModel(result.Model.Save, result.Status); err != nil {
			return err
		}
	}
	run := runReport{
		Status: result.Status.String(), Reason: result.Reason, Loss: jsonNumber(result.Loss), Steps: result.Steps, Evaluations: result.Evaluations,
		GradNorm: jsonNumber(result.GradNorm), Rows: result.Characters, Seconds: elapsed, ranksReport: c.out.reportRanks(), Method: string(result.Method),
		ValidationLoss: omitIfNaN(result.ValidationLoss), Notes: result.Notes, savedModel: c.out.saved,
	}
	c.out.collectFindings(&run, result.Status)
	c.out.writeReport(&run, "A language model", nil)
	if c.out.json {
		return writeJSON(&c.out, run)
	}
	c.out.printNotes(result.Notes)
	if !hasModel {
		return nil // the error has the reason
	}
	var p textBuilder
	size := result.Model.Size()
	p.printLine("transformer of %d parameters (layers %d, heads %d, width %d, context %d) from %d characters",
		result.Model.NumParams(), size.Layers, size.Heads, size.Width, size.Context, result.Characters)
	p.printStatus(&run)
	c.out.addLossCurve(&p)
	p.printLine("\nsaved %s", c.out.saved.Path)
	return c.out.printText(&p)
}
