package advice

import (
	"errors"
	"fmt"
	"io"
	"testing"
)

func FuzzRewriteRecoversAssignment(f *testing.F) {
	for _, value := range []string{"", "0.5", "a=1,k=2", "two words", `"`, `a\b`, "{Rate}", "}", "\n", "\xff", "é"} {
		f.Add(value)
	}
	f.Fuzz(func(t *testing.T, value string) {
		expected := NA.To(value)
		text := Rewrite(fmt.Sprintf("set %v.", expected), func(actual Assignment) string {
			if actual != expected {
				t.Errorf("got %#v, expected %#v", actual, expected)
			}
			return "it"
		})
		if text != "set it." {
			t.Errorf("%v was rewritten to %q", expected, text)
		}
	})
}

func TestInvalidMatchesErrOptionAndCause(t *testing.T) {
	err := fmt.Errorf("context: %w", Invalid(Start, "%v: %w", Start.To("a"), io.EOF))
	option, ok := errors.AsType[*OptionError](err)
	if !ok || option.Setting != Start || !errors.Is(err, ErrOption) || !errors.Is(err, io.EOF) {
		t.Errorf("got %#v", err)
	}
	if !Mentions(Start, err.Error()) || Mentions(Start, Starts.String(), Starts.To(2).String()) {
		t.Error("Mentions must match whole setting names")
	}
}
