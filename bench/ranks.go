package main

import (
	"encoding/json"
	"fmt"
	"os/exec"
	"slices"
	"strconv"
	"strings"
)

func init() { register("ranks", 13, twoRanks) }

// mpich runs ranks over TCP. The launcher listens on every interface, so it gets a network of its own.
var mpich = slices.Concat(
	[]string{"--map-root-user", "--net", "sh", "-c", `ip link set lo up; exec "$@"`, "sh"},
	strings.Fields("env MPIR_CVAR_NOLOCAL=1 UCX_TLS=tcp,self UCX_NET_DEVICES=lo mpiexec.mpich -launcher fork -hosts 127.0.0.1 -iface lo"))

// twoRanks times whole launches. The memory is that of the largest rank.
func twoRanks(s *suite) ([]comparison, error) {
	path, err := s.numericCSV(1_000_000)
	if err != nil {
		return nil, err
	}
	binary := s.path("descent-mpi")
	if output, err := exec.Command("env", "CC=mpicc.mpich", "go", "build", "-C", "..", "-tags", "mpi", "-o", binary, "./cmd/descent").CombinedOutput(); err != nil {
		return nil, fmt.Errorf("%w: %s", err, output)
	}
	on := func(name string, ranks int) contender {
		args := slices.Concat(mpich, []string{"-n", strconv.Itoa(ranks), binary, "fit", path, "--target", "y", "--threads", "1", "--json", "-o", s.path("model.safetensors")})
		return contender{name, func() (sample, error) {
			got, output, err := process("unshare", args...)
			var printed struct{ Loss float64 }
			if err == nil {
				err = json.Unmarshal(output, &printed)
			}
			got.Quality = printed.Loss
			return got, err
		}}
	}
	c, err := s.race(comparison{title: "CSV, 1M × 50, to a logistic model on two one-thread MPICH ranks over TCP; whole launch", target: 1.7, quality: "loss"},
		on("two ranks", 2), on("one rank", 1))
	return []comparison{c}, err
}
