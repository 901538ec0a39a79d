package main

import (
	"bufio"
	"cmp"
	"encoding/json"
	"os"
	"strings"
	"sync"
)

func init() { register("network-tables", 13, networkTables) }

// A tableCase is a public table, of which every fifth row is kept for the test.
type tableCase struct {
	file, target string
	headerless   bool
	leaks        []string // columns that give the target away
	unreadable   []string // columns that the peer has no encoding for
}

func networkTables(s *suite) ([]comparison, error) {
	var comparisons []comparison
	for _, c := range []tableCase{
		{file: "housing.csv", target: "median_house_value"},
		{file: "adult.data", target: "15", headerless: true},
		{file: "diamonds.csv", target: "price"},
		{file: "bike-hour.csv", target: "cnt", leaks: []string{"casual", "registered"}, unreadable: []string{"dteday"}},
		{file: "winequality-white.csv", target: "quality"},
	} {
		result, err := c.race(s)
		if s.stopPeers(); err != nil {
			return nil, err
		}
		comparisons = append(comparisons, result)
	}
	return comparisons, nil
}

// race times our whole process against the peer's fit alone.
func (c tableCase) race(s *suite) (comparison, error) {
	trainPath, trainErr := c.split(s, "train-", false)
	testPath, testErr := c.split(s, "test-", true)
	if err := cmp.Or(trainErr, testErr); err != nil {
		return comparison{}, err
	}
	args := []string{trainPath, "--target", c.target, "--hidden", "128,64"}
	for _, leak := range c.leaks {
		args = append(args, "--ignore", leak)
	}
	sklearn := s.peer("network_tables.py", append(append([]string{trainPath, testPath, c.target}, c.leaks...), c.unreadable...)...)
	plain := sklearn.call("scikit-learn", "fit", "default")
	plain.run = sync.OnceValues(plain.run) // it is too slow to be the fastest peer
	return s.race(comparison{title: "`--hidden 128,64` on " + c.file, target: 4, quality: "test RMSE or log loss"},
		s.testedNetwork(testPath, args...), sklearn.call("scikit-learn, early stopping", "fit", "early"), plain)
}

func (c tableCase) split(s *suite, prefix string, test bool) (string, error) {
	return s.generate(prefix+c.file, func(w *bufio.Writer) error {
		text, err := os.ReadFile(publicData("tables/" + c.file))
		row := -1
		if c.headerless {
			row = 0
		}
		for line := range strings.Lines(string(text)) {
			if row < 0 || test == (row%5 == 4) {
				_, _ = w.WriteString(line) // Flush reports a failure
			}
			row++
		}
		return err
	})
}

// testedNetwork makes a contender of a fit, whose quality is its error on another file.
func (s *suite) testedNetwork(testPath string, args ...string) contender {
	modelPath := s.path("network.safetensors")
	return contender{"descent", func() (sample, error) {
		got, err := s.descent(append([]string{"fit", "--json", "-o", modelPath}, args...)...)
		if err == nil {
			got.Quality, err = testError(s, modelPath, testPath)
		}
		return got, err
	}}
}

func testError(s *suite, modelPath, testPath string) (float64, error) {
	_, output, err := process(s.path("descent"), "eval", modelPath, testPath, "--json")
	if err != nil {
		return 0, err
	}
	var scores struct {
		RMSE    float64
		LogLoss float64 `json:"log_loss"`
	}
	err = json.Unmarshal(output, &scores)
	return cmp.Or(scores.RMSE, scores.LogLoss), err
}
