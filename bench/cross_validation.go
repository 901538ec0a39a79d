package main

import (
	"bufio"
	"slices"
	"strings"
)

func init() { register("cv", 24, crossValidation) }

// crossValidation compares a fit with five folds against the same fit without, as whole processes.
func crossValidation(s *suite) ([]comparison, error) {
	const maxFits = 4.0
	path, err := s.generate("tariff.csv", func(w *bufio.Writer) error { return writePolicies(w, 700_000) })
	if err != nil {
		return nil, err
	}
	var comparisons []comparison
	for _, c := range []struct{ title, target, flags string }{
		{"`--cv 5` of the gamma tariff", "severity", "--loss gamma"},
		{"`--cv 5` of the Tweedie tariff", "cost", "--loss tweedie --exposure years"},
	} {
		args := append(strings.Fields(c.flags), "--formula", c.target+" ~ "+tariffTerms)
		oneFit := s.fit(path, args...)
		oneFit.name = "one fit"
		result, err := s.race(comparison{title: c.title, target: 1 / maxFits, quality: "loss"}, s.fit(path, slices.Concat(args, []string{"--cv", "5"})...), oneFit)
		if err != nil {
			return nil, err
		}
		comparisons = append(comparisons, result)
	}
	return comparisons, nil
}
