package main

import (
	"cmp"
	"context"
	"fmt"
	"strconv"

	"github.com/descent/descent/dataset"
	"github.com/descent/descent/internal/kernel"
	"github.com/descent/descent/model"
	"github.com/descent/descent/recipe"
	"github.com/descent/descent/train"
)

func init() { register("fashion-accuracy", 9, fashionAccuracy) }

// fashionAccuracy gives each contender the fewest epochs, with its rate decaying
// over them, that reach 88% on the test images. JAX also gets its best batch and rate.
func fashionAccuracy(s *suite) ([]comparison, error) {
	x, y, err := fashion("train")
	if err != nil {
		return nil, err
	}
	testX, testY, err := fashion("t10k")
	if err != nil {
		return nil, err
	}
	trainPath, trainErr := s.share("fashion", x, y)
	testPath, testErr := s.share("fashion-test", testX, testY)
	if err := cmp.Or(trainErr, testErr); err != nil {
		return nil, err
	}
	ours := func(epochs int) contender {
		return contender{"descent", func() (sample, error) {
			var fitted *model.Model
			got, err := timed("", func() (_ float64, err error) {
				fitted, err = fitImages(x, y, epochs)
				return 0, err
			}).run()
			if err == nil {
				got.Quality, err = accuracy(fitted, testX, testY)
			}
			return got, err
		}}
	}
	jax := s.peer("fashion_jax.py", trainPath, testPath)
	theirs := func(batch, rate string) func(int) contender {
		return func(epochs int) contender {
			return jax.call(fmt.Sprintf("JAX, %d epochs, batch %s, rate %s", epochs, batch, rate), "train", strconv.Itoa(epochs), batch, rate)
		}
	}
	families := []func(int) contender{ours}
	if !s.oursOnly {
		families = append(families, theirs("128", "0.003"), theirs("256", "0.005"))
	}
	contenders := make([]contender, len(families))
	for i, family := range families {
		if contenders[i], err = fewestEpochs(family, 0.88); err != nil {
			return nil, err
		}
	}
	soonest, err := s.race(comparison{title: "MLP 784-256-128-10, Fashion-MNIST, to 88% test accuracy", target: 2, quality: "accuracy"}, contenders[0], contenders[1:]...)
	if err != nil {
		return nil, err
	}
	untuned, err := s.race(comparison{title: "The same network, until it stops by itself", quality: "accuracy"}, ours(0))
	return []comparison{soonest, untuned}, err
}

func fewestEpochs(family func(epochs int) contender, goal float64) (contender, error) {
	const most = 10
	for epochs := 1; epochs <= most; epochs++ {
		if got, err := family(epochs).run(); err != nil || got.Quality >= goal {
			return family(epochs), err
		}
	}
	return contender{}, fmt.Errorf("%s does not reach %v", family(most).name, goal)
}

func fitImages(x []float32, y []float64, epochs int) (*model.Model, error) {
	data, err := dataset.Dense(x, fashionPixels, y)
	if err != nil {
		return nil, err
	}
	result, err := train.Network(context.Background(), data, train.NetworkOptions[float32]{
		Hidden: []int{256, 128}, Loss: train.Softmax, Recipe: recipe.Recipe{Epochs: epochs},
	})
	if err != nil {
		return nil, err
	}
	return result.Model, nil
}

func accuracy(m *model.Model, x []float32, y []float64) (float64, error) {
	right, row := 0, make([]float64, len(x)/len(y))
	for i, class := range y {
		kernel.Convert(row, x[i*len(row):])
		prediction, err := m.Predict(row)
		if err != nil {
			return 0, err
		}
		if prediction.Value == class {
			right++
		}
	}
	return float64(right) / float64(len(y)), nil
}
