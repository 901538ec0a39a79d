package cli

import (
	"errors"
	"go/ast"
	"go/importer"
	"go/parser"
	"go/token"
	"go/types"
	"io"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"
)

var (
	goBlocks    = regexp.MustCompile("(?s)```go\n(.*?)```")
	importLines = regexp.MustCompile(`(?m)^import .*$`)
)

// snippetImports and snippetVariables are what the manual's Go may use without declaring it.
var snippetImports = strings.Fields(strings.ReplaceAll(
	"context errors fmt log math os runtime time ~ ~/autodiff ~/dataset ~/dynamics ~/export ~/frame ~/lm ~/model ~/nn ~/nn/minibatch ~/recipe ~/train",
	"~", "github.com/descent/descent"))

const snippetVariables = `var (
	ctx         context.Context
	f           func(x, grad []float64) float64
	x0, x, y, t []float64
	xs, ys      []float32
	columns     int
	text        string
	labels      []string
	data        *dataset.Data[float64]
)`

// What the snippets compute is checked by the examples of their packages.
func TestTheManualsGoCompiles(t *testing.T) {
	listed, err := exec.CommandContext(t.Context(), "go", append([]string{"list", "-export", "-f", "{{.ImportPath}}={{.Export}}"}, snippetImports...)...).Output()
	if err != nil {
		t.Skip("it needs the go command: ", err)
	}
	exports := map[string]string{}
	for line := range strings.Lines(string(listed)) {
		path, file, _ := strings.Cut(strings.TrimSpace(line), "=")
		exports[path] = file
	}
	files := token.NewFileSet()
	packages := importer.ForCompiler(files, "gc", func(path string) (io.ReadCloser, error) { return os.Open(exports[path]) })
	head := "package snippet\nimport (\n\"" + strings.Join(snippetImports, "\"\n\"") + "\"\n)\n" + snippetVariables
	for path, page := range manualPages(t) {
		for _, block := range goBlocks.FindAllStringSubmatch(page, -1) {
			body := strings.ReplaceAll(importLines.ReplaceAllString(block[1], ""), "…", "panic(0)")
			file, err := parser.ParseFile(files, path, head+"\nfunc _() {\n"+body+"}", 0)
			if err != nil {
				t.Errorf("%v in\n%s", err, body)
				continue
			}
			config := types.Config{Importer: packages, Error: func(err error) {
				// A snippet need not use its results.
				if fault, _ := errors.AsType[types.Error](err); !fault.Soft || !strings.Contains(fault.Msg, "not used") {
					t.Errorf("%s: %s, in\n%s", path, fault.Msg, body)
				}
			}}
			_, _ = config.Check("snippet", files, []*ast.File{file}, nil) // Error has seen it
		}
	}
}
