package main

import (
	"bufio"
	"bytes"
	"fmt"
	"os"
	"os/exec"
)

func init() {
	register("csv", 1, csvToModel)
	register("small", 1, smallTable)
	register("mixed", 6, mixedTable)
	register("parquet", 6, parquetToModel)
	register("spill", 6, spill)
}

func (s *suite) numericCSV(rows int) (string, error) {
	return s.generate(fmt.Sprintf("numeric-%d.csv", rows), func(w *bufio.Writer) error { return newGenerator(50, 0.5).writeCSV(w, rows) })
}

func (s *suite) fit(path string, flags ...string) contender {
	return s.command(append([]string{"fit", path, "-o", s.path("model.safetensors"), "--json"}, flags...)...)
}

func (s *suite) raceFile(title string, target float64, path string) ([]comparison, error) {
	c, err := s.race(comparison{title: title, target: target, quality: "loss"},
		s.fit(path, "--target", "y"), s.script("polars + scikit-learn", "table_fit.py", path))
	return []comparison{c}, err
}

func csvToModel(s *suite) ([]comparison, error) {
	path, err := s.numericCSV(1_000_000)
	if err != nil {
		return nil, err
	}
	return s.raceFile("CSV, 1M × 50 (477 MB), to a logistic model; whole process", 4, path)
}

func smallTable(s *suite) ([]comparison, error) {
	path, err := s.numericCSV(1000)
	if err != nil {
		return nil, err
	}
	return s.raceFile("The same with 1,000 rows", 0, path)
}

func mixedTable(s *suite) ([]comparison, error) {
	path, err := s.generate("adult-100.csv", func(w *bufio.Writer) error {
		adult, err := os.ReadFile(publicData("tables/adult.data"))
		var once bytes.Buffer
		for line := range bytes.Lines(bytes.TrimSpace(adult)) {
			cells := bytes.Split(bytes.TrimSpace(line), []byte(", "))
			for i, cell := range cells {
				if len(bytes.Trim(cell, "0123456789")) > 0 {
					cells[i] = fmt.Appendf(nil, `"%s"`, cell)
				}
			}
			once.Write(append(bytes.Join(cells, []byte(",")), '\n'))
		}
		fmt.Fprintln(w, "age,work,weight,school,years,marital,job,role,race,sex,gain,loss,hours,country,y")
		for range 100 {
			_, _ = w.Write(once.Bytes()) // a bufio.Writer keeps its error for Flush
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	return s.raceFile("Quoted text and numbers, adult 100 times over (3.3M rows); whole process", 2, path)
}

func parquetToModel(s *suite) ([]comparison, error) {
	source, err := s.numericCSV(1_000_000)
	if err != nil {
		return nil, err
	}
	path, err := s.generate("numeric.parquet", func(w *bufio.Writer) error {
		convert := exec.Command(s.python, "-c", "import polars, sys; polars.read_csv(sys.argv[1]).write_parquet(sys.stdout.buffer)", source)
		convert.Stdout, convert.Stderr = w, os.Stderr
		return convert.Run()
	})
	if err != nil {
		return nil, err
	}
	return s.raceFile("Parquet (zstd), 1M × 50, to a logistic model; whole process", 2, path)
}

func spill(s *suite) ([]comparison, error) {
	var comparisons []comparison
	for _, size := range []struct {
		title string
		rows  int
	}{{"500 MB CSV under `--max-memory 512MiB`", 1_050_000}, {"5 GB CSV under the same limit", 10_500_000}} {
		path, err := s.numericCSV(size.rows)
		if err != nil {
			return nil, err
		}
		c, err := s.race(comparison{title: size.title, quality: "loss"}, s.fit(path, "--target", "y", "--max-memory", "512MiB"))
		if err != nil {
			return nil, err
		}
		comparisons = append(comparisons, c)
	}
	return comparisons, nil
}
