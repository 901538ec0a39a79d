package cli

import (
	"cmp"
	"context"
	"io"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/descent/descent/internal/block"
	"github.com/descent/descent/internal/fitted"
	"github.com/descent/descent/internal/loss"
	"github.com/descent/descent/internal/safefile"
	"github.com/descent/descent/internal/table"
)

type predictCommand struct {
	applyFlags
	outputPath          string
	keep                []string
	interval, threshold float64 // 0 unless given
}

func newPredictCommand() *cobra.Command {
	var c predictCommand
	cmd := &cobra.Command{
		Use:   "predict MODEL DATA...",
		Short: "Predict each row of a file",
		Long: `Predict each row of a file, in order, as CSV: the prediction, and for a
classifier the probability of each class. Columns are matched by name, and the
file may be in any format, whatever the training file's was. Several
files, or a pattern, are read one after another.`,
		Example: `  descent predict houses.safetensors houses.csv
  descent predict houses.safetensors houses.csv -o predictions.csv
  descent predict houses.safetensors houses.csv --keep area --interval 0.95`,
		Args: requireArgs("MODEL", "DATA..."),
		RunE: func(cmd *cobra.Command, args []string) error { return c.run(cmd.Context(), args[0], args[1:]) },
	}
	f := cmd.Flags()
	f.StringVarP(&c.outputPath, "output", "o", "", "`file` to write to (default: standard output)")
	f.StringArrayVar(&c.keep, "keep", nil, "`columns` to copy to the output as they were written, before the prediction")
	f.Float64Var(&c.interval, "interval", 0, "add the lower and upper bounds of a prediction interval at this `level`, such as 0.95")
	f.Float64Var(&c.threshold, "threshold", 0, "predict the positive of two classes above this `probability` (default 0.5)")
	c.register(cmd)
	c.out.registerQuiet(cmd)
	c.out.registerForce(cmd)
	return cmd
}

func (c *predictCommand) run(ctx context.Context, modelPath string, patterns []string) error {
	paths, err := dataPaths(patterns)
	if err := cmp.Or(err, c.checkProbability("interval", c.interval), c.checkProbability("threshold", c.threshold)); err != nil {
		return err
	}
	c.out.keptColumns = slices.Concat(c.keep, strings.Split(strings.Join(c.keep, ","), ","))
	if err := c.out.validateOutputs(append([]string{modelPath}, paths...), outputFile{predictionsFile, c.outputPath}); err != nil {
		return err
	}
	m, err := c.loadModel(modelPath)
	if err != nil {
		return err
	}
	c.out.warnIfUnconverged(modelPath)
	source, err := c.open(ctx, m, paths, false)
	if err != nil {
		return err
	}
	defer source.Close()
	extra, err := findExtraColumns(source, m, c.keep)
	if err != nil {
		return err
	}
	file, err := newPredictionFile(m, extra.keptNames, c.threshold)
	if err != nil {
		return err
	}
	write := func(w io.Writer) error {
		file.w = w
		job := applyJob{model: m, name: table.Name(paths), source: source, extra: extra}
		notes, err := c.stream(ctx, job, func(w *applyWorker) outputConsumer { return &predictionFormatter{predictionFile: file, worker: w} })
		if err != nil {
			return err
		}
		if m.IntervalsUseWeights() && !extra.hasWeights {
			notes = append(notes, "the intervals are for rows of the mean training weight, since the file has no column of weights")
		}
		c.out.printNotes(notes)
		return file.write(nil)
	}
	if c.outputPath == "" || c.outputPath == "-" {
		c.out.streaming = true
		return write(c.out.cmd.OutOrStdout())
	}
	return safefile.Write(c.outputPath, write)
}

// checkProbability accepts a flag that was not given.
func (c *predictCommand) checkProbability(flag string, value float64) error {
	if err := fitted.CheckProbability("--"+flag, value); err != nil && c.out.cmd.Flags().Changed(flag) {
		return usagef("%v", err)
	}
	return nil
}

// loadModel returns a model that suits the flags.
func (c *predictCommand) loadModel(path string) (*fitted.Model, error) {
	m, err := fitted.Load(path)
	if err != nil {
		return nil, err
	}
	if c.threshold > 0 && len(m.Description().Schema.Classes) != 2 {
		return nil, usagef("--threshold needs a model of two classes, and %s has %d", path, len(m.Description().Schema.Classes))
	}
	if c.interval == 0 {
		return m, nil
	}
	m, err = m.WithIntervals(c.interval)
	if err != nil {
		return nil, usagef("--interval: %s: %v", path, err)
	}
	return m, nil
}

// A predictionFile is the CSV that predict writes.
type predictionFile struct {
	w         io.Writer
	kind      loss.Kind
	threshold float64 // 0 predicts the most probable class
	labels    [][]byte
	header    []byte // written with the first rows, once the data has proved readable
}

func newPredictionFile(m *fitted.Model, keptNames []string, threshold float64) (*predictionFile, error) {
	f := &predictionFile{kind: m.Description().Loss.Kind, threshold: threshold}
	names := slices.Concat(keptNames, []string{"prediction"})
	for _, label := range m.Description().Schema.Classes {
		names, f.labels = append(names, "p_"+label), append(f.labels, appendCSVText(nil, label))
	}
	if m.HasIntervals() {
		names = append(names, "lower", "upper")
	}
	for i, name := range names {
		if i < len(keptNames) && slices.Contains(names[i+1:], name) {
			return nil, usagef("--keep: the output would have two columns named %q", name)
		}
		f.header = append(appendCSVText(f.header, name), ',')
	}
	f.header[len(f.header)-1] = '\n'
	return f, nil
}

func (f *predictionFile) write(rows []byte) error {
	if f.header != nil {
		rows, f.header = append(f.header, rows...), nil
	}
	_, err := f.w.Write(rows)
	return err
}

// A predictionFormatter formats one thread's predictions.
type predictionFormatter struct {
	*predictionFile
	worker        *applyWorker
	text          []byte
	probabilities []float64
}

func (w *predictionFormatter) process(b *block.Block[float64], z []float64) {
	text, rows, link := w.text[:0], b.Rows, w.kind.Family().Link
	if len(w.labels) > 0 && rows > 0 {
		w.probabilities = block.Resize(w.probabilities, rows*len(w.labels))
		w.kind.Probabilities(w.probabilities, z, rows)
	}
	lower, upper := w.worker.Bounds(z)
	for r := range rows {
		text = append(text, w.worker.prefixes.get(r)...)
		if len(w.labels) == 0 {
			text = appendNumber(text, link.Mean(z[r]))
		} else {
			text = w.appendClasses(text, z, rows, r)
		}
		if lower != nil {
			text = appendNumber(append(text, ','), lower[r])
			text = appendNumber(append(text, ','), upper[r])
		}
		text = append(text, '\n')
	}
	w.text = text
}

// appendClasses writes the predicted label of row r, and each class's probability.
func (w *predictionFormatter) appendClasses(text []byte, z []float64, rows, r int) []byte {
	switch {
	case math.IsNaN(z[r]): // a formula's row that lacks an input has no class
	case w.threshold == 0:
		text = append(text, w.labels[loss.Class(z, rows, r)]...)
	case w.probabilities[rows+r] > w.threshold:
		text = append(text, w.labels[1]...)
	default:
		text = append(text, w.labels[0]...)
	}
	for class := range w.labels {
		text = appendNumber(append(text, ','), w.probabilities[class*rows+r])
	}
	return text
}

func (w *predictionFormatter) commit(*block.Block[float64], []float64) error {
	if len(w.text) == 0 {
		return nil
	}
	return w.write(w.text)
}

// appendNumber writes the fewest digits that read back as the same number.
func appendNumber(text []byte, v float64) []byte {
	const minFixed, maxFixed = 1e-5, 1e15
	if magnitude := math.Abs(v); magnitude >= minFixed && magnitude < maxFixed {
		return strconv.AppendFloat(text, v, 'f', -1, 64)
	}
	return strconv.AppendFloat(text, v, 'g', -1, 64)
}
