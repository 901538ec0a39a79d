// Command bench times descent beside its peers, interleaved in one run.
//
//	go run . [-python PATH] [-page ../docs/benchmarks.md] [WORKLOAD...]
package main

import (
	"cmp"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"slices"
)

// A workload sets up one problem and races contenders on it.
type workload struct {
	name  string // on the command line
	order int    // on the page
	run   func(*suite) ([]comparison, error)
}

var workloads []workload

func register(name string, order int, run func(*suite) ([]comparison, error)) {
	workloads = append(workloads, workload{name, order, run})
}

func main() {
	s := &suite{}
	flag.StringVar(&s.python, "python", cmp.Or(os.Getenv("DESCENT_PYTHON"), "python3"), "the Python that has the peers")
	flag.StringVar(&s.dir, "dir", filepath.Join(os.TempDir(), "descent-bench"), "where generated data is kept between runs")
	flag.IntVar(&s.rounds, "rounds", 5, "runs of each contender, of which the fastest counts")
	flag.BoolVar(&s.oursOnly, "ours", false, "run no peers")
	page := flag.String("page", "", "a page whose rows to replace with the results")
	flag.Parse()
	if err := run(s, flag.Args(), *page); err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func run(s *suite, names []string, page string) error {
	slices.SortFunc(workloads, func(a, b workload) int { return cmp.Or(a.order-b.order, cmp.Compare(a.name, b.name)) })
	var known []string
	for _, w := range workloads {
		known = append(known, w.name)
	}
	for _, name := range names {
		if !slices.Contains(known, name) {
			return fmt.Errorf("unknown workload %q; choose from %v", name, known)
		}
	}
	if err := os.MkdirAll(s.dir, 0o755); err != nil {
		return err
	}
	fmt.Print(tableHeader)
	for _, w := range workloads {
		if len(names) > 0 && !slices.Contains(names, w.name) {
			continue
		}
		comparisons, err := w.run(s)
		if s.stopPeers(); err != nil {
			return fmt.Errorf("%s: %w", w.name, err)
		}
		rows := formatRows(w.name, comparisons)
		if fmt.Print(rows); page != "" {
			if err := updatePage(page, known, w.name, rows); err != nil {
				return err
			}
		}
	}
	return nil
}
