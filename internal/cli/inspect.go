package cli

import (
	"errors"
	"fmt"
	"math"
	"strings"

	"github.com/spf13/cobra"

	"github.com/descent/descent/internal/fitted"
	"github.com/descent/descent/internal/num"
	"github.com/descent/descent/internal/schema"
	"github.com/descent/descent/internal/tensorfile"
	"github.com/descent/descent/lm"
)

func newInspectCommand() *cobra.Command {
	const defaultMaxItems = 60
	var out output
	var listAll bool
	cmd := &cobra.Command{
		Use:     "inspect MODEL",
		Short:   "Show what a model takes, how it was fitted, and its parameters",
		Example: "  descent inspect houses.safetensors",
		Args:    requireArgs("MODEL"),
		RunE: func(_ *cobra.Command, args []string) error {
			m, err := fitted.Load(args[0])
			switch {
			case errors.Is(err, fitted.ErrOtherKind):
				return inspectLanguageModel(&out, args[0], err)
			case err != nil:
				return err
			case out.json:
				return writeInspectReport(&out, m)
			case listAll:
				return out.printText(newInspectPage(m, math.MaxInt))
			default:
				return out.printText(newInspectPage(m, defaultMaxItems))
			}
		},
	}
	cmd.Flags().BoolVar(&listAll, "all", false, "list every input and parameter, however many")
	out.register(cmd)
	return cmd
}

// inspectLanguageModel returns loadErr if the file is no language model either.
func inspectLanguageModel(out *output, path string, loadErr error) error {
	m, err := lm.Load(path)
	if err != nil {
		return loadErr
	}
	size := m.Size()
	if out.json {
		return writeJSON(out, struct {
			Kind  string `json:"kind"`
			Count int    `json:"parameter_count"`
			lm.Size
		}{"lm", m.NumParams(), size})
	}
	var p textBuilder
	p.printLine("language model of %s, %s, width %d and context %d; %d parameters",
		num.FormatCount(size.Layers, "layer"), num.FormatCount(size.Heads, "head"), size.Width, size.Context, m.NumParams())
	return out.printText(&p)
}

type inspectReport struct {
	Kind     string              `json:"kind"`
	LossName string              `json:"loss_name"`
	Target   string              `json:"target"`
	Formula  string              `json:"formula,omitempty"`
	Classes  []string            `json:"classes,omitempty"`
	Inputs   []inputReport       `json:"inputs,omitempty"`
	Offset   string              `json:"offset,omitempty"`
	Exposure string              `json:"exposure,omitempty"`
	Size     int                 `json:"parameter_count"`
	Network  *fitted.NetworkSpec `json:"network,omitempty"`
	fitted.Training
	parameterReport

	// With the above, these define a prediction.
	Link           string                  `json:"link"`
	FormulaColumns map[string]int          `json:"formula_columns,omitempty"`
	Schema         *schema.Schema          `json:"schema"`
	Features       []string                `json:"features"`
	Tensors        map[string]tensorReport `json:"tensors"`
}

type tensorReport struct {
	Shape  []uint64     `json:"shape"`
	Values []jsonNumber `json:"values"`
}

type inputReport struct {
	Name string      `json:"name"`
	Kind schema.Kind `json:"kind"`
	schema.Notation
	Levels []string `json:"levels,omitempty"`
}

func writeInspectReport(out *output, m *fitted.Model) error {
	file, err := m.File()
	if err != nil {
		return err
	}
	d := m.Description()
	report := inspectReport{
		Kind: m.Body().Kind(), LossName: string(d.Loss.Kind), Target: d.Schema.Target.Name, Classes: d.Schema.Classes,
		Size: m.Body().ParameterCount(), Network: d.Network, Training: d.Training, parameterReport: reportParameters(m),
		Link: d.Loss.Family().Link.String(), Schema: d.Schema, Features: d.Schema.FeatureNames(), Tensors: reportTensors(file),
	}
	report.Reason, report.Notes = withFlags(report.Reason), nil
	for _, note := range d.Training.Notes {
		report.Notes = append(report.Notes, withFlags(note))
	}
	for _, in := range d.Schema.Inputs {
		report.Inputs = append(report.Inputs, inputReport{in.Name, in.Kind, in.Notation, in.Levels})
	}
	if d.Formula != nil {
		report.Formula, report.FormulaColumns = d.Formula.Text, d.Formula.Columns
	} else if d.Schema.Design != nil {
		report.Formula = d.Schema.Design.Formula
	}
	if d.Schema.Offset != nil {
		report.Offset = d.Schema.Offset.Name
	}
	if d.Schema.Exposure != nil {
		report.Exposure = d.Schema.Exposure.Name
	}
	return writeJSON(out, report)
}

// reportTensors lists the tensors of a model's file, apart from the encoded levels and the covariance, which can be large.
func reportTensors(file *tensorfile.File) map[string]tensorReport {
	tensors := map[string]tensorReport{}
	for _, name := range file.Names() {
		if strings.HasPrefix(name, "schema.level_") || strings.HasPrefix(name, "covariance.") {
			continue
		}
		shape, values := file.Contents(name)
		numbers := make([]jsonNumber, len(values))
		for i, v := range values {
			numbers[i] = jsonNumber(v)
		}
		tensors[name] = tensorReport{shape, numbers}
	}
	return tensors
}

func newInspectPage(m *fitted.Model, maxItems int) *textBuilder {
	d := m.Description()
	var p textBuilder
	p.printLine("%s", describeModel(m))
	p.printLine("%s: %s", d.Training.Status, d.Training.Reason)
	p.printLine("loss %.10g after %s of %s; %d parameters", d.Training.Loss, num.FormatCount(d.Training.Steps, "step"), d.Training.Method, m.Body().ParameterCount())
	for _, note := range d.Training.Notes[:min(len(d.Training.Notes), maxItems)] {
		p.printLine("note: %s", note)
	}
	if len(d.Schema.Classes) > 2 {
		p.printLine("classes: %s", quoteList(d.Schema.Classes, maxItems))
	}
	rows := [][]string{{"input", "kind", ""}}
	for _, in := range d.Schema.Inputs[:min(len(d.Schema.Inputs), maxItems)] {
		detail := ""
		if in.Kind == schema.Text {
			detail = "levels " + quoteList(in.Levels, maxItems/10)
		} else if in.Kind == schema.Number && !d.Schema.RawInputs {
			detail = formatNumber(in.Fill[0]) + " if missing"
		}
		kind := string(in.Kind)
		if in.Notation.Unit != "" {
			kind += " (" + in.Notation.Unit + ")"
		}
		rows = append(rows, []string{in.Name, kind, detail})
	}
	if d.Schema.Offset != nil {
		rows = append(rows, []string{d.Schema.Offset.Name, "offset", ""})
	}
	if d.Schema.Exposure != nil {
		rows = append(rows, []string{d.Schema.Exposure.Name, "exposure", ""})
	}
	if len(rows) > 1 {
		p.printTable(rows)
	}
	if omitted := len(d.Schema.Inputs) - maxItems; omitted > 0 {
		p.printLine("  and %d more", omitted)
	}
	p.printParameters(m, maxItems)
	return &p
}

func quoteList(items []string, maxItems int) string {
	var quoted []string
	for _, item := range items[:min(len(items), maxItems)] {
		quoted = append(quoted, fmt.Sprintf("%q", item))
	}
	if len(items) > maxItems {
		quoted = append(quoted, fmt.Sprintf("and %d more", len(items)-maxItems))
	}
	return strings.Join(quoted, ", ")
}
