package main

import (
	"context"
	"fmt"
	"slices"

	"gonum.org/v1/gonum/optimize"

	"github.com/descent/descent"
	"github.com/descent/descent/internal/testproblem"
)

func init() { register("rosenbrock", 7, rosenbrock) }

const lbfgsMemory = 5

func rosenbrock(s *suite) ([]comparison, error) {
	var rows []comparison
	for _, c := range []struct {
		n, repeats int
		target     float64
	}{{2, 3000, 10}, {1000, 200, 4}, {1_000_000, 1, 3}} {
		x0 := testproblem.RosenbrockStart[float64](c.n)
		row, err := s.race(
			comparison{title: fmt.Sprintf("L-BFGS, extended Rosenbrock, n = %d", c.n), target: c.target, quality: "largest error"},
			minimiser("descent", c.repeats, x0, ourLBFGS), minimiser("gonum", c.repeats, x0, gonumLBFGS))
		if err != nil {
			return nil, err
		}
		rows = append(rows, row)
	}
	return rows, nil
}

// repeated times the mean of several calls, since one may take only microseconds.
func repeated(name string, repeats int, f func() (quality float64, err error)) contender {
	all := timed(name, func() (quality float64, err error) {
		for i := 0; i < repeats && err == nil; i++ {
			quality, err = f()
		}
		return quality, err
	})
	return contender{name, func() (sample, error) {
		s, err := all.run()
		s.Seconds /= float64(repeats)
		return s, err
	}}
}

func minimiser(name string, repeats int, x0 []float64, solve func([]float64) ([]float64, error)) contender {
	return repeated(name, repeats, func() (float64, error) {
		x, err := solve(x0)
		if err != nil {
			return 0, err
		}
		return max(slices.Max(x[:2])-1, 1-slices.Min(x[:2])), nil // every pair is alike
	})
}

func ourLBFGS(x0 []float64) ([]float64, error) {
	res, err := descent.Minimize(context.Background(), testproblem.Rosenbrock[float64], x0, descent.LBFGS{Memory: lbfgsMemory})
	return res.X, err
}

// gonumLBFGS stops sooner than by default, at about our accuracy.
func gonumLBFGS(x0 []float64) ([]float64, error) {
	res, err := optimize.Minimize(optimize.Problem{
		Func: func(x []float64) (sum float64) {
			for i := 0; i+1 < len(x); i += 2 {
				a, b := 1-x[i], x[i+1]-x[i]*x[i]
				sum += a*a + 100*b*b
			}
			return sum
		},
		Grad: func(grad, x []float64) {
			for i := 0; i+1 < len(x); i += 2 {
				a, b := 1-x[i], x[i+1]-x[i]*x[i]
				grad[i], grad[i+1] = -2*a-400*x[i]*b, 200*b
			}
		},
	}, x0, &optimize.Settings{GradientThreshold: 1e-8}, &optimize.LBFGS{Store: lbfgsMemory})
	if err != nil {
		return nil, err
	}
	return res.X, nil
}
