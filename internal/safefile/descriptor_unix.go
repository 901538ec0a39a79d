//go:build unix

package safefile

import (
	"os"
	"syscall"
)

// duplicate shares the descriptor's offset and append mode, which opening its path again would not.
func duplicate(descriptor int, name string) (*os.File, error) {
	copied, err := syscall.Dup(descriptor)
	if err != nil {
		return nil, err
	}
	return os.NewFile(uintptr(copied), name), nil
}
