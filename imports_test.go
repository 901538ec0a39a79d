package descent_test

import (
	"os/exec"
	"slices"
	"strings"
	"testing"
)

const module = "github.com/descent/descent"

// linkedPackages maps each package of the module to all that it links, apart from the standard library.
// Packages of the module are named without its path or "internal/", and the root is "root".
func linkedPackages(t *testing.T) map[string][]string {
	t.Helper()
	output, err := exec.Command("go", "list", "-f", `{{.ImportPath}} {{join .Deps " "}}`, "./...").Output()
	if err != nil {
		t.Fatal(err)
	}
	shorten := strings.NewReplacer(module+"/internal/", "", module+"/", "", module, "root")
	linked := map[string][]string{}
	for line := range strings.Lines(string(output)) {
		var names []string
		for path := range strings.FieldsSeq(line) {
			if host, _, _ := strings.Cut(path, "/"); strings.Contains(host, ".") {
				names = append(names, shorten.Replace(path))
			}
		}
		linked[names[0]] = names[1:]
	}
	return linked
}

func TestImportBoundaries(t *testing.T) {
	const (
		numerics = "golang.org/x/sys/cpu num pool kernel "
		buffers  = numerics + "vector constraint ir device device/cpu "
		problem  = buffers + "linalg slots termination splitmix problem "

		trainers  = "glm mlp curve lm "
		readers   = "table ingest "
		frontEnds = "train cli report "
		testOnly  = "testenv exporttest testproblem concurrencytest device/devicetest cluster/clustertest "
	)
	linked := linkedPackages(t)
	for _, rule := range []struct{ packages, only, never string }{
		{packages: "kernel vector constraint linalg ir", only: numerics},
		{packages: "device device/cpu autodiff", only: buffers},
		{packages: "device", never: "device/cpu"},
		{packages: "nn", only: buffers + "autodiff"},
		{packages: "problem optim", only: problem},
		{packages: "converge", only: problem + "optim"},
		{packages: "root", only: problem + "optim converge advice deadline"},

		// Data flows one way: file → typed columns → features → objective → loop → model.
		{packages: "table", never: "ingest store loss fitted root " + trainers + frontEnds},
		{packages: "ingest schema block store dataset", never: "loss fitted root " + trainers + frontEnds},
		{packages: "schema block store dataset", never: readers},
		{packages: "loss fitted", never: "root trainer " + readers + trainers + frontEnds},
		{packages: "trainer recipe dynamics checkpoint " + trainers, never: readers + trainers + frontEnds},
		{packages: "ensemble explainer", never: readers + frontEnds},
		{packages: "terms syntax", never: "loss fitted root " + readers + trainers + frontEnds},
		{packages: "onnx lower", never: "schema fitted " + trainers + frontEnds},
		{packages: "export", never: "root recipe store " + readers + trainers + frontEnds},
		{packages: "model", never: "root recipe store terms export onnx " + readers + trainers + frontEnds},
		{packages: "train", never: "cli report " + readers},
		{packages: "cmd/descent", never: testOnly},
	} {
		for name := range strings.FieldsSeq(rule.packages) {
			dependencies, ok := linked[name]
			if !ok {
				t.Errorf("there is no package %s", name)
			}
			for _, dependency := range dependencies {
				if rule.only != "" && !slices.Contains(strings.Fields(rule.only), dependency) || slices.Contains(strings.Fields(rule.never), dependency) {
					t.Errorf("%s links %s", name, dependency)
				}
			}
		}
	}
}
