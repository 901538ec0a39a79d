// Command mgh prints a Markdown table of how descent, gonum and scipy fare on
// the test functions of Moré, Garbow and Hillstrom.
package main

import (
	"bufio"
	"context"
	_ "embed"
	"errors"
	"flag"
	"fmt"
	"io"
	"log"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"

	"gonum.org/v1/gonum/optimize"

	"github.com/descent/descent"
	"github.com/descent/descent/internal/testproblem"
)

//go:embed lbfgsb.py
var script string

type outcome struct {
	loss        float64
	claimed     bool // the solver reported success
	evaluations int
}

type solver struct {
	name  string
	solve func(testproblem.Problem) (outcome, error)
}

func main() {
	python := flag.String("python", "python3", "an interpreter that has scipy")
	flag.Parse()
	err := compare([]solver{
		{"descent", ours(nil)},
		{"descent `LBFGS{}`", ours(descent.LBFGS{})},
		{"gonum", gonum},
		{"scipy", scipy(*python)},
		{"scipy, no tolerance", scipy(*python, "--tight")},
	})
	if err != nil {
		log.Fatal(err)
	}
}

func compare(solvers []solver) error {
	header := []string{"Function", "n"}
	for _, s := range solvers {
		header = append(header, s.name)
	}
	printRow(header)
	printRow(slices.Repeat([]string{"---"}, len(header)))
	solved, wrong := make([]int, len(solvers)), make([]int, len(solvers))
	for _, p := range testproblem.MGH() {
		row := []string{p.Name, strconv.Itoa(len(p.Start))}
		for k, s := range solvers {
			o, err := s.solve(p)
			switch {
			case err != nil:
				return fmt.Errorf("%s on %s: %w", s.name, p.Name, err)
			case p.Solved(o.loss):
				solved[k]++
				row = append(row, strconv.Itoa(o.evaluations))
			case o.claimed:
				wrong[k]++
				row = append(row, fmt.Sprintf("*claimed* (%.6g)", o.loss))
			default:
				row = append(row, fmt.Sprintf("failed (%.6g)", o.loss))
			}
		}
		printRow(row)
	}
	printTotals("Solved", solved)
	printTotals("Success claimed elsewhere", wrong)
	return nil
}

func printRow(cells []string) { fmt.Println("|", strings.Join(cells, " | "), "|") }

func printTotals(name string, totals []int) {
	row := []string{"**" + name + "**", ""}
	for _, n := range totals {
		row = append(row, strconv.Itoa(n))
	}
	printRow(row)
}

func ours(method descent.Option) func(testproblem.Problem) (outcome, error) {
	return func(p testproblem.Problem) (outcome, error) {
		res, err := descent.Minimize(context.Background(), p.Evaluate, p.Start, method)
		if errors.Is(err, descent.ErrNotConverged) {
			err = nil
		}
		return outcome{res.Loss, res.Status.OK(), res.Evaluations}, err
	}
}

func gonum(p testproblem.Problem) (outcome, error) {
	res, err := optimize.Minimize(optimize.Problem{
		Func: p.Sum,
		Grad: func(grad, x []float64) { p.Evaluate(x, grad) },
	}, p.Start, nil, &optimize.LBFGS{})
	if res == nil {
		return outcome{}, err
	}
	return outcome{res.F, err == nil, res.FuncEvaluations}, nil
}

func scipy(python string, args ...string) func(testproblem.Problem) (outcome, error) {
	return func(p testproblem.Problem) (outcome, error) {
		cmd := exec.Command(python, append([]string{"-c", script}, args...)...)
		cmd.Stderr = os.Stderr
		in, inErr := cmd.StdinPipe()
		out, outErr := cmd.StdoutPipe()
		if err := errors.Join(inErr, outErr, cmd.Start()); err != nil {
			return outcome{}, err
		}
		o, err := serve(p, in, bufio.NewScanner(out))
		return o, errors.Join(err, in.Close(), cmd.Wait())
	}
}

// serve evaluates the points that the script asks for, until it is done.
func serve(p testproblem.Problem, w io.Writer, lines *bufio.Scanner) (o outcome, err error) {
	send := func(v []float64) { fmt.Fprintln(w, strings.Trim(fmt.Sprint(v), "[]")) }
	send(p.Start)
	x, answer := make([]float64, len(p.Start)), make([]float64, 1+len(p.Start))
	for lines.Scan() {
		if result, done := strings.CutPrefix(lines.Text(), "done"); done {
			_, err = fmt.Sscan(result, &o.claimed, &o.evaluations, &o.loss)
			return o, err
		}
		for i, field := range strings.Fields(lines.Text()) {
			if x[i], err = strconv.ParseFloat(field, 64); err != nil {
				return o, err
			}
		}
		answer[0] = p.Evaluate(x, answer[1:])
		send(answer)
	}
	return o, io.ErrUnexpectedEOF
}
