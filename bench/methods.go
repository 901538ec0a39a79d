package main

import (
	"context"
	"fmt"
	"math"
	"slices"
	"strconv"

	"github.com/descent/descent"
	"github.com/descent/descent/internal/kernel"
	"github.com/descent/descent/internal/pool"
	"github.com/descent/descent/internal/testproblem"
)

func init() { register("methods", 22, methods) }

const methodRate = 1e-4 // as in methods.py

// A methodCase has an optimiser of the same name in methods.py.
type methodCase struct {
	name   string
	option []descent.Option
	sides  []int // the parameters form a square of this side
}

var methodCases = []methodCase{
	{"gd", []descent.Option{descent.GD{Rate: methodRate}}, []int{4, 32, 1000}},
	{"momentum", []descent.Option{descent.Momentum{Rate: methodRate}}, []int{32}},
	{"nesterov", []descent.Option{descent.Nesterov{Rate: methodRate}}, []int{32, 1000}},
	{"adaptive-gd", []descent.Option{descent.AdaptiveGD{}}, []int{32, 1000}},
	{"fista", []descent.Option{descent.FISTA{Rate: methodRate}}, []int{32, 1000}},
	{"adagrad", []descent.Option{descent.AdaGrad{Rate: methodRate}}, []int{32}},
	{"rmsprop", []descent.Option{descent.RMSProp{Rate: methodRate}}, []int{32}},
	{"adam", []descent.Option{descent.Adam{Rate: methodRate}}, []int{4, 32, 1000}},
	{"adamw", []descent.Option{descent.AdamW{Rate: methodRate}, descent.WeightDecay{Rate: 0.1}}, []int{32}},
	{"prodigy", []descent.Option{descent.Prodigy{Rate: 0.01}}, []int{32, 1000}},
	{"muon", []descent.Option{descent.Muon{Rate: methodRate}}, []int{32, 256}},
}

func methods(s *suite) ([]comparison, error) {
	peer := s.peer("methods.py")
	var races []func() (comparison, error)
	for _, c := range methodCases {
		for _, side := range c.sides {
			races = append(races, func() (comparison, error) { return s.raceSteps(peer, c, side) })
		}
	}
	for _, n := range []int{10, 1000, 100_000} {
		races = append(races, func() (comparison, error) { return s.raceBounded(peer, n) })
	}
	for _, n := range []int{5, 50, 300} {
		races = append(races, func() (comparison, error) { return s.raceLevenberg(peer, n) })
	}
	races = append(races, func() (comparison, error) {
		return s.race(comparison{title: "`minimize`, Rosenbrock's function; whole process"},
			s.command("minimize", "(1-x)^2 + 100*(y-x^2)^2", "--start", "x=-1.2,y=1", "--json"), s.script("SciPy", "minimize.py"))
	})
	var rows []comparison
	for _, race := range races {
		row, err := race()
		if err != nil {
			return nil, err
		}
		rows = append(rows, row)
	}
	return rows, nil
}

// A square is ½ Σ curvature·x² over a matrix. It is vectorised and threaded as the peers' is, so that the time is the method's.
type square struct {
	curvatures []float64
	side       int
	workers    *pool.Pool
}

func (q *square) Evaluate(x, grad []float64) float64 {
	if len(x) < 1<<15 {
		return q.sum(x, grad, 0, len(x))
	}
	parts := make([]float64, 32)
	q.Parallel(len(parts), func(_, i int) { parts[i] = q.sum(x, grad, i*len(x)/len(parts), (i+1)*len(x)/len(parts)) })
	return kernel.Sum(parts)
}

func (q *square) sum(x, grad []float64, from, to int) (loss float64) {
	const piece = 2048
	for lo := from; lo < to; lo += piece {
		part := grad[lo:min(lo+piece, to)]
		kernel.Mul(part, q.curvatures[lo:], x[lo:])
		loss += kernel.Dot(part, x[lo:]) / 2
	}
	return loss
}

func (q *square) Parallel(n int, task func(worker, index int)) { q.workers.Run(n, task) }

func (q *square) Matrices() []descent.Matrix { return []descent.Matrix{{Rows: q.side, Cols: q.side}} }

// raceSteps times whole runs of a set length, evaluations included.
func (s *suite) raceSteps(peer *peer, c methodCase, side int) (comparison, error) {
	n := side * side
	steps, x0 := min(max(20_000_000/n, 100), 500), slices.Repeat([]float64{1}, n)
	objective := &square{make([]float64, n), side, pool.New(0)}
	defer objective.workers.Close()
	for i := range n {
		objective.curvatures[i] = math.Pow(10, 3*math.Sin(float64(i)*float64(i)))
	}
	if c.name == "muon" {
		steps = min(steps, 5000/side)
	}
	ours := repeated("descent", max(1, 2_000_000/(n*steps)), func() (float64, error) {
		res, err := descent.MinimizeObjective(context.Background(), objective, x0, append(c.option, descent.Steps(steps))...)
		return res.Loss / float64(n), err
	})
	args := []string{c.name, strconv.Itoa(side), strconv.Itoa(steps)}
	peers := []contender{peer.call("JAX, scanned", "scanned", args...)}
	if side == 1000 && (c.name == "gd" || c.name == "adam") {
		peers = append(peers, peer.call("torch, fused", "fused", args...))
	}
	title := fmt.Sprintf("`%s`, %d steps on a quadratic, n = %d", c.name, steps, n)
	return s.race(comparison{title: title, quality: "loss per parameter"}, ours, peers...)
}

func (s *suite) raceBounded(peer *peer, n int) (comparison, error) {
	x0, upper := testproblem.RosenbrockStart[float64](n), make([]float64, n)
	for i := range upper {
		upper[i] = 1 + math.Sin(float64(i))/2
	}
	bounds := descent.Bounds{Lower: slices.Repeat([]float64{-2}, n), Upper: upper}
	ours := repeated("descent", max(1, 2000/n), func() (float64, error) {
		res, err := descent.Minimize(context.Background(), testproblem.Rosenbrock[float64], x0, descent.LBFGS{}, bounds)
		return res.Loss, err
	})
	title := fmt.Sprintf("L-BFGS within bounds, extended Rosenbrock, n = %d", n)
	return s.race(comparison{title: title, quality: "loss"}, ours, peer.call("SciPy L-BFGS-B", "bounded", strconv.Itoa(n)))
}

// raceLevenberg fits tanh(row·x) to 10n rows.
func (s *suite) raceLevenberg(peer *peer, n int) (comparison, error) {
	rows, y := make([]float64, 10*n*n), make([]float64, 10*n)
	for i := range rows {
		rows[i] = math.Sin(float64(i)*float64(i)) / math.Sqrt(float64(n))
	}
	for i := range y {
		y[i] = math.Tanh(kernel.Sum(rows[i*n:][:n])) + math.Sin(float64(i))/10
	}
	objective := descent.Residuals(10*n, func(i int, x, grad []float64) float64 {
		var z float64
		row := rows[i*n:][:n]
		for j, v := range row {
			z += v * x[j]
		}
		z = math.Tanh(z)
		for j, v := range row {
			grad[j] = (1 - z*z) * v
		}
		return z - y[i]
	})
	ours := repeated("descent", max(1, 500/n), func() (float64, error) {
		res, err := descent.MinimizeObjective(context.Background(), objective, make([]float64, n))
		return res.Loss, err
	})
	title := fmt.Sprintf("Levenberg-Marquardt, %d residuals of %d parameters", 10*n, n)
	return s.race(comparison{title: title, quality: "loss"}, ours, peer.call("SciPy leastsq", "levenberg", strconv.Itoa(n)))
}
