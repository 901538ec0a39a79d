package main

import (
	"bufio"
	"encoding/binary"
	"math"
	"math/rand/v2"
	"slices"
	"strconv"
)

// A generator draws rows of normal features whose neighbours are correlated, and a linear signal in them.
type generator struct {
	random      *rand.Rand
	correlation float64
	truth       []float64
}

func newGenerator(columns int, correlation float64) *generator {
	g := &generator{random: rand.New(rand.NewPCG(uint64(columns), 1)), correlation: correlation}
	for range columns {
		g.truth = append(g.truth, 1.5*g.random.NormFloat64()/math.Sqrt(float64(columns)))
	}
	return g
}

func (g *generator) row(x []float32) (signal float64) {
	v, fresh := g.random.NormFloat64(), math.Sqrt(1-g.correlation*g.correlation)
	for j := range x {
		v = g.correlation*v + fresh*g.random.NormFloat64()
		x[j] = float32(v)
		signal += g.truth[j] * v
	}
	return signal
}

func (g *generator) label(signal float64) float64 {
	if g.random.Float64() < 1/(1+math.Exp(-signal)) {
		return 1
	}
	return 0
}

func (g *generator) quantity(signal float64) float64 { return signal + g.random.NormFloat64() }

func (g *generator) count(signal float64) (n float64) {
	for wait := g.random.ExpFloat64(); wait < math.Exp(signal/3); wait += g.random.ExpFloat64() {
		n++
	}
	return n
}

// matrix draws rows, and a target for each from its signal.
func (g *generator) matrix(rows int, target func(*generator, float64) float64) (x []float32, y []float64) {
	x = make([]float32, rows*len(g.truth))
	for row := range slices.Chunk(x, len(g.truth)) {
		y = append(y, target(g, g.row(row)))
	}
	return x, y
}

// writeCSV writes rows with six decimals, and the label y.
func (g *generator) writeCSV(w *bufio.Writer, rows int) error {
	var line []byte
	for j := range g.truth {
		line = append(strconv.AppendInt(append(line, 'x'), int64(j), 10), ',')
	}
	_, err := w.Write(append(line, "y\n"...))
	x := make([]float32, len(g.truth))
	for i := 0; i < rows && err == nil; i++ {
		y := g.label(g.row(x))
		line = line[:0]
		for _, v := range x {
			line = append(strconv.AppendFloat(line, float64(v), 'f', 6, 64), ',')
		}
		_, err = w.Write(append(line, '0'+byte(y), '\n'))
	}
	return err
}

// share writes a matrix and its targets where a peer can load them, and returns the file.
func (s *suite) share(name string, x []float32, y []float64) (string, error) {
	return s.generate(name+".bin", func(w *bufio.Writer) error {
		if err := binary.Write(w, binary.LittleEndian, []int64{int64(len(y)), int64(len(x) / len(y))}); err != nil {
			return err
		}
		if err := binary.Write(w, binary.LittleEndian, y); err != nil {
			return err
		}
		return binary.Write(w, binary.LittleEndian, x)
	})
}

// writeZipf writes LIBSVM rows of unit length, whose features follow Zipf's law in a random order.
func writeZipf(w *bufio.Writer, rows int, seed uint64) error {
	const features, perRow = 1_000_000, 60
	world := rand.New(rand.NewPCG(0, 2))
	order, truth := world.Perm(features), make([]float64, features)
	for j := range truth {
		truth[j] = 3 * world.NormFloat64()
	}
	g := &generator{random: rand.New(rand.NewPCG(seed, 3))}
	indices, values := make([]int, 0, perRow), make([]float64, perRow)
	var line []byte
	for range rows {
		for indices = indices[:0]; len(indices) < perRow; {
			if j := order[zipfRank(g.random, features)]; !slices.Contains(indices, j) {
				indices = append(indices, j)
			}
		}
		slices.Sort(indices)
		var length, signal float64
		for i := range values {
			values[i] = 0.2 + g.random.ExpFloat64()
			length += values[i] * values[i]
		}
		line = line[:0]
		for i, j := range indices {
			v := values[i] / math.Sqrt(length)
			signal += truth[j] * v
			line = strconv.AppendInt(append(line, ' '), int64(j+1), 10)
			line = strconv.AppendFloat(append(line, ':'), v, 'f', 4, 64)
		}
		if _, err := w.WriteString([]string{"-1", "1"}[int(g.label(signal))] + string(line) + "\n"); err != nil {
			return err
		}
	}
	return nil
}
