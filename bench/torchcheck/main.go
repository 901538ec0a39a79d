// Command torchcheck writes an MLP and a transformer as model files, each with
// what descent computes from it, for check.py to repeat in PyTorch.
package main

import (
	"context"
	"errors"
	"log"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/descent/descent"
	"github.com/descent/descent/autodiff"
	"github.com/descent/descent/dataset"
	"github.com/descent/descent/internal/kernel"
	"github.com/descent/descent/internal/tensorfile"
	"github.com/descent/descent/lm"
	"github.com/descent/descent/nn"
	"github.com/descent/descent/nn/minibatch"
	"github.com/descent/descent/recipe"
	"github.com/descent/descent/train"
)

// settings go to check.py in the description of the file of expected values.
type settings struct {
	Steps       int     `json:"steps"`
	Rate        float64 `json:"rate"`
	Epsilon     float64 `json:"epsilon"`
	WeightDecay float64 `json:"weight_decay"`
}

// A large epsilon keeps Adam from magnifying the rounding of gradients near zero.
var adamW = settings{Steps: 10, Rate: 1e-3, Epsilon: 1e-6, WeightDecay: 0.1}

var random = rand.New(rand.NewPCG(1, 2))

func main() {
	if len(os.Args) != 2 {
		log.Fatal("usage: torchcheck DIRECTORY")
	}
	if err := errors.Join(mlp(filepath.Join(os.Args[1], "mlp")), transformer(filepath.Join(os.Args[1], "transformer"))); err != nil {
		log.Fatal(err)
	}
}

func indices(n, classes int) []int32 {
	drawn := make([]int32, n)
	for i := range drawn {
		drawn[i] = random.Int32N(int32(classes))
	}
	return drawn
}

func mlp(stem string) error {
	const rows, inputs, classes = 50, 20, 3
	hidden, raw, labels := []int{64, 32}, make([]float32, rows*inputs), make([]float64, rows)
	for i := range raw {
		raw[i], labels[i/inputs] = float32(random.NormFloat64()), float64(i/inputs%classes)
	}
	data, err := dataset.Dense(raw, inputs, labels)
	if err != nil {
		return err
	}
	fit, err := train.Network(context.Background(), data, train.NetworkOptions[float32]{
		Hidden: hidden, Loss: train.Softmax, NoValidation: true, Recipe: recipe.Recipe{Epochs: 5},
	})
	if err == nil {
		err = fit.Model.Save(stem + ".safetensors")
	}
	if err != nil {
		return err
	}
	var probabilities []float64
	for row := range slices.Chunk(raw, inputs) {
		values := make([]float64, inputs)
		kernel.Convert(values, row)
		prediction, err := fit.Model.Predict(values)
		if err != nil {
			return err
		}
		probabilities = append(probabilities, prediction.Probabilities...)
	}
	x := autodiff.New().Input("x", autodiff.Batch, inputs)
	logits := nn.MLP{Hidden: hidden, Outputs: classes}.Apply("layers", x)
	return expect(stem, logits, rows, 1, minibatch.Dense(x, raw), func(p *autodiff.Program[float32], f *tensorfile.File) {
		p.Bind(x, raw)
		tensorfile.Put(f, "inputs", raw, rows, inputs)
		tensorfile.Put(f, "probabilities", probabilities, rows, classes)
	})
}

func transformer(stem string) error {
	const sequences, alphabet = 3, "abcdefghijklmnopqrstuvwxyz"
	result, err := lm.Train(context.Background(), strings.Repeat(alphabet+"thequickbrownfox", 100), lm.Config{Steps: 10})
	if err == nil {
		err = result.Model.Save(stem + ".safetensors")
	}
	if err != nil {
		return err
	}
	size := result.Model.Size()
	tokens, data := autodiff.New().Indices("tokens", len(alphabet)), indices(sequences*size.Context, len(alphabet))
	logits := nn.Transformer{Layers: size.Layers, Heads: size.Heads, Width: size.Width, Context: size.Context}.Apply("lm", tokens)
	return expect(stem, logits, len(data), size.Context, minibatch.Indices[float32](tokens, data), func(p *autodiff.Program[float32], f *tensorfile.File) {
		p.BindIndices(tokens, data)
		tensorfile.Put(f, "inputs", data, sequences, size.Context)
	})
}

// expect loads the model at stem, and saves its outputs, its gradients and its
// weights after AdamW on the inputs that feed and bind supply.
func expect(stem string, logits autodiff.Value, rows, length int, feed minibatch.Feed[float32], bind func(*autodiff.Program[float32], *tensorfile.File)) error {
	g, classes := logits.Graph(), logits.Shape()[1]
	labels, targets := g.Indices("labels", classes), indices(rows, classes)
	params, loadErr := loadParams(stem+".safetensors", g)
	f, fileErr := tensorfile.New("expected", adamW)
	forward, planErr := autodiff.NewProgram[float32](rows, logits)
	objective, err := minibatch.New(logits.CrossEntropy(labels).Mean(), minibatch.Config{Length: length}, feed, minibatch.Indices[float32](labels, targets))
	if err = errors.Join(loadErr, fileErr, planErr, err); err != nil {
		return err
	}
	defer objective.Close()
	bind(forward, f)
	if err := forward.Run(params); err != nil {
		return err
	}
	grad := make([]float32, len(params))
	objective.Evaluate(params, grad)
	result, err := descent.MinimizeObjective(context.Background(), objective, params, descent.Steps(adamW.Steps),
		descent.AdamW{Rate: adamW.Rate, Beta1: 0.9, Beta2: 0.999, Epsilon: adamW.Epsilon}, objective.WeightDecay(adamW.WeightDecay))
	if err != nil {
		return err
	}
	tensorfile.Put(f, "labels", targets)
	tensorfile.Put(f, "outputs", slices.Clone(forward.Output(0)), rows, classes)
	putParams(f, "gradient.", g, grad)
	putParams(f, "trained.", g, result.X)
	return f.Save(stem + ".expected.safetensors")
}

func putParams(f *tensorfile.File, prefix string, g *autodiff.Graph, buffer []float32) {
	for _, p := range g.Params() {
		tensorfile.Put(f, prefix+p.Name, slices.Clone(buffer[p.Offset:][:p.Len]), p.Shape...)
	}
}

func loadParams(path string, g *autodiff.Graph) (params []float32, err error) {
	f, err := tensorfile.Load(path)
	if err != nil {
		return nil, err
	}
	for _, p := range g.Params() {
		values, err := tensorfile.Get[float32](f, p.Name, p.Len)
		if err != nil {
			return nil, err
		}
		params = append(params, values...)
		if f.Kind == "network" && len(p.Shape) == 2 { // stored as outputs × inputs
			for i, v := range values {
				params[p.Offset+i%p.Shape[0]*p.Shape[1]+i/p.Shape[0]] = v
			}
		}
	}
	return params, nil
}
