package cli

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/descent/descent/internal/exporttest"
)

const awkwardTable = `my "table"; --`

// runExports runs each export that a model has, and returns the columns that predict would write, by runtime.
func runExports(t *testing.T, server *exporttest.Server, modelPath string, columns exporttest.Columns, header []string) map[string]exporttest.Columns {
	t.Helper()
	onnxPath := filepath.Join(t.TempDir(), "model.onnx")
	expectSuccess(t, "export", modelPath, "-o", onnxPath)
	requests := map[string]exporttest.Request{"ONNX Runtime": {Model: onnxPath, Columns: columns}}
	if !strings.Contains(expectSuccess(t, "inspect", modelPath, "--json"), `"kind": "network"`) {
		query := expectSuccess(t, "export", modelPath, "--format", "sql", "--table", awkwardTable)
		requests["SQLite on text"] = exporttest.Request{Query: query, Table: awkwardTable, Columns: columns}
		requests["SQLite on typed columns"] = exporttest.Request{Query: query, Table: awkwardTable, Columns: columns, Typed: true}
	}
	results := map[string]exporttest.Columns{}
	for runtime, request := range requests {
		result, err := server.Run(request)
		if err != nil {
			t.Fatalf("%s: %v", runtime, err)
		}
		for i, cell := range result["probabilities"] {
			name := header[1+i%(len(header)-1)]
			result[name] = append(result[name], cell)
		}
		results[runtime] = result
	}
	return results
}

func TestExportsInRuntime(t *testing.T) {
	server := exporttest.StartServer(t)
	forEachExportCase(t, func(t *testing.T, data *exportTable, expected [][]string, tolerance float64) {
		for runtime, result := range runExports(t, server, "model.safetensors", data.export, expected[0]) {
			if runtime == "SQLite on typed columns" && strings.Contains(string(readFile(t, "model.safetensors")), `level_matching\":\"exact`) {
				continue // it stores 20.0 as 20, which are two levels here
			}
			expectPredictions(t, runtime, result, expected, tolerance)
		}
		for _, rowCount := range []int{0, 1} {
			head := exporttest.Columns{}
			for name, cells := range data.export {
				head[name] = cells[:rowCount]
			}
			for runtime, result := range runExports(t, server, "model.safetensors", head, expected[0]) {
				expectPredictions(t, runtime, result, expected[:1+rowCount], tolerance)
			}
		}
	})
}

func toCommaSeparated(text string) string {
	if strings.Contains(text, ";") {
		return strings.NewReplacer(",", ".", ";", ",").Replace(text)
	}
	return text
}

// convertFixtureCell returns a cell of a fixture's data in the form that an export takes.
func convertFixtureCell(cell string) string {
	if day, err := time.Parse("2/1/06", cell); err == nil {
		return day.Format(time.DateOnly)
	}
	if percent, found := strings.CutSuffix(cell, "%"); found {
		return percent + "e-2"
	}
	return strings.TrimSuffix(cell, " kg")
}

func TestFormat1ExportsInRuntime(t *testing.T) {
	server := exporttest.StartServer(t)
	for _, f := range fixtures {
		args := strings.Fields(f.command)
		if !strings.HasPrefix(f.directory, "v1") || !strings.HasSuffix(args[1], ".csv") {
			continue
		}
		t.Run(f.directory+"/"+f.name, func(t *testing.T) {
			modelPath, dataPath := filepath.Join(fixtureRoot, f.directory, f.name+".safetensors"), filepath.Join(fixtureRoot, f.directory, args[1])
			records, columns := parseRecords(t, toCommaSeparated(string(readFile(t, dataPath)))), exporttest.Columns{}
			for _, record := range records[1:] {
				for j, name := range records[0] {
					columns[name] = append(columns[name], convertFixtureCell(record[j]))
				}
			}
			expected := runPredictRecords(t, modelPath, dataPath)
			for runtime, result := range runExports(t, server, modelPath, columns, expected[0]) {
				expectPredictions(t, runtime, result, expected, findExportTolerance(f.command))
			}
		})
	}
}

func TestMalformedCellsGiveNoPredictionInRuntime(t *testing.T) {
	server := exporttest.StartServer(t)
	inTempDir(t, "train.csv", generateExportTable(300, false).formatCSV())
	valid := exporttest.Columns{"day": {"2000-02-29"}, "clock": {"9:30"}, "x": {"1"}, "exposure": {"2"}}
	malformed := exporttest.Columns{
		"day":      {"05/03/2024", "2023-02-29", "2024-13-01", "2451545", "2024-03-05 10:30 PM", "now"},
		"clock":    {"10:30 PM", "25:00", "noon", "now"},
		"exposure": {"", "0", "-1"},
	}
	for _, flags := range []string{"", "--hidden 4 --epochs 2"} {
		expectSuccess(t, strings.Fields("fit train.csv --force --target count --loss poisson --features x,day,clock --exposure exposure "+flags)...)
		expectPrediction := func(columns exporttest.Columns, expected bool) {
			for runtime, result := range runExports(t, server, "model.safetensors", columns, nil) {
				if cell := result["prediction"][0]; (cell != "" && cell != "nan") != expected {
					t.Errorf("%s %s gave %q for %v", runtime, flags, cell, columns)
				}
			}
		}
		expectPrediction(valid, true)
		for name, cells := range malformed {
			for _, cell := range cells {
				columns := maps.Clone(valid)
				columns[name] = []string{cell}
				expectPrediction(columns, false)
			}
		}
	}
	expectSuccess(t, "fit", "train.csv", "--target", "y", "--features", "share")
	query := expectSuccess(t, "export", "model.safetensors", "--format", "sql", "--table", "main.t", "--keep", "id")
	result, err := server.Run(exporttest.Request{Query: query, Table: "t", Columns: exporttest.Columns{"id": {"a"}, "share": {"12%"}}})
	if err != nil || !maps.EqualFunc(result, exporttest.Columns{"id": {"a"}, "prediction": {""}}, slices.Equal) {
		t.Errorf("the text 12%% gave %v and the error %v", result, err)
	}
	if _, err := server.Run(exporttest.Request{Query: query, Table: "t", Columns: exporttest.Columns{"id": {"a"}}}); err == nil {
		t.Error("the query ran on a table that lacks its input")
	}
}

func TestManyColumnsInRuntime(t *testing.T) {
	const columnCount, rowCount = 1050, 12 // past SQLite's limit on the depth of an expression
	server := exporttest.StartServer(t)
	data, random := &exportTable{file: exporttest.Columns{}, export: exporttest.Columns{}}, rand.New(rand.NewPCG(1, 2))
	for range rowCount {
		data.addCell("x", fmt.Sprint(random.Float64()), "")
		for j := range columnCount {
			level := []string{"low", "high"}[random.IntN(2)]
			data.addCell(fmt.Sprint("g", j), level, level)
		}
	}
	inTempDir(t, "wide.csv", data.formatCSV())
	expectSuccess(t, "fit", "wide.csv", "--target", "x", "--l2", "1")
	result, err := server.Run(exporttest.Request{Query: expectSuccess(t, "export", "model.safetensors", "--format", "sql", "--table", "t"), Table: "t", Columns: data.export})
	if err != nil {
		t.Fatal(err)
	}
	expectPredictions(t, "SQLite", result, runPredictRecords(t, "model.safetensors", "wide.csv"), findExportTolerance(""))
}

func TestExportRefusesByName(t *testing.T) {
	inTempDir(t, "data.csv", "prediction,x,X,y\n1,2,7,3\n2,1,3,5\n3,5,4,4\n4,2,9,9\n5,8,1,7\n", "data.svm", "1 1:1\n2.5 1:2 2:1\n4.2 2:3\n",
		"notes.csv", "note,y\n"+strings.Repeat("good food,1.5\nbad food,0.2\ngood wine,2.5\n", 5))
	for _, c := range []struct{ fit, export, word string }{
		{"data.svm --l2 1", "-o out.onnx", "LIBSVM"},
		{"data.csv --target y --features prediction", "-o out.onnx", `"prediction"`},
		{"data.csv --target y --features 2,3", "-o out.sql --table t", `"X"`},
		{"data.csv --target y --features 2 --hidden 2 --epochs 1 --validation 0", "-o out.sql --table t", "network"},
		{"notes.csv --target y --text note --l2 1", "-o out.onnx", `"note"`},
		{"", "--format sql", "--table"},
		{"", "--format onnx", "-o"},
		{"", "-o out.onnx --keep x", "--keep"},
		{"", "-o out.bin", "--format"},
		{"", "--format pmml -o out.onnx", "pmml"},
	} {
		if c.fit != "" {
			expectSuccess(t, strings.Fields("fit --force "+c.fit)...)
		}
		expectFailure(t, exitBadUsage, strings.Fields("export model.safetensors "+c.export), c.word)
		if written, _ := filepath.Glob("*out*"); len(written) > 0 {
			t.Errorf("export %s left %v", c.export, written)
		}
	}
}

func TestExportFollowsTheOutputPolicy(t *testing.T) {
	inTempDir(t, "houses.csv", expectSuccess(t, "example"), "mine.sql", "SELECT 1")
	expectFailure(t, exitNotConverged, strings.Fields("fit houses.csv --target price --method gd --max-steps 1"))
	for range 2 { // an export replaces one of its kind
		expectFailure(t, exitOK, strings.Fields("export model.safetensors --quiet -o out.onnx"), "max_steps")
		expectSuccess(t, "export", "model.safetensors", "--table", "t", "-o", "out.sql")
	}
	for _, flags := range []string{"--table t -o mine.sql", "--format onnx -o out.sql", "--format onnx --force -o model.safetensors"} {
		expectFailure(t, exitBadUsage, strings.Fields("export model.safetensors "+flags))
	}
	expectSuccess(t, "export", "model.safetensors", "--table", "t", "-o", "mine.sql", "--force")
	if printed := expectSuccess(t, "export", "model.safetensors", "--format", "sql", "--table", "t"); printed != string(readFile(t, "mine.sql")) {
		t.Error("two exports of one model differ")
	}
	if _, err := os.Stat("out.onnx"); err != nil {
		t.Error(err)
	}
}
