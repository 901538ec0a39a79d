// Package mpi binds the system's MPI library, in a build with the tag mpi.
package mpi

import (
	"errors"
	"os"
	"strconv"

	"github.com/descent/descent/internal/cluster"
)

// ErrTimedOut reports an exchange that some rank never joined.
var ErrTimedOut = errors.New("some rank has not answered")

// A World is this process's membership of an MPI job. Only the goroutine that joined may use it.
type World interface {
	cluster.Transport
	// Finalize leaves a job in which every rank does the same.
	Finalize()
	// Abort ends every rank, with an exit code.
	Abort(code int)
}

// A Launch is what a launcher's environment says of the job.
type Launch struct {
	Variable   string // the environment variable that identifies the launcher; empty if no launcher started this process
	Rank, Size int    // Size is 0 if only MPI can tell
}

// DetectLaunch reads the environment of Open MPI, of MPICH and its relatives, of srun and of PMIx.
func DetectLaunch() Launch {
	for _, names := range [][2]string{
		{"OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_RANK"}, {"PMI_SIZE", "PMI_RANK"}, {"SLURM_STEP_NUM_TASKS", "SLURM_PROCID"},
	} {
		if size, err := strconv.Atoi(os.Getenv(names[0])); err == nil && size > 0 {
			rank, _ := strconv.Atoi(os.Getenv(names[1]))
			return Launch{names[0], rank, size}
		}
	}
	if rank, err := strconv.Atoi(os.Getenv("PMIX_RANK")); err == nil {
		return Launch{Variable: "PMIX_RANK", Rank: rank}
	}
	return Launch{}
}
