package main

import (
	"bufio"
	"cmp"
	"encoding/json"
	"fmt"
	"math"
	"math/rand/v2"
	"strings"
)

func init() { register("tariff", 23, tariff) }

// tariffTerms has two interactions and the column of 1,500 levels.
const tariffTerms = "value + body + vehicle_age + area + gender*age + value:area + district"

// tariff compares whole processes with their memory, and then fits alone. Only our fits include standard errors.
func tariff(s *suite) ([]comparison, error) {
	path, err := s.generate("tariff.csv", func(w *bufio.Writer) error { return writePolicies(w, 700_000) })
	if err != nil {
		return nil, err
	}
	var comparisons []comparison
	for _, c := range []struct {
		title, target, family, l1, l2, flags string
		ratio                                float64
	}{
		{"Gamma, 700,000 policies, interactions and 1,500 levels", "severity", "gamma", "0", "0", "", 3},
		{"Tweedie on the same policies, with an exposure", "cost", "tweedie", "0", "0", "--exposure years", 3},
		{"Poisson lasso on the same policies", "claims", "poisson", "1e-5", "0", "--exposure years --l1 1e-5 --standardize=false", 3},
		{"Poisson ridge on the same policies", "claims", "poisson", "0", "1e-4", "--exposure years --l2 1e-4 --standardize=false", 5},
	} {
		formula := c.target + " ~ " + tariffTerms
		flags, model := append(strings.Fields(c.flags), "--formula", formula, "--loss", c.family), []string{formula, c.family, c.l1, c.l2}
		whole, err := s.race(comparison{title: c.title + "; whole process", target: c.ratio, quality: "loss"},
			s.fit(path, flags...), s.script("polars + glum", "tariff.py", append([]string{path}, model...)...))
		if err != nil {
			return nil, err
		}
		alone, err := s.race(comparison{title: "The same, the fit alone", target: c.ratio, quality: "loss"},
			s.linearFitAlone(path, flags), s.peer("tariff.py", path).call("glum", "fit", model...))
		if s.stopPeers(); err != nil {
			return nil, err
		}
		comparisons = append(comparisons, whole, alone)
	}
	return comparisons, nil
}

// linearFitAlone takes the time that the command, which an earlier contender has built, reports for its fit.
func (s *suite) linearFitAlone(path string, flags []string) contender {
	return contender{"descent", func() (sample, error) {
		_, output, err := process(s.path("descent"), append([]string{"fit", path, "--json", "-o", s.path("model.safetensors")}, flags...)...)
		var printed struct {
			Loss    float64
			Seconds struct{ Fit float64 }
		}
		err = cmp.Or(err, json.Unmarshal(output, &printed))
		return sample{Seconds: printed.Seconds.Fit, Quality: printed.Loss}, err
	}}
}

// writePolicies writes a motor portfolio in which about 7% of the policies have a claim.
func writePolicies(w *bufio.Writer, rows int) error {
	random := rand.New(rand.NewPCG(1, 1))
	districts := make([]float64, 1500)
	for i := range districts {
		districts[i] = 0.2 * random.NormFloat64()
	}
	_, err := fmt.Fprintln(w, "value,years,body,vehicle_age,gender,area,age,district,claims,cost,severity")
	for i := 0; i < rows && err == nil; i++ {
		value, years := math.Exp(0.4+0.6*random.NormFloat64()), 0.003+0.997*random.Float64()
		body, vehicleAge, gender, area, age := zipfRank(random, 14), random.IntN(4), random.IntN(2), random.IntN(6), random.IntN(6)
		district := random.IntN(len(districts))
		risk := districts[district] + 0.02*value*float64(area-2) + 0.03*float64(body-vehicleAge) - 0.05*float64(age*(1+gender))
		var claims, cost float64
		for elapsed := random.ExpFloat64(); elapsed < 0.17*years*math.Exp(risk); elapsed += random.ExpFloat64() {
			claims, cost = claims+1, cost+2000*random.ExpFloat64()
		}
		severity := 1 + 1200*math.Exp(risk+random.NormFloat64())
		_, err = fmt.Fprintf(w, "%.2f,%.4f,b%d,v%d,%c,%c,a%d,d%d,%.0f,%.2f,%.2f\n",
			value, years, body, vehicleAge, "FM"[gender], 'A'+area, age, district, claims, cost, severity)
	}
	return err
}
