package cli

import (
	"os"
	"strings"
	"testing"
)

const couplet = "Étoile du soir,\nveille sur nous.\n"

func trainTiny(args ...string) []string {
	return append(strings.Fields("lm train --layers 1 --width 32 --context 24 --steps 150"), args...)
}

func TestLMTrainsAndGenerates(t *testing.T) {
	text := strings.Repeat(couplet, 300)
	inTempDir(t, "plain.txt", text, "windows.txt", "\ufeff"+strings.ReplaceAll(text, "\n", "\r\n"))
	plain := runJSON(t, trainTiny("plain.txt")...)
	if plain.Status != "completed" || plain.Steps != 150 || plain.Rows != 8910 || plain.ValidationLoss <= 0 || plain.ValidationLoss > 0.2 {
		t.Errorf("got %+v", plain)
	}
	if windows := runJSON(t, trainTiny("windows.txt", "--threads", "1")...); windows.ValidationLoss != plain.ValidationLoss {
		t.Errorf("a byte-order mark and CRLF change the validation loss from %v to %v", plain.ValidationLoss, windows.ValidationLoss)
	}
	if got := expectSuccess(t, "lm", "generate", "model.safetensors", "--prompt", "Étoile", "--length", "26", "--top-k", "1"); got != couplet {
		t.Errorf("generated %q", got)
	}
	if got := runCommand(t, "lm", "generate", "model.safetensors", "--prompt", "Zut"); got.code != exitBadData || got.stdout != "" || !strings.Contains(got.stderr, "'Z'") {
		t.Errorf("an unknown character gives %+v", got)
	}
	expectFailure(t, exitBadUsage, []string{"lm", "generate", "model.safetensors", "--temperature", "-1"}, "temperature")
}

func TestLMValidationChoices(t *testing.T) {
	inTempDir(t, "text.txt", strings.Repeat(couplet, 100), "other.txt", "quite unlike it\n")
	if none := runJSON(t, trainTiny("text.txt", "--validation", "0")...); none.Rows != 3300 || none.ValidationLoss != 0 {
		t.Errorf("without validation: %+v", none)
	}
	if half := runJSON(t, trainTiny("text.txt", "--validation", "0.5")...); half.Rows != 1650 {
		t.Errorf("with half held out: %+v", half)
	}
	if other := runJSON(t, trainTiny("text.txt", "--validation", "other.txt", "--patience", "1")...); other.Rows != 3300 || other.ValidationLoss < 3 || other.Steps == 150 {
		t.Errorf("with another text: %+v", other)
	}
}

func TestLMRefusals(t *testing.T) {
	inTempDir(t, "text.txt", strings.Repeat(couplet, 100), "latin1.txt", "un\ncaf\xe9\n", "empty.txt", "")
	expectFailure(t, exitBadData, trainTiny("latin1.txt"), "latin1.txt", "line 2")
	expectFailure(t, exitBadData, trainTiny("empty.txt"), "empty.txt")
	expectFailure(t, exitBadData, trainTiny("text.txt", "--validation", "missing.txt"), "missing.txt")
	expectFailure(t, exitBadData, trainTiny("text.txt", "--layers", "256", "--width", "16384"), "too large")
	expectFailure(t, exitBadUsage, trainTiny("text.txt", "--heads", "3"), "multiple")
	expectFailure(t, exitBadUsage, trainTiny("text.txt", "--steps", "0"), "--steps")
	expectFailure(t, exitBadUsage, trainTiny("text.txt", "-o", "text.txt"), "replace")
	expectFailure(t, exitBadUsage, []string{"lm", "tran"}, "tran")
	expectFailure(t, exitNotConverged, trainTiny("text.txt", "--method", "gd", "--lr", "1e6"), "diverged")
	expectFailure(t, exitBadData, []string{"lm", "generate", "text.txt"}, "text.txt")
	if _, err := os.Stat("model.safetensors"); err == nil {
		t.Error("a failed run wrote a model")
	}
}
