package onnx

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"testing"

	"github.com/descent/descent/autodiff"
	"github.com/descent/descent/internal/device/cpu"
	"github.com/descent/descent/internal/device/devicetest"
	"github.com/descent/descent/internal/exporttest"
	"github.com/descent/descent/internal/ir"
	"github.com/descent/descent/internal/kernel"
)

// unsupportedCases use attention, a loss or a derivative.
var unsupportedCases = []string{"Attention", "CrossEntropy", "mean entropy", "Jacobian"}

// encodeTrial returns a model that takes only the input "rows", and holds the trial's data as constants.
func encodeTrial[T float32 | float64](trial *devicetest.Trial, y autodiff.Value, params []T) ([]byte, error) {
	b, rowCount := new(Builder), trial.RowCount()
	b.Input("rows", "", Double, ir.Batch)
	var translator *Translator[T]
	translator = NewTranslator(b, params, func(n *ir.Node) Value {
		const maxEntries = 3
		data := trial.InputData(n.Attr.Offset)
		if n.Op == ir.Indices {
			indices := make([]int, rowCount)
			for r, index := range data.Indices {
				indices[r] = int(index)
			}
			return b.Ints(indices...)
		}
		indices, values := make([]int, rowCount*maxEntries), make([]float64, rowCount*maxEntries)
		for r := range rowCount {
			for k := range data.Starts[r+1] - data.Starts[r] {
				indices[r*maxEntries+k], values[r*maxEntries+k] = int(data.Indices[data.Starts[r]+k]), data.Values[data.Starts[r]+k]
			}
		}
		translator.EntryValues[n] = b.Floats(translator.element, values, rowCount, maxEntries)
		return b.Reshape(b.Ints(indices...), rowCount, maxEntries)
	})
	b.Output(translator.Translate(ir.NodeOf(y)), "y", "", translator.element, y.Shape()...)
	return b.Encode()
}

func TestOnlyOpsWithoutAnONNXFormAreRefused(t *testing.T) {
	for name, trace := range devicetest.GraphCases {
		trial := devicetest.NewTrial(0)
		y := trace(trial)
		encoded, err := encodeTrial(trial, y, autodiff.Start[float64](trial.Graph, 0))
		_, refused := errors.AsType[*UnsupportedError](err)
		if refused != slices.Contains(unsupportedCases, name) || HasSignature(encoded) == refused {
			t.Errorf("%s gave %d bytes and the error %v", name, len(encoded), err)
		}
	}
}

func TestGraphsInRuntime(t *testing.T) {
	server := exporttest.StartServer(t)
	for name, trace := range devicetest.GraphCases {
		for seed := uint64(0); seed < 8 && !slices.Contains(unsupportedCases, name); seed++ {
			t.Run(name, func(t *testing.T) {
				checkInRuntime[float64](t, server, seed, trace, 1e-12)
				checkInRuntime[float32](t, server, seed, trace, 2e-4)
			})
		}
	}
}

func checkInRuntime[T float32 | float64](t *testing.T, server *exporttest.Server, seed uint64, trace func(*devicetest.Trial) autodiff.Value, tolerance float64) {
	trial, path := devicetest.NewTrial(seed), filepath.Join(t.TempDir(), "graph.onnx")
	y := trace(trial)
	params := autodiff.Start[float64](trial.Graph, 0)
	converted := make([]T, len(params))
	kernel.Convert(converted, params)
	encoded, err := encodeTrial(trial, y, converted)
	if err := errors.Join(err, os.WriteFile(path, encoded, 0o644)); err != nil {
		t.Fatal(err)
	}
	outputs, err := server.Run(exporttest.Request{Model: path, Columns: exporttest.Columns{"rows": make([]string, trial.RowCount())}})
	if err != nil {
		t.Fatalf("seed %d: %v", seed, err)
	}
	actual := make([]float64, len(outputs["y"]))
	for i, cell := range outputs["y"] {
		actual[i], _ = strconv.ParseFloat(cell, 64)
	}
	expected, _ := devicetest.Compile(t, cpu.Backend[float64](), trial, y, false).Evaluate(params)
	if !devicetest.AllClose(actual, expected, tolerance) {
		t.Errorf("seed %d in %T: got %v, expected %v", seed, T(0), actual, expected)
	}
}
