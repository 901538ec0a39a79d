package main

import (
	"bufio"
	"cmp"
	"encoding/json"
	"fmt"
	"math"
	"math/rand/v2"
	"sync"
)

func init() { register("network-sparse", 13, sparseNetworks) }

// sparseNetworks races fits, without reading or saving. Each side
// trains on all rows for about the fewest epochs that come near its best test
// error, and the peers also get the batch and rate that serve them best.
func sparseNetworks(s *suite) ([]comparison, error) {
	levels, levelsErr := s.generate("shops.csv", func(w *bufio.Writer) error { return writeShops(w, 200_000, 1) })
	levelsTest, levelsTestErr := s.generate("shops-test.csv", func(w *bufio.Writer) error { return writeShops(w, 40_000, 2) })
	words, wordsErr := s.zipf("zipf-100k.svm", 100_000, 1)
	wordsTest, wordsTestErr := s.zipf("zipf-test.svm", zipfRows/10, 2)
	if err := cmp.Or(levelsErr, levelsTestErr, wordsErr, wordsTestErr); err != nil {
		return nil, err
	}
	peer := s.peer("network_sparse.py", levels, levelsTest)
	sklearn := peer.call("scikit-learn", "by_sklearn", "3")
	sklearn.run = sync.OnceValues(sklearn.run) // it is too slow to be the fastest peer
	table, err := s.race(comparison{title: "`--hidden 64,32` on 200,000 rows with a column of 50,000 levels; the fit", target: 2, quality: "test RMSE"},
		s.fitAlone(levelsTest, levels, "--hidden", "64,32", "--target", "y", "--validation", "0", "--epochs", "4"), peer.call("torch, EmbeddingBag", "by_torch", "3", "1024", "0.1"), sklearn)
	if err != nil {
		return nil, err
	}
	libsvm, err := s.race(comparison{title: "The same on LIBSVM, 100k × 1M, 60 Zipf non-zeros a row", target: 2, quality: "test log loss"},
		s.fitAlone(wordsTest, words, "--hidden", "64,32", "--validation", "0"), s.peer("network_sparse.py", words, wordsTest).call("torch, EmbeddingBag", "by_torch", "1", "1024", "0.03"))
	return []comparison{table, libsvm}, err
}

// fitAlone is testedNetwork with the time that the command reports for its fit.
func (s *suite) fitAlone(testPath string, args ...string) contender {
	return contender{"descent", func() (got sample, err error) {
		if _, err := s.descent("version"); err != nil { // builds it
			return got, err
		}
		modelPath := s.path("network.safetensors")
		got, output, err := process(s.path("descent"), append([]string{"fit", "--json", "-o", modelPath}, args...)...)
		var printed struct{ Seconds struct{ Fit float64 } }
		if err = cmp.Or(err, json.Unmarshal(output, &printed)); err != nil {
			return got, err
		}
		got.Seconds = printed.Seconds.Fit
		got.Quality, err = testError(s, modelPath, testPath)
		return got, err
	}}
}

// writeShops writes a table in which each shop has an effect of its own, and a slope.
func writeShops(w *bufio.Writer, rows int, seed uint64) error {
	const shops = 50_000
	world, random := rand.New(rand.NewPCG(0, 4)), rand.New(rand.NewPCG(seed, 5))
	effects := make([][2]float64, shops)
	for i := range effects {
		effects[i] = [2]float64{world.NormFloat64(), world.NormFloat64() / 2}
	}
	fmt.Fprintln(w, "shop,a,b,c,d,y")
	for range rows {
		shop, a, b, c, d := random.IntN(shops), random.NormFloat64(), random.NormFloat64(), random.NormFloat64(), random.NormFloat64()
		y := effects[shop][0] + effects[shop][1]*a + math.Sin(2*b) + c*d + random.NormFloat64()/2
		fmt.Fprintf(w, "s%d,%.4f,%.4f,%.4f,%.4f,%.4f\n", shop, a, b, c, d, y)
	}
	return nil
}
