package main

import (
	"bufio"
	"bytes"
	"math"
	"os"
	"regexp"
	"strconv"
)

func init() {
	register("sparse", 5, sparseConverged)
	register("one-pass", 5, sparseOnePass)
}

const (
	zipfRows = 500_000
	zipfL2   = 1.0 / zipfRows // liblinear's C = 1
)

func (s *suite) zipf(name string, rows int, seed uint64) (string, error) {
	return s.generate(name, func(w *bufio.Writer) error { return writeZipf(w, rows, seed) })
}

func sparseConverged(s *suite) ([]comparison, error) {
	path, err := s.zipf("zipf.svm", zipfRows, 1)
	if err != nil {
		return nil, err
	}
	liblinear := contender{"liblinear -s 7", func() (sample, error) {
		got, output, err := process("liblinear-train", "-s", "7", path, s.path("liblinear.model"))
		if dual := regexp.MustCompile(`Objective value = -(\S+)`).FindSubmatch(output); dual != nil {
			got.Quality, _ = strconv.ParseFloat(string(dual[1]), 64)
			got.Quality /= zipfRows
		}
		return got, err
	}}
	c, err := s.race(comparison{title: "LIBSVM, 500k × 1M, 60 Zipf non-zeros a row, to a converged logistic model; whole process", target: 5, quality: "loss"},
		s.fit(path, "--l2", strconv.FormatFloat(zipfL2, 'g', -1, 64), "--intercept=false"), liblinear)
	return []comparison{c}, err
}

func sparseOnePass(s *suite) ([]comparison, error) {
	path, err := s.zipf("zipf.svm", zipfRows, 1)
	if err != nil {
		return nil, err
	}
	test, err := s.zipf("zipf-test.svm", zipfRows/10, 2)
	if err != nil {
		return nil, err
	}
	ours := contender{"descent", func() (sample, error) {
		got, err := s.fit(path, "--epochs", "1").run()
		if err != nil {
			return got, err
		}
		score, err := s.descent("eval", s.path("model.safetensors"), test, "--json")
		got.Quality = score.Quality
		return got, err
	}}
	c, err := s.race(comparison{title: "LIBSVM, 500k × 1M, in one pass; whole process", target: 2, quality: "test loss"}, ours, s.vowpalWabbit(path, test))
	return []comparison{c}, err
}

func (s *suite) vowpalWabbit(path, test string) contender {
	run := func(data string, args ...string) (sample, error) {
		converted, err := s.generate(data[len(s.dir):]+".vw", func(w *bufio.Writer) error {
			text, err := os.ReadFile(data)
			for line := range bytes.Lines(text) {
				_, _ = w.Write(bytes.Replace(line, []byte(" "), []byte(" | "), 1)) // a bufio.Writer keeps its error for Flush
			}
			return err
		})
		if err != nil {
			return sample{}, err
		}
		got, _, err := process(s.python, append([]string{"-m", "vowpalwabbit", "--quiet", "--loss_function", "logistic", "-d", converted}, args...)...)
		return got, err
	}
	return contender{"Vowpal Wabbit", func() (sample, error) {
		got, err := run(path, "-b", "20", "-f", s.path("vw.model"))
		if err == nil {
			_, err = run(test, "-t", "-i", s.path("vw.model"), "-p", s.path("vw.margins"))
		}
		if err == nil {
			got.Quality, err = logLoss(s.path("vw.margins"), test)
		}
		return got, err
	}}
}

// logLoss scores a file of margins against the ±1 labels of a LIBSVM file.
func logLoss(marginsPath, dataPath string) (float64, error) {
	text, err := os.ReadFile(marginsPath)
	if err != nil {
		return 0, err
	}
	data, err := os.ReadFile(dataPath)
	margins, sum, row := bytes.Fields(text), 0.0, 0
	for line := range bytes.Lines(data) {
		margin, _ := strconv.ParseFloat(string(margins[row]), 64)
		if row++; line[0] != '-' {
			margin = -margin
		}
		sum += math.Log1p(math.Exp(margin))
	}
	return sum / float64(row), err
}
