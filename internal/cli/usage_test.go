package cli

import (
	"context"
	"io"
	"path/filepath"
	"strings"
	"testing"
)

func TestUsageErrorsNameTheFlag(t *testing.T) {
	rows := expectSuccess(t, "example")
	inTempDir(t, "h.csv", rows, "held-1.csv", rows)
	here, _ := filepath.Abs(".")
	const fit = "fit h.csv --target price "
	for line, words := range map[string]string{
		fit + "--lr 0,1":                              `--lr takes a number, such as 0.1 or 1e-3, not "0,1"`,
		fit + "--max-steps 1e4":                       "--max-steps takes a whole number",
		fit + "--hidden 64x64":                        "such as 64,64",
		fit + "--intercept=no":                        "true or false",
		fit + "--l2 cv":                               "or auto",
		fit + "--wieghts area":                        "did you mean --weights?",
		fit + "--learning-rate 1":                     "did you mean --lr?",
		fit + "--validation 20%":                      "such as 0.2",
		fit + "--validation held-*.csv -o held-1.csv": "would replace",
		fit + "-o m --trace " + here + "/m":           "would replace",
		"predict m":                                   "DATA is missing",
		"minimize x^2 + y^2":                          `unexpected argument "+" after FORMULA; put quotes`,
		"example h.csv":                               "standard output",
		"example --rows -1":                           "--rows",
	} {
		expectFailure(t, exitBadUsage, strings.Fields(line), words)
	}
	expectFailure(t, exitBadData, strings.Fields(fit+"--standardize false"), `no file "false"`, "--intercept=false")
}

func TestInterruptedExampleExitsWith130(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if code := Run(ctx, []string{"example"}, io.Discard, io.Discard); code != exitInterrupted {
		t.Errorf("exited with %d", code)
	}
}

func TestVersionCommandMatchesFlag(t *testing.T) {
	if command, flag := expectSuccess(t, "version"), expectSuccess(t, "--version"); command != flag || !strings.Contains(flag, "kernels") {
		t.Errorf("got %q and %q", command, flag)
	}
}
