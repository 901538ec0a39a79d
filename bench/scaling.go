package main

import (
	"bufio"
	"cmp"
	"fmt"
	"os"
	"slices"
	"strings"
)

func init() { register("scaling", 30, scaling) }

// scaledFits are the flags of every kind of fit. Those without a target read LIBSVM.
var scaledFits = []string{
	"--target q", "--target b", "--target k", "--target n --loss poisson", "--target q --loss huber", "--target q --loss quantile",
	"--target b --loss squared-hinge", "--target k --loss squared-hinge", "--target q --weights n", "--target b --validation 0.2",
	"--target b --l1 1e-3", "--target b --l2 1e-3", "--target q --l1 auto", "--target b --l1 auto", "--target b --l2 auto",
	"--target q --method exact", "--target q --method gd", "--target q --method momentum", "--target q --method nesterov",
	"--target q --method adaptive-gd", "--target q --method lbfgs", "--target q --method fista --l1 1e-3", "--target q --method adagrad",
	"--target q --method rmsprop", "--target q --method adam", "--target q --method adamw", "--target q --method muon", "--target q --method prodigy",
	"--target b --batch 1", "--target b --batch 32", "--target b --epochs 1", "--target b --max-memory 64MiB",
	"--target q --hidden 32,32", "--target k --hidden 32,32 --epochs 2", "--formula q~a*x0+b*exp(c*x1) --start a=1,b=1,c=0.1",
	"", "--l2 1e-5", "--l1 1e-4", "--epochs 1", "--hidden 16 --epochs 1",
}

// A growth is how much more ten times the rows cost.
type growth struct {
	flags        string
	large        entry
	time, memory float64
}

// scaling gives the fits whose time and memory grow most with ten times the rows.
func scaling(s *suite) ([]comparison, error) {
	var growths []growth
	for _, flags := range scaledFits {
		small, err := s.scaledFit(flags, 1)
		if err != nil {
			return nil, err
		}
		large, err := s.scaledFit(flags, 10)
		if err != nil {
			return nil, err
		}
		g := growth{flags, large, large.Seconds / small.Seconds, float64(large.Bytes) / float64(small.Bytes)}
		fmt.Fprintf(os.Stderr, "%s: %.3g× the time, %.3g× the memory\n", flags, g.time, g.memory)
		growths = append(growths, g)
	}
	worst := func(what string, of func(growth) float64, limit int) comparison {
		g := slices.MaxFunc(growths, func(a, b growth) int { return cmp.Compare(of(a), of(b)) })
		title := fmt.Sprintf("Of %d kinds of fit, the one whose %s grows most with ten times the rows (limit %d×): `%s`", len(growths), what, limit, cmp.Or(g.flags, "LIBSVM"))
		g.large.Quality = float64(int(10*of(g)+0.5)) / 10
		return comparison{title: title, quality: "growth", ours: g.large}
	}
	return []comparison{
		worst("time", func(g growth) float64 { return g.time }, 12),
		worst("memory", func(g growth) float64 { return g.memory }, 11),
	}, nil
}

func (s *suite) scaledFit(flags string, times int) (entry, error) {
	path, err := s.zipf(fmt.Sprintf("zipf-%d.svm", times), 20_000*times, 1)
	if strings.Contains(flags, "--target") || strings.Contains(flags, "--formula") {
		path, err = s.generate(fmt.Sprintf("targets-%d.csv", times), func(w *bufio.Writer) error { return writeTargets(w, 50_000*times) })
		for _, target := range []string{"q", "b", "k", "n"} {
			if !strings.Contains(flags+" ", " "+target+" ") && !strings.Contains(flags, "--formula") {
				flags += " --ignore " + target
			}
		}
	}
	if err != nil {
		return entry{}, err
	}
	c, err := s.race(comparison{}, s.fit(path, strings.Fields(flags)...))
	return c.ours, err
}

// writeTargets writes 20 numbers and a text column, and then a quantity, a label, a class and a count.
func writeTargets(w *bufio.Writer, rows int) error {
	g, x := newGenerator(20, 0.5), make([]float32, 20)
	for j := range x {
		fmt.Fprintf(w, "x%d,", j)
	}
	_, err := fmt.Fprintln(w, "group,q,b,k,n")
	for i := 0; i < rows && err == nil; i++ {
		group := g.random.IntN(4)
		signal := g.row(x) + float64(group)/4
		for _, v := range x {
			fmt.Fprintf(w, "%.4f,", v)
		}
		_, err = fmt.Fprintf(w, "g%d,%.4f,%v,c%v,%v\n", group, g.quantity(signal), g.label(signal), classes(5)(g, signal), g.count(signal))
	}
	return err
}
