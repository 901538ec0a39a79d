package main

import (
	"context"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/descent/descent"
	"github.com/descent/descent/autodiff"
	"github.com/descent/descent/internal/kernel"
	"github.com/descent/descent/nn"
	"github.com/descent/descent/nn/minibatch"
)

func init() {
	register("mlp-small", 8, func(s *suite) ([]comparison, error) {
		c := drawnEpoch(200_000, 32, 32, 64, 64, 1)
		c.target = 2
		return s.raceEpochs(c)
	})
	register("mlp-fashion", 9, func(s *suite) ([]comparison, error) {
		x, y, err := fashion("train")
		if err != nil {
			return nil, err
		}
		return s.raceEpochs(epochCase{data: "Fashion-MNIST", file: "fashion", target: 1.4, widths: []int{784, 256, 128, 10}, batch: 128, x: x, y: y})
	})
	register("network-shapes", 23, func(s *suite) ([]comparison, error) {
		double := drawnEpoch(25_600, 128, 100, 256, 128, 10)
		double.double = true
		return s.raceEpochs(
			drawnEpoch(3000, 1, 100, 128, 64, 1),
			drawnEpoch(40_000, 50, 37, 100, 301, 7),
			drawnEpoch(6400, 64, 256, 4096, 10),
			drawnEpoch(25_600, 64, append(slices.Repeat([]int{32}, 17), 1)...),
			drawnEpoch(25_600, 128, 128, 256, 1000),
			drawnEpoch(81_920, 4096, 100, 256, 256, 1),
			double)
	})
}

// An epochCase is one shuffled epoch of Adam at 0.001. One output means regression.
type epochCase struct {
	data, file string
	target     float64
	widths     []int
	batch      int
	double     bool // in float64
	x          []float32
	y          []float64
}

// drawnEpoch has a noisy linear target, or classes that are ranges of one.
func drawnEpoch(rows, batch int, widths ...int) epochCase {
	outputs := float64(widths[len(widths)-1])
	x, y := newGenerator(widths[0], 0.5).matrix(rows, func(g *generator, signal float64) float64 {
		if outputs == 1 {
			return g.quantity(signal)
		}
		return math.Floor(outputs / (1 + math.Exp(-g.quantity(signal))))
	})
	return epochCase{
		data: fmt.Sprintf("%gk rows", float64(rows)/1000), file: fmt.Sprintf("network-%dx%d-%g", rows, widths[0], outputs),
		widths: widths, batch: batch, x: x, y: y,
	}
}

func (s *suite) raceEpochs(cases ...epochCase) (rows []comparison, err error) {
	jax, pinned, torch := s.peer("mlp_jax.py"), s.peer("mlp_jax.py").onOneCore(), s.peer("mlp_torch.py")
	for _, c := range cases {
		path, err := s.share(c.file, c.x, c.y)
		if err != nil {
			return nil, err
		}
		ours, precision, remark := trainer[float32], "float32", ""
		if c.double {
			ours, precision, remark = trainer[float64], "float64", ", float64"
		}
		widths := strings.ReplaceAll(strings.Trim(fmt.Sprint(c.widths), "[]"), " ", "-")
		args := []string{path, widths, strconv.Itoa(c.batch), precision}
		if hidden := c.widths[1 : len(c.widths)-1]; len(hidden) > 4 {
			widths = fmt.Sprintf("of %d hidden layers of %d", len(hidden), hidden[0])
		}
		title := fmt.Sprintf("MLP %s, batch %d, Adam%s; an epoch of %s", widths, c.batch, remark, c.data)
		row, err := s.race(comparison{title: title, target: c.target, quality: "epoch's loss"}, timed("descent", ours(c)),
			jax.call("JAX, scanned", "epoch", args...), pinned.call("JAX, scanned on one core", "epoch", args...), torch.call("torch, fused Adam", "epoch", args...))
		if err != nil {
			return nil, err
		}
		rows = append(rows, row)
	}
	return rows, nil
}

// trainer returns the timed work. It includes tracing, planning and initialising, which the peers are spared.
func trainer[T kernel.Float](c epochCase) func() (float64, error) {
	data, values, labels := make([]T, len(c.x)), make([]T, len(c.y)), make([]int32, len(c.y))
	kernel.Convert(data, c.x)
	for i, y := range c.y {
		values[i], labels[i] = T(y), int32(y)
	}
	lossesOf := func(outputs autodiff.Value) (autodiff.Value, minibatch.Feed[T]) {
		if classes := outputs.Shape()[1]; classes > 1 {
			y := outputs.Graph().Indices("y", classes)
			return outputs.CrossEntropy(y), minibatch.Indices[T](y, labels)
		}
		y := outputs.Graph().Input("y", autodiff.Batch)
		return nn.SquaredLoss(outputs, y), minibatch.Dense(y, values)
	}
	return func() (float64, error) {
		g, last := autodiff.New(), len(c.widths)-1
		x := g.Input("x", autodiff.Batch, c.widths[0])
		losses, targets := lossesOf(nn.MLP{Hidden: c.widths[1:last], Outputs: c.widths[last]}.Apply("mlp", x))
		objective, err := minibatch.New(losses.Mean(), minibatch.Config{Chunk: c.batch}, minibatch.Dense(x, data), targets)
		if err != nil {
			return 0, err
		}
		defer objective.Close()
		result, err := descent.MinimizeObjective(context.Background(), objective, autodiff.Start[T](g, 1),
			descent.Adam{Rate: 1e-3}, descent.Batch(c.batch), descent.Epochs(1), descent.SkipFinalLoss())
		return result.Loss, err
	}
}
