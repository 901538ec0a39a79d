package main

import (
	"bufio"
	"cmp"
	"compress/gzip"
	"encoding/csv"
	"fmt"
	"io"
	"math"
	"os"
	"slices"
	"strconv"
	"strings"
)

func init() { register("auto-tables", 13, compareAutoTables) }

// An accuracyTable is a public table, of which every fifth row is kept for the test.
type accuracyTable struct {
	file, target string
	ignored      []string
	delimiter    rune
	headerless   bool // its columns are then named column1, column2 and so on
	logTarget    bool
}

const spectraFile = "meats.csv.gz" // on which trees do so badly that it dominates the mean

var accuracyTables = []accuracyTable{
	{file: "concrete.csv.gz", target: "compressive_strength"},
	{file: "ames.csv.gz", target: "Sale_Price", logTarget: true},
	{file: spectraFile, target: "fat", ignored: []string{"water", "protein"}},
	{file: "credit_data.csv.gz", target: "Status"},
	{file: "mlc_churn.csv.gz", target: "churn"},
	{file: "lending_club.csv.gz", target: "Class"},
	{file: "cells.csv.gz", target: "class", ignored: []string{"case"}},
	{file: "hpc_data.csv.gz", target: "class"},
	{file: "winequality-white.csv", target: "quality", delimiter: ';'},
	{file: "housing.csv", target: "median_house_value"},
	{file: "bike-hour.csv", target: "cnt", ignored: []string{"instant", "dteday", "casual", "registered"}},
	{file: "diamonds.csv", target: "price"},
	{file: "Telco-Customer-Churn.csv", target: "Churn", ignored: []string{"customerID"}},
	{file: "bank.csv", target: "y", delimiter: ';'},
	{file: "adult.data", target: "column15", headerless: true},
}

// compareAutoTables runs each contender once on each table, on one thread: our whole process against a peer's fit alone.
// Each table's errors go to standard error.
func compareAutoTables(s *suite) ([]comparison, error) {
	const quality = "test error relative to LightGBM's, geometric mean"
	totals := []comparison{
		{title: "`--hidden auto` on 15 tables, one thread", target: 10, quality: quality},
		{title: "The same without `meats`", target: 10, quality: quality},
	}
	if s.oursOnly {
		return nil, nil // the errors are relative to a peer's
	}
	trees := s.peer("auto_tables.py")
	var ours, catBoost [2]sample
	for _, table := range accuracyTables {
		trainPath, trainErr := table.writeSplit(s, false)
		testPath, testErr := table.writeSplit(s, true)
		if err := cmp.Or(trainErr, testErr); err != nil {
			return nil, err
		}
		var results []sample
		for _, c := range []contender{
			s.testedNetwork(testPath, trainPath, "--target", "target", "--hidden", "auto", "--threads", "1"),
			trees.call("CatBoost", "fit", "catboost", trainPath, testPath), trees.call("LightGBM", "fit", "lightgbm", trainPath, testPath),
		} {
			got, err := c.run()
			if err != nil {
				return nil, fmt.Errorf("%s on %s: %w", c.name, table.file, err)
			}
			fmt.Fprintf(os.Stderr, "  %s, %s: %s, test error %.5g\n", table.file, c.name, got.cost(), got.Quality)
			results = append(results, got)
		}
		for withoutSpectra := range totals {
			if withoutSpectra == 0 || table.file != spectraFile {
				exponent := 1 / float64(len(accuracyTables)-withoutSpectra)
				ours[withoutSpectra].accumulate(results[0], results[2], exponent)
				catBoost[withoutSpectra].accumulate(results[1], results[2], exponent)
			}
		}
	}
	for i := range totals {
		totals[i].ours, totals[i].peers = entry{"descent", ours[i]}, []entry{{"CatBoost", catBoost[i]}}
	}
	return totals, nil
}

// accumulate adds one table to a total time and a geometric mean of errors.
func (s *sample) accumulate(got, reference sample, exponent float64) {
	s.Seconds, s.Quality = s.Seconds+got.Seconds, cmp.Or(s.Quality, 1)*math.Pow(got.Quality/reference.Quality, exponent)
}

func (t accuracyTable) readRecords() ([][]string, error) {
	file, err := os.Open(publicData("tables/" + t.file))
	if err != nil {
		return nil, err
	}
	defer file.Close()
	var text io.Reader = file
	if strings.HasSuffix(t.file, ".gz") {
		if text, err = gzip.NewReader(file); err != nil {
			return nil, err
		}
	}
	reader := csv.NewReader(text)
	reader.Comma, reader.TrimLeadingSpace = cmp.Or(t.delimiter, ','), true
	records, err := reader.ReadAll()
	if err != nil || !t.headerless {
		return records, err
	}
	header := make([]string, len(records[0]))
	for j := range header {
		header[j] = "column" + strconv.Itoa(j+1)
	}
	return slices.Insert(records, 0, header), nil
}

// writeSplit writes the training or test rows as CSV without the ignored columns, and with the target named "target".
func (t accuracyTable) writeSplit(s *suite, test bool) (string, error) {
	name, _, _ := strings.Cut(t.file, ".")
	return s.generate(fmt.Sprintf("auto-%s-%s.csv", name, map[bool]string{false: "train", true: "test"}[test]), func(w *bufio.Writer) error {
		records, err := t.readRecords()
		if err != nil {
			return err
		}
		header := slices.Clone(records[0])
		target := slices.Index(header, t.target)
		records[0][target] = "target"
		var selected [][]string
		for i, record := range records {
			if i > 0 && test != (i%5 == 0) {
				continue
			}
			if i > 0 && t.logTarget {
				value, err := strconv.ParseFloat(record[target], 64)
				if err != nil {
					return err
				}
				record[target] = fmt.Sprint(math.Log(value))
			}
			var kept []string
			for j, cell := range record {
				if !slices.Contains(t.ignored, header[j]) {
					kept = append(kept, cell)
				}
			}
			selected = append(selected, kept)
		}
		return csv.NewWriter(w).WriteAll(selected)
	})
}
