package machine

import (
	"os"
	"runtime"
	"strings"
)

// processCount is how many processes of this job share the machine's memory.
var processCount = 1

// DivideAmong limits this process to its part of cores and memory that are shared by the given
// numbers of processes. Call it before any work starts.
func DivideAmong(cores, memory int) {
	processCount = memory
	if cores > 1 && os.Getenv("GOMAXPROCS") == "" {
		runtime.GOMAXPROCS(max(1, runtime.GOMAXPROCS(0)/cores))
	}
}

// AllowedCores lists the cores that this process may run on, on Linux.
func AllowedCores() string {
	status, _ := os.ReadFile("/proc/self/status")
	_, rest, _ := strings.Cut(string(status), "Cpus_allowed_list:")
	cores, _, _ := strings.Cut(rest, "\n")
	return cores
}
