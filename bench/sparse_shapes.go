package main

import (
	"bufio"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
)

func init() { register("sparse-shapes", 22, sparseShapes) }

// sparseShapes sets our whole process beside scikit-learn's fit alone.
func sparseShapes(s *suite) ([]comparison, error) {
	const rows = 50_000
	var comparisons []comparison
	for _, c := range []struct {
		title, flags string
		draw         func(*generator, float64) float64
		peers        []rival
	}{
		{"LIBSVM, 50,000 × 100,000, logistic lasso", "--l1 1e-4", label, []rival{{"liblinear", "logistic_lasso"}}},
		{"The same, lasso", "--l1 1e-4", quantity, []rival{{"coordinate descent", "lasso"}}},
		{"The same, squared hinge", "--loss squared-hinge --l2 2e-5", label, []rival{{"LinearSVC", "squared_hinge"}}},
		{"The same, softmax of 20 classes", "--loss softmax --l2 2e-5", classes(20), []rival{{"SAGA", "softmax_saga"}}},
	} {
		path, err := s.generate(c.peers[0].function+".svm", func(w *bufio.Writer) error { return writeWords(w, rows, c.draw) })
		if err != nil {
			return nil, err
		}
		result, err := s.race(comparison{title: c.title, quality: "loss"}, s.fit(path, strings.Fields(c.flags)...), s.peer("sparse.py", path).calls(c.peers)...)
		if s.stopPeers(); err != nil {
			return nil, err
		}
		comparisons = append(comparisons, result)
	}
	path, err := s.generate("levels.csv", func(w *bufio.Writer) error { return writeLevels(w, 1_000_000) })
	if err != nil {
		return nil, err
	}
	levels, err := s.race(comparison{title: "CSV of 1M rows with 50,000 levels, ridge; the peer reads it too", quality: "loss"},
		s.fit(path, "--target", "y", "--l2", "1e-6", "--standardize=false"), s.peer("sparse.py", path).call("polars + Ridge", "levels"))
	return append(comparisons, levels), err
}

// zipfRank draws a rank below n with a chance close to 1/rank.
func zipfRank(random *rand.Rand, n int) int {
	return int(math.Exp(random.Float64()*math.Log(float64(n)))) - 1
}

// writeWords writes LIBSVM rows of up to 40 Zipf features, with any kind of target.
func writeWords(w *bufio.Writer, rows int, target func(*generator, float64) float64) (err error) {
	g := newGenerator(100_000, 0)
	for i := 0; i < rows && err == nil; i++ {
		words := make([]int, 40)
		for i := range words {
			words[i] = zipfRank(g.random, len(g.truth))
		}
		slices.Sort(words)
		var line []byte
		var signal float64
		for _, j := range slices.Compact(words) {
			v := 0.2 + g.random.ExpFloat64()/4
			line, signal = fmt.Appendf(line, " %d:%.3f", j+1, v), signal+100*g.truth[j]*v
		}
		_, err = fmt.Fprintf(w, "%.4g%s\n", target(g, signal), line)
	}
	return err
}

func writeLevels(w *bufio.Writer, rows int) error {
	g, effects, x := newGenerator(3, 0.5), newGenerator(50_000, 0).truth, make([]float32, 3)
	_, err := fmt.Fprintln(w, "a,b,c,user,shop,y")
	for i := 0; i < rows && err == nil; i++ {
		user, shop := zipfRank(g.random, len(effects)), g.random.IntN(30)
		y := g.quantity(g.row(x) + 150*effects[user] + float64(shop)/10)
		_, err = fmt.Fprintf(w, "%.4f,%.4f,%.4f,u%d,s%d,%.4f\n", x[0], x[1], x[2], user, shop, y)
	}
	return err
}
