package cli

import (
	"flag"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/descent/descent/internal/tensorfile"
)

var writeFixtures = flag.Bool("write-fixtures", false, "write the fixtures of the current format, which must not exist yet")

const (
	fixtureRoot    = "../../model/testdata"
	checkpointStep = "5"
)

// fixtures lists the files that released versions wrote, which must never be
// regenerated. Each model was written by its command, and each checkpoint by the
// same command with --max-steps 5. evalLoss is the model's loss on its training
// file, and finalLoss the one that the whole run reached.
var fixtures = []struct {
	directory, name, command string
	evalLoss, finalLoss      float64
}{
	{"v1", "linear", "fit houses.csv --target sold --features area,viewings,district", 0.582496226, 0.582496226},
	{"v1", "batches", "fit houses.csv --target district --l2 0.01 --method adam --batch 20 --epochs 10", 1.266803802, 1.268754033},
	{"v1", "sparse", "fit houses.svm --l2 0.01 --epochs 10", 0.57827448, 0.6027974417},
	{"v1", "network", "fit houses.csv --target price --hidden 8,4 --epochs 10", 2060322995, 1588956715},
	{"v1", "formula", "fit houses.csv --formula price~a*area^b --start a=1,b=1", 510604694.9, 510604694.9},
	{"v1", "lm", "lm train houses.csv --layers 1 --heads 2 --width 8 --context 8 --steps 20", 0, 2.682670855},
	{"v1-messy", "linear", "fit messy.csv --target y --method lbfgs", 0.9957424891, 0.9957424891},
	{"v1-messy", "classes", "fit messy.csv --target outcome --l2 0.1 --method adam --batch 10 --epochs 10", 0.6374790276, 0.6410097728},
	{"v2", "linear", "fit houses.csv --target sold --features area,viewings,district", 0.582496226, 0.582496226},
	{"v2", "batches", "fit houses.csv --target district --l2 0.01 --method adam --batch 20 --epochs 10", 1.263566457, 1.265696539},
	{"v2", "sparse", "fit houses.svm --l2 0.01 --epochs 10", 0.57827448, 0.6027974417},
	{"v2", "network", "fit houses.csv --target price --hidden 8,4 --epochs 10", 2217679389, 1784418421},
	{"v2", "formula", "fit houses.csv --formula price~a*area^b --start a=1,b=1", 510604694.9, 510604694.9},
	{"v2", "lm", "lm train houses.csv --layers 1 --heads 2 --width 8 --context 8 --steps 20", 0, 2.682670855},
	{"v2", "messy-linear", "fit messy.csv --target y --method lbfgs", 0.1786578203, 0.09098864503},
	{"v2", "messy-classes", "fit messy.csv --target outcome --l2 0.1 --method adam --batch 10 --epochs 10", 0.922846348, 0.9402203449},
	{"v2-terms", "terms", "fit houses.csv --formula log(price)~district*sold+C(district,ref=hills):log(area)+ns(age,3)+poly(rooms,2)+offset(log(area)) --method lbfgs", 0.003314358738, 0.003257908514},
	{"v2-terms", "exposure", "fit houses.csv --target viewings --features district,age --exposure area --loss tweedie --tweedie-power 1.2 --method lbfgs", 0.5567391571, 0.5494337938},
	{"v2-terms", "text", "fit reviews.csv --target liked --l2 0.01 --method lbfgs", 0.3330085584, 0.4419213299},
}

func currentFixtureDirectory() string { return "v" + strconv.Itoa(tensorfile.Version) }

// TestWriteFixtures takes the data files from the latest earlier format that has each.
func TestWriteFixtures(t *testing.T) {
	if !*writeFixtures {
		t.Skip("it needs -write-fixtures")
	}
	directory := filepath.Join(fixtureRoot, currentFixtureDirectory())
	if err := os.Mkdir(directory, 0o755); err != nil {
		t.Fatal(err)
	}
	t.Chdir(directory)
	for _, f := range fixtures {
		if f.directory != currentFixtureDirectory() {
			continue
		}
		args := strings.Fields(f.command)
		dataName := args[1]
		if args[0] == "lm" {
			dataName = args[2]
		}
		if copies, _ := filepath.Glob("../v*/" + dataName); len(copies) > 0 {
			if err := os.WriteFile(dataName, readFile(t, copies[len(copies)-1]), 0o644); err != nil {
				t.Fatal(err)
			}
		}
		expectSuccess(t, append(args, "-o", f.name+".safetensors")...)
		runCommand(t, append(args, "-o", os.DevNull, "--checkpoint", f.name+".checkpoint", "--max-steps", checkpointStep)...)
	}
}

func TestFixturesOpenAndResume(t *testing.T) {
	for _, f := range fixtures {
		t.Run(f.directory+"/"+f.name, func(t *testing.T) {
			directory, err := filepath.Abs(filepath.Join(fixtureRoot, f.directory))
			inTempDir(t)
			if err != nil || os.CopyFS(".", os.DirFS(directory)) != nil {
				t.Fatal("cannot copy", directory)
			}
			model, args := f.name+".safetensors", strings.Fields(f.command)
			expectSuccess(t, "inspect", model)
			if args[0] != "lm" {
				expectClose(t, "the model's loss", runJSON(t, "eval", model, args[1]).Loss, f.evalLoss, 1e-5)
			} else if text := expectSuccess(t, "lm", "generate", model, "--prompt", "17,", "--length", "20"); len(text) != len("17,")+20+1 {
				t.Errorf("generated %q", text)
			}
			args = append(args, "--checkpoint", f.name+".checkpoint", "--resume")
			resumed := runJSON(t, append(args, "--trace", "trace.csv")...)
			expectClose(t, "the resumed run's loss", resumed.Loss, f.finalLoss, 1e-3)
			if trace := string(readFile(t, "trace.csv")); !strings.HasPrefix(strings.Split(trace, "\n")[1], checkpointStep+",") {
				t.Errorf("the run did not resume from step %s:\n%.200s", checkpointStep, trace)
			}
		})
	}
}

// The first resumed run rewrites the checkpoint in the current format.
func TestFormat1CheckpointResumesTwice(t *testing.T) {
	directory := filepath.Join(fixtureRoot, "v1-messy")
	inTempDir(t, "messy.csv", string(readFile(t, directory+"/messy.csv")), "checkpoint", string(readFile(t, directory+"/linear.checkpoint")))
	args := strings.Fields("fit messy.csv --target y --method lbfgs --checkpoint checkpoint --resume")
	if got := runCommand(t, append(args, "--max-steps", "10")...); got.code != exitNotConverged {
		t.Fatalf("exit %d: %s", got.code, got.stderr)
	}
	expectClose(t, "the final loss", runJSON(t, args...).Loss, 0.9957424891, 1e-8)
	expectClose(t, "the loss of the saved model", runJSON(t, "eval", "model.safetensors", "messy.csv").Loss, 0.9957424891, 1e-8)
}
