//go:build !unix

package safefile

import "os"

func duplicate(_ int, name string) (*os.File, error) {
	return os.OpenFile(name, os.O_WRONLY|os.O_APPEND, 0)
}
