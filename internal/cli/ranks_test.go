package cli

import (
	"bytes"
	"compress/gzip"
	"context"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/descent/descent/internal/cluster"
	"github.com/descent/descent/internal/cluster/clustertest"
)

// runOnRanks runs a command line on ranks that are goroutines. All share one output, so that any but the first would show in it.
func runOnRanks(t *testing.T, ranks int, args ...string) commandResult {
	t.Helper()
	return runOnRanksWithContexts(t, ranks, func(int) context.Context { return t.Context() }, args...)
}

func runOnRanksWithContexts(t *testing.T, ranks int, ctx func(rank int) context.Context, args ...string) commandResult {
	t.Helper()
	var stdout, stderr bytes.Buffer
	codes := make([]int, ranks)
	clustertest.Launch(ranks, func(transport cluster.Transport) {
		var err error
		if codes[transport.Rank()], err = runRank(ctx(transport.Rank()), transport, args, &stdout, &stderr, false); err != nil {
			t.Error(err)
		}
	})
	if slices.Min(codes) != slices.Max(codes) {
		t.Errorf("%q: the ranks exited with %v", args, codes)
	}
	return commandResult{codes[0], stdout.String(), stderr.String()}
}

func jsonOnRanks(t *testing.T, ranks int, args ...string) *resultJSON {
	t.Helper()
	got := runOnRanks(t, ranks, append(args, "--json")...)
	if got.code != exitOK || !strings.Contains(got.stdout, fmt.Sprintf(`"ranks": %d`, ranks)) {
		t.Fatalf("%q on %d ranks exited with %d: %s%s", args, ranks, got.code, got.stderr, got.stdout)
	}
	return decodeResult(t, got.stdout)
}

const shardHeader = "id,a,b,big,late,step,day,city,w,y,sold,kind,count,decay\n"

// shardRows are sorted by city, so that shares differ in their levels, classes and ranges.
func shardRows(n int) (rows []string) {
	random := rand.New(rand.NewPCG(1, 2))
	for i := range n {
		a, b, city := random.NormFloat64(), random.NormFloat64(), 5*i/n
		z := a - b/2 + float64(city%3)/2
		late, second := "", fmt.Sprintf("%.4f", b)
		if i > n*4/5 {
			late = fmt.Sprintf("%.3f", 5000+random.Float64())
		}
		if i%17 == 3 {
			second = "NA"
		}
		sold := map[bool]string{true: "yes", false: "no"}[z+2*random.NormFloat64() > 0]
		rows = append(rows, fmt.Sprintf("%d,%.4f,%s,%.2f,%s,%d,2024-%02d-%02d,%s,%d,%.4f,%s,%c,%d,%.5f\n",
			i, a, second, 1e6+random.Float64(), late, 7*i/n, 1+random.IntN(12), 1+random.IntN(28), []string{"Oslo", "Lima", "Bern", "Kyiv", "Baku"}[city],
			1+i%3, z+a*a/2+random.NormFloat64()/4, sold, 'p'+int(min(max(z+2*random.NormFloat64()+1, 0), 2)), int(math.Exp(z/2)*2*random.Float64()), 3*math.Exp(-a/2)+random.NormFloat64()/10))
	}
	return rows
}

func sparseShardRows(n, features int) string {
	random := rand.New(rand.NewPCG(3, 4))
	var text strings.Builder
	for i := range n {
		class := 2*i/n*2 - 1 // sorted by label
		fmt.Fprint(&text, class)
		for j := random.IntN(3); j < features; j += 1 + random.IntN(features/5) {
			fmt.Fprintf(&text, " %d:%.2f", 3*j, random.NormFloat64()+float64(class*(j%3-1))/3)
		}
		text.WriteByte('\n')
	}
	return text.String()
}

// writeShards makes whole.csv, and the same rows as uneven parts: one is empty, one has only a
// header, one is compressed, and one has another delimiter and its first two columns swapped.
func writeShards(t *testing.T, n int) {
	t.Helper()
	rows := shardRows(n)
	part := func(from, to int) string { return shardHeader + strings.Join(rows[from:to], "") }
	var compressed bytes.Buffer
	w := gzip.NewWriter(&compressed)
	_, _ = w.Write([]byte(part(n/10, n/2)))
	w.Close()
	var swapped string
	for line := range strings.Lines(part(n-n/20, n)) {
		cells := strings.Split(line, ",")
		cells[0], cells[1] = cells[1], strings.ToUpper(cells[0])
		swapped += strings.Join(cells, "\t")
	}
	inTempDir(t, "whole.csv", part(0, n), "part-0", "", "part-1", part(0, n/10), "part-2", compressed.String(), "part-3", shardHeader,
		"part-4", part(n/2, n-n/20), "part-5", swapped, "narrow.svm", sparseShardRows(2000, 60), "wide.svm", sparseShardRows(1500, 4000))
}

func TestRanksReachTheLossOfOneProcess(t *testing.T) {
	writeShards(t, 3000)
	const others = "--ignore y,sold,kind,count,decay "
	for _, flags := range []string{
		"--target y", "--target y --weights w --offset a", "--target y --method exact", "--target y --l1 0.01", "--target y --l2 auto", "--target y --l1 auto", "--target sold --l2 auto",
		"--target y --loss huber", "--target y --loss quantile --quantile 0.8", "--target y --validation 0.2", "--target y --validation part-[14]",
		"--target y --method momentum --batch 2 --epochs 1 --lr 0.001", "--target y --batch 64 --epochs 3", "--target y --method lbfgs --l2 0.1",
		"--target sold", "--target sold --loss squared-hinge", "--target kind", "--target count --loss poisson", "--target w --loss softmax",
		"--target city --features a,step", "--target count --loss negative-binomial", "--target count --loss tweedie", "--target w --loss gamma",
		"--formula count~exp(c+k*a) --start c=0,k=0 --loss negative-binomial",
		"--formula decay~c*exp(-k*a) --start c=1,k=1", "--formula decay~c*exp(-k*a) --start c=1,k=1 --loss huber --starts 3",
		"--formula log(w)~c+k*b --start c=1,k=1 --batch 16 --epochs 2",
	} {
		if !strings.Contains(flags, "--f") {
			flags = others + flags
		}
		args := strings.Fields(flags)
		expected := runJSON(t, append([]string{"fit", "whole.csv"}, args...)...)
		for ranks, data := range map[int]string{1: "part-*", 2: "whole.csv", 3: "part-*"} {
			got := jsonOnRanks(t, ranks, append([]string{"fit", data}, args...)...)
			description := fmt.Sprintf("%s on %d ranks:", flags, ranks)
			expectClose(t, description+" the loss", got.Loss, expected.Loss, 1e-7)
			expectClose(t, description+" the validation loss", got.ValidationLoss, expected.ValidationLoss, 1e-7)
			expectClose(t, description+" a standard error", got.StdErrors["b"]+got.StdErrors["k"], expected.StdErrors["b"]+expected.StdErrors["k"], 1e-4)
			if got.Rows != expected.Rows || len(got.Params) != len(expected.Params) || data == "whole.csv" && !slices.Equal(got.Notes, expected.Notes) {
				t.Errorf("%s got %+v, expected %+v", description, got, expected)
			}
		}
	}
}

func TestRanksFitSparseAndSampledData(t *testing.T) {
	writeShards(t, 70_000)
	for _, line := range []string{
		"narrow.svm", "wide.svm", "wide.svm --l1 0.003", "narrow.svm --method adagrad --batch 100 --epochs 2",
		"part-* --target sold --ignore y,kind", "part-* --target y --features a,b,city --loss huber",
	} {
		args := append([]string{"fit"}, strings.Fields(line)...)
		expectClose(t, line, jsonOnRanks(t, 3, args...).Loss, runJSON(t, args...).Loss, 1e-7)
	}
}

func TestRanksFitWideDenseData(t *testing.T) {
	random := rand.New(rand.NewPCG(5, 6))
	var text strings.Builder
	for range 90 {
		first := random.IntN(99)
		fmt.Fprint(&text, first+random.IntN(20), ",", first)
		for range 2600 {
			fmt.Fprint(&text, ",", random.IntN(99))
		}
		text.WriteByte('\n')
	}
	inTempDir(t, "wide.csv", text.String())
	for _, penalty := range []string{"--l1=2", "--l2=1"} {
		args := []string{"fit", "wide.csv", "--header=no", "--target=1", penalty}
		expectClose(t, penalty, jsonOnRanks(t, 3, args...).Loss, runJSON(t, args...).Loss, 1e-7)
	}
}

func TestRanksAgreeThatNAIsACountry(t *testing.T) {
	lines := []string{"x,country"}
	for i := range 90_000 {
		lines = append(lines, fmt.Sprint(i%7, ",", []string{"Chile", "NE", "NA"}[i/30_000]))
	}
	inTempDir(t, "sorted.csv", strings.Join(lines, "\n"))
	if got := jsonOnRanks(t, 4, "fit", "sorted.csv", "--target", "country"); got.Rows != 90_000 {
		t.Errorf("fitted %d rows: %q", got.Rows, got.Notes)
	}
}

func TestRanksWithoutRows(t *testing.T) {
	inTempDir(t, "tiny.csv", shardHeader+strings.Join(shardRows(12), ""))
	for _, flags := range []string{"--target y --features a,city", "--target y --features a --method exact", "--target sold --features a --l2 0.1 --batch 2 --epochs 2", "--formula y~c*a --start c=1", "--target y --features a --hidden 4 --epochs 3"} {
		args := append([]string{"fit", "tiny.csv"}, strings.Fields(flags)...)
		expectClose(t, flags, jsonOnRanks(t, 4, args...).Loss, runJSON(t, args...).Loss, 1e-4)
	}
}

func TestRanksTrainTheNetworksOfOneProcess(t *testing.T) {
	writeShards(t, 3000)
	if err := os.WriteFile("text.txt", []byte(strings.Repeat("the quick brown fox jumps over the lazy dog\n", 60)), 0o644); err != nil {
		t.Fatal(err)
	}
	for _, line := range []string{
		"fit part-* --target y --features a,b,city,big --weights w --hidden 16 --epochs 4", "fit part-* --target kind --features a,b --hidden 8 --epochs 2 --batch 2",
		"fit narrow.svm --hidden 8 --epochs 2", "fit wide.svm --hidden 8 --epochs 2 --batch 4",
		"lm train text.txt --layers 1 --heads 2 --width 16 --context 8 --steps 30 --batch 2",
	} {
		args := strings.Fields(line)
		got, expected := jsonOnRanks(t, 3, args...), runJSON(t, args...)
		expectClose(t, line, got.Loss, expected.Loss, 0.01)
		expectClose(t, line+", held out,", got.ValidationLoss, expected.ValidationLoss, 0.01)
	}
}

func TestRanksPrintAndSaveWhatOneProcessDoes(t *testing.T) {
	writeShards(t, 3000)
	args := strings.Fields("fit whole.csv --target sold --ignore y,kind --validation 0.2 --trace steps.csv")
	elapsed := regexp.MustCompile(`, in \S+ s`)
	withoutTime := func(page string) string { return elapsed.ReplaceAllString(page, "") }
	expected, expectedScore := expectSuccess(t, args...), runJSON(t, "eval", "model.safetensors", "whole.csv")
	os.Remove("model.safetensors")
	if got := runOnRanks(t, 3, args...); withoutTime(got.stdout) != withoutTime(expected) {
		t.Errorf("got\n%s%s\nexpected\n%s", got.stdout, got.stderr, expected)
	}
	expectClose(t, "the saved model's loss", runJSON(t, "eval", "model.safetensors", "part-*").Loss, expectedScore.Loss, 1e-9)
	if whole, parts := expectSuccess(t, "predict", "model.safetensors", "whole.csv"), expectSuccess(t, "predict", "model.safetensors", "part-1", "part-[2-9]"); whole != parts {
		t.Error("the predictions for the parts are not those for the whole")
	}
}

func TestRanksFailTogetherWithOneMessage(t *testing.T) {
	rows := shardRows(3000)
	rows[2500], rows[1500] = "x"+rows[2500], strings.Replace(rows[1500], ",", ",oops", 1)
	inTempDir(t, "bad.csv", shardHeader+strings.Join(rows, ""), "good.csv", shardHeader+strings.Join(rows[:1000], ""), "other.csv", "a,b\n1,2\n", "wide.svm", sparseShardRows(500, 4000))
	for line, expected := range map[string]commandResult{
		"fit bad.csv --target y":                                              {code: exitBadData, stderr: `bad.csv: line 1502, column 2 ("a")`},
		"fit good.csv other.csv --target y":                                   {code: exitBadData, stderr: `no column "id"`},
		"fit good.csv wide.svm --target y":                                    {code: exitBadData, stderr: "LIBSVM"},
		"fit good.csv good.* --target y":                                      {code: exitBadData, stderr: "twice"},
		"fit none-* --target y":                                               {code: exitBadData, stderr: "no file matches"},
		"fit - --target y":                                                    {code: exitBadData, stderr: "cannot share"},
		"fit good.csv --target y -o none/m":                                   {code: exitBadData, stderr: "cannot write"},
		"fit good.csv --target none":                                          {code: exitBadUsage, stderr: "no column"},
		"fit wide.svm --epochs 1":                                             {code: exitBadUsage, stderr: "across ranks"},
		"fit good.csv --target y --lr 50":                                     {code: exitNotConverged, stderr: "diverged"},
		"fit good.csv --formula log(y)~c --start c=1":                         {code: exitBadData, stderr: "undefined"},
		"fit good.csv --target y --hidden 8 --epochs 1000000 --max-time 30ms": {code: exitNotConverged, stderr: "time limit"},
	} {
		got := runOnRanks(t, 3, strings.Fields(line)...)
		if got.code != expected.code || !strings.Contains(got.stderr, expected.stderr) || strings.Count(got.stderr, "descent:") != 1 {
			t.Errorf("%s exited with %d: %s", line, got.code, got.stderr)
		}
	}
}

func TestRanksResumeAtAnotherCount(t *testing.T) {
	writeShards(t, 3000)
	for flags, tolerance := range map[string]float64{
		"--target sold --ignore y,kind --method lbfgs":                        1e-7,
		"--target y --features a,b,late --loss huber --batch 32 --epochs 2":   1e-7,
		"--target y --features a,b,city --l1 0.01 --method fista":             1e-7,
		"--target y --features a,b --l1 0.01 --standardize=false --method gd": 1e-7,
		"--formula decay~c*exp(-k*a) --start c=1,k=1 --method lbfgs":          1e-7,
		"--target y --features a,b,city --hidden 8 --epochs 3":                0.01,
	} {
		args := strings.Fields("fit part-* " + flags)
		expected := runJSON(t, args...)
		os.Remove("run.ckpt")
		args = append(args, "--checkpoint", "run.ckpt", "--resume")
		if got := runOnRanks(t, 3, append(args, "--max-steps", "2")...); got.code != exitNotConverged {
			t.Fatalf("%s exited with %d: %s", flags, got.code, got.stderr)
		}
		trace := runOnRanks(t, 2, append(args, "--trace", "-")...)
		if lines := strings.Split(trace.stdout, "\n"); trace.code != exitOK || !strings.HasPrefix(lines[1], "2,") {
			t.Errorf("%s did not go on from step 2: %.200s%s", flags, trace.stdout, trace.stderr)
			continue
		}
		expectClose(t, flags, jsonOnRanks(t, 2, args...).Loss, expected.Loss, tolerance)
		expectClose(t, flags+", in one process,", runJSON(t, args...).Loss, expected.Loss, tolerance)
	}
}

func TestAnInterruptOnOneRankStopsAllAndSaves(t *testing.T) {
	writeShards(t, 500)
	args := strings.Fields("fit whole.csv --target y --features a,b --hidden 8 --epochs 100 --checkpoint run.ckpt --threads 1")
	got := runOnRanksWithContexts(t, 3, func(rank int) context.Context {
		if rank == 2 {
			return newCountdownContext(t, 300)
		}
		return t.Context()
	}, args...)
	if _, err := os.Stat("run.ckpt"); got.code != exitInterrupted || err != nil {
		t.Fatalf("exited with %d, and %v: %s", got.code, err, got.stderr)
	}
	jsonOnRanks(t, 2, append(args, "--resume")...)
}
