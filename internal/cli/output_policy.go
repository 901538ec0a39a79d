package cli

import (
	"bytes"
	"encoding/csv"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/descent/descent/export"
	"github.com/descent/descent/internal/checkpoint"
	"github.com/descent/descent/internal/onnx"
	"github.com/descent/descent/internal/report"
	"github.com/descent/descent/internal/safefile"
	"github.com/descent/descent/internal/schema"
	"github.com/descent/descent/internal/tensorfile"
)

// A fileKind is what a file holds, as a noun phrase for messages.
type fileKind string

const (
	modelFile       fileKind = "a model"
	checkpointFile  fileKind = "a checkpoint"
	traceFile       fileKind = "a trace"
	reportFile      fileKind = "a report"
	predictionsFile fileKind = "predictions"
	onnxFile        fileKind = "an ONNX export"
	queryFile       fileKind = "an SQL export"
	foreignFile     fileKind = "data that descent did not write"
)

const stdoutDescriptor = 1

// An outputFile is a path that a command is to write. An empty path or "-" names no file.
type outputFile struct {
	kind fileKind
	path string
}

func (o *output) registerForce(cmd *cobra.Command) {
	cmd.Flags().BoolVar(&o.force, "force", false, "let an output replace any existing file but an input")
}

// validateOutputs decides, for every command and before any work, what its outputs may replace:
// never an input or each other, and without --force only an empty or writable file of the same kind.
// Whether a checkpoint is of the same job is known only from the data; see [checkpoint.Options].
func (o *output) validateOutputs(inputs []string, outputs ...outputFile) error {
	if !o.communicator().IsRoot() {
		return nil
	}
	var claimed []safefile.Destination
	for _, file := range outputs {
		if file.path == "" || file.path == "-" {
			continue
		}
		destination, err := safefile.Resolve(file.path)
		if err != nil {
			return fmt.Errorf("cannot write %s: %w", file.path, err)
		}
		if destination.Descriptor == stdoutDescriptor {
			if o.json {
				return usagef("--json and %s both need standard output; name a file instead", file.path)
			}
			o.streaming = true
		}
		info := destination.Info
		regular := info != nil && info.Mode().IsRegular()
		switch {
		case info != nil && info.IsDir():
			return fmt.Errorf("cannot write %s: it is a directory", file.path)
		case regular && isInput(info, inputs):
			return usagef("writing %s would replace an input of the command; choose another name", file.path)
		case slices.ContainsFunc(claimed, func(other safefile.Destination) bool { return conflict(destination, other) }):
			return usagef("writing %s would replace another output of the command; choose another name", file.path)
		}
		claimed = append(claimed, destination)
		if destination.IsStream() {
			continue
		}
		if regular && !o.force {
			if err := checkReplaceable(file, info, o.keptColumns); err != nil {
				return err
			}
		}
		probe, err := safefile.Create(file.path)
		if err != nil {
			return err
		}
		probe.Discard()
	}
	return nil
}

// checkReplaceable returns a usage error unless the output may replace the regular file at its path without --force.
func checkReplaceable(file outputFile, existing fs.FileInfo, keptColumns []string) error {
	const remedy = "choose another name, or add --force"
	if !safefile.IsWritable(file.path) {
		return usagef("writing %s would replace a read-only file; %s", file.path, remedy)
	}
	if kind := detectFileKind(file.path, keptColumns...); existing.Size() > 0 && kind != file.kind {
		return usagef("writing %s to %s would replace %s; %s", file.kind, file.path, kind, remedy)
	}
	for _, stream := range []*os.File{os.Stdout, os.Stderr} {
		if info, _ := stream.Stat(); os.SameFile(existing, info) {
			return usagef("writing %s would replace the file that %s is redirected to; %s", file.path, stream.Name(), remedy)
		}
	}
	return nil
}

func isInput(info fs.FileInfo, inputs []string) bool {
	return slices.ContainsFunc(inputs, func(path string) bool {
		input, _ := os.Stat(path)
		if path == "-" {
			input, _ = os.Stdin.Stat()
		}
		return os.SameFile(info, input)
	})
}

// conflict reports whether one of two outputs would replace the other. Neither need exist yet.
func conflict(a, b safefile.Destination) bool {
	directoryA, _ := os.Stat(filepath.Dir(a.Path))
	directoryB, _ := os.Stat(filepath.Dir(b.Path))
	samePath := filepath.Base(a.Path) == filepath.Base(b.Path) && os.SameFile(directoryA, directoryB)
	return (samePath || os.SameFile(a.Info, b.Info)) && (!a.IsStream() || !b.IsStream())
}

// detectFileKind recognizes descent's outputs by their headers. Predictions may begin with any of keptColumns.
func detectFileKind(path string, keptColumns ...string) fileKind {
	const prefixSize = 4 << 10
	if header, err := tensorfile.ReadHeader(path); err == nil {
		if header.Kind == checkpoint.Kind {
			return checkpointFile
		}
		return modelFile
	}
	file, err := os.Open(path)
	if err != nil {
		return foreignFile
	}
	defer file.Close()
	prefix, _ := io.ReadAll(io.LimitReader(file, prefixSize))
	columns, _ := csv.NewReader(bytes.NewReader(prefix)).Read()
	if len(prefix) == prefixSize && !bytes.ContainsRune(prefix, '\n') && len(columns) > 0 {
		columns = columns[:len(columns)-1] // it is truncated
	}
	switch {
	case onnx.HasSignature(prefix):
		return onnxFile
	case bytes.HasPrefix(prefix, []byte(export.SQLSignature)):
		return queryFile
	case report.HasSignature(prefix):
		return reportFile
	case bytes.HasPrefix(prefix, []byte("step,loss,grad_norm,lr")):
		return traceFile
	case isPredictionHeader(columns, keptColumns):
		return predictionsFile
	}
	return foreignFile
}

// isPredictionHeader is false for a file with any column that the new predictions would lose.
func isPredictionHeader(columns, keptColumns []string) bool {
	first := slices.Index(columns, "prediction")
	isForeignInput := func(name string) bool {
		return !slices.ContainsFunc(keptColumns, func(kept string) bool { return schema.Fold(kept) == schema.Fold(name) })
	}
	isForeignOutput := func(name string) bool { return !strings.HasPrefix(name, "p_") && name != "lower" && name != "upper" }
	return first >= 0 && !slices.ContainsFunc(columns[:first], isForeignInput) && !slices.ContainsFunc(columns[first+1:], isForeignOutput)
}
