package main

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"

	"github.com/descent/descent/internal/table"
)

func init() { register("formats", 25, formats) }

// formats times reading alone, of every column and without the peers' imports.
func formats(s *suite) (comparisons []comparison, err error) {
	folder := s.path("formats")
	if _, err := os.Stat(folder); err != nil {
		write := exec.Command(s.python, filepath.Join("peers", "formats_write.py"), folder)
		write.Stderr = os.Stderr
		if err := write.Run(); err != nil {
			return nil, err
		}
	}
	python := s.peer("formats.py")
	for _, file := range []struct {
		name, title string
		peers       []string
	}{
		{"numbers.csv.gz", "gzip, 200,000 × 21", []string{"polars"}},
		{"numbers.csv.zst", "zstd, the same", []string{"polars"}},
		{"numbers.csv.bz2", "bzip2, 50,000 × 21", []string{"pyarrow"}},
		{"part-*.csv", "200 files of 1,000 × 21", []string{"polars"}},
		{"mixed.xlsx", "xlsx, 20,000 × 15", []string{"calamine"}},
		{"utf16.csv", "UTF-16, 200,000 × 15", []string{"polars"}},
		{"amounts.csv", "amounts such as $1,234.50, 200,000 × 5", []string{"polars"}},
		{"dates.csv", "ISO dates and times, 200,000 × 4", []string{"pyarrow"}},
		{"wide.csv", "300 × 10,001", []string{"polars"}},
		{"levels.csv", "1M rows with 100,000 levels", []string{"polars", "pyarrow"}},
		{"mixed.parquet", "Parquet (snappy) with nulls and dictionaries of text, 200,000 × 15", []string{"polars", "pyarrow"}},
	} {
		path := filepath.Join(folder, file.name)
		var peers []contender
		for _, name := range file.peers {
			peers = append(peers, python.call(name, "with_"+name, path))
		}
		ours := timed("descent", func() (float64, error) { return sumOfFirst(path) })
		c, err := s.race(comparison{title: "Reading alone: " + file.title, quality: "sum"}, ours, peers...)
		if err != nil {
			return nil, err
		}
		comparisons = append(comparisons, c)
	}
	return comparisons, nil
}

// sumOfFirst converts every cell, and adds up the first column.
func sumOfFirst(pattern string) (sum float64, err error) {
	paths, err := table.Expand([]string{pattern})
	if err != nil {
		return 0, err
	}
	source, err := table.OpenAll(context.Background(), paths, table.Options{})
	if err != nil {
		return 0, err
	}
	defer source.Close()
	fields := make([]table.Field, len(source.Columns()))
	for i := range fields {
		fields[i].Column = i
	}
	err = source.Scan(context.Background(), fields, 0, table.Sink{Commit: func(_ int, b *table.Block) error {
		for row := range b.Rows {
			sum += b.Values[row*len(fields)]
		}
		return nil
	}})
	return sum, err
}
