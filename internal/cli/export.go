package cli

import (
	"errors"
	"io"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/descent/descent/export"
	"github.com/descent/descent/internal/safefile"
	"github.com/descent/descent/model"
)

const formatONNX, formatSQL = "onnx", "sql"

type exportFlags struct {
	format, outputPath string
	sql                export.SQLOptions
	out                output
}

func newExportCommand() *cobra.Command {
	var flags exportFlags
	cmd := &cobra.Command{
		Use:   "export MODEL",
		Short: "Write a model as ONNX or as an SQL query",
		Long: `Write a model of a table, with its preprocessing, for another runtime: as
ONNX, or a linear or formula model as an SQLite query.`,
		Example: `  descent export houses.safetensors --format onnx -o houses.onnx
  descent export houses.safetensors --format sql --table houses`,
		Args: requireArgs("MODEL"),
		RunE: func(_ *cobra.Command, args []string) error { return flags.run(args[0]) },
	}
	cmd.Flags().StringVar(&flags.format, "format", "", "`name` of the format: onnx or sql (default: the extension of the output)")
	cmd.Flags().StringVarP(&flags.outputPath, "output", "o", "", "`file` to write to, or - (default for sql: standard output)")
	cmd.Flags().StringVar(&flags.sql.Table, "table", "", "`name` of the table that the query reads, or SCHEMA.NAME")
	cmd.Flags().StringSliceVar(&flags.sql.Keep, "keep", nil, "`columns` of the table that the query returns before the prediction")
	_ = cmd.RegisterFlagCompletionFunc("format", cobra.FixedCompletions([]string{formatONNX, formatSQL}, cobra.ShellCompDirectiveNoFileComp)) // the flag exists
	flags.out.registerQuiet(cmd)
	flags.out.registerForce(cmd)
	return cmd
}

// selectFormat checks the flags, and returns the kind of output and the function that writes it.
func (f *exportFlags) selectFormat() (fileKind, func(io.Writer, *model.Model) error, error) {
	format := f.format
	if format == "" {
		format = strings.TrimPrefix(filepath.Ext(f.outputPath), ".")
	}
	switch format = strings.ToLower(format); {
	case format == formatSQL && f.sql.Table == "":
		return "", nil, usagef("--format sql needs --table, the name of the table that the query reads")
	case format == formatSQL:
		return queryFile, func(w io.Writer, m *model.Model) error { return export.WriteSQL(w, m, f.sql) }, nil
	case format != formatONNX && f.format == "":
		return "", nil, usagef("--format is missing; choose onnx or sql")
	case format != formatONNX:
		return "", nil, usagef("unknown --format %q; choose onnx or sql", f.format)
	case f.sql.Table != "" || len(f.sql.Keep) > 0:
		return "", nil, usagef("--table and --keep are for --format sql, not onnx")
	case f.outputPath == "":
		return "", nil, usagef("--format onnx needs -o FILE, or -o - for standard output")
	}
	return onnxFile, export.WriteONNX, nil
}

func (f *exportFlags) run(modelPath string) error {
	kind, write, err := f.selectFormat()
	if err != nil {
		return err
	}
	if err := f.out.validateOutputs([]string{modelPath}, outputFile{kind, f.outputPath}); err != nil {
		return err
	}
	m, err := model.Load(modelPath)
	if err != nil {
		return err
	}
	if f.outputPath == "" || f.outputPath == "-" {
		err = write(f.out.cmd.OutOrStdout(), m)
	} else {
		err = safefile.Write(f.outputPath, func(w io.Writer) error { return write(w, m) })
	}
	switch {
	case errors.Is(err, export.ErrUnsupported):
		return usageError{err}
	case err == nil:
		f.out.warnIfUnconverged(modelPath)
		f.out.printNotes(export.Notes(m))
	}
	return err
}
