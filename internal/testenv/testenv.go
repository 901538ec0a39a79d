// Package testenv finds the public data sets that tests check against.
package testenv

import (
	"os"
	"path/filepath"
	"testing"
)

// Data returns the path of a file under DESCENT_TESTDATA, and skips the test
// where that is unset.
func Data(t testing.TB, name string) string {
	t.Helper()
	dir := os.Getenv("DESCENT_TESTDATA")
	if dir == "" {
		t.Skip("set DESCENT_TESTDATA to the folder of public data sets to run this test")
	}
	return filepath.Join(dir, filepath.FromSlash(name))
}
