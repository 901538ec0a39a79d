//go:build !mpi

package mpi

import (
	"fmt"
	"time"
)

// Join returns no world, and an error if this process is one of several.
func Join(l Launch, _ time.Duration) (World, error) {
	const build = "CC=mpicc go build -tags mpi ./cmd/descent"
	if l.Size <= 1 && l.Rank == 0 {
		return nil, nil
	}
	return nil, fmt.Errorf("this binary has no MPI, and was launched as several ranks, which would each do the whole job; build one that has with\n\n  %s\n\nor unset %s if the processes are separate jobs", build, l.Variable)
}
