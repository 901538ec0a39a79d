package concurrencytest

import (
	"context"
	"io"
	"net/http"
	"net/http/httptest"
	"runtime"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/descent/descent/lm"
	"github.com/descent/descent/recipe"
	"github.com/descent/descent/train"
)

// benchmarkEachLoad runs a benchmark for fits of long, middling and short parallel tasks.
func benchmarkEachLoad(b *testing.B, benchmark func(*testing.B, job)) {
	for _, load := range []struct {
		name string
		run  job
	}{
		{"linear", linearJob(denseData[float32](b, 300_000, 50), train.LinearOptions[float32]{})},
		{"lm", languageModelJob(lm.Size{}, 3)},
		{"network", networkJob(denseData[float32](b, 6000, 400), 1, 256, 128)},
	} {
		b.Run(load.name, func(b *testing.B) { benchmark(b, load.run) })
	}
}

// Start two copies of this benchmark at once to see how processes share the cores.
func BenchmarkAlone(b *testing.B) { benchmarkEachLoad(b, benchmarkJob) }

func benchmarkJob(b *testing.B, run job) {
	for b.Loop() {
		run.mustRun(b, nil)
	}
}

func BenchmarkMoreThreadsThanCores(b *testing.B) {
	benchmarkEachLoad(b, func(b *testing.B, run job) {
		setProcs(b, 4*runtime.NumCPU())
		benchmarkJob(b, run)
	})
}

// The time is that for each of the eight, to compare with BenchmarkAlone.
func BenchmarkEightAtOnce(b *testing.B) {
	benchmarkEachLoad(b, func(b *testing.B, run job) {
		for b.Loop() {
			var fits sync.WaitGroup
			for range 8 {
				fits.Go(func() { run.mustRun(b, nil) })
			}
			fits.Wait()
		}
		b.ReportMetric(float64(b.Elapsed())/float64(8*b.N), "ns/op")
	})
}

// startBackgroundFit keeps a fit running until the benchmark ends.
func startBackgroundFit(b *testing.B, run job) {
	ctx, cancel := context.WithCancel(b.Context())
	var fit sync.WaitGroup
	fit.Go(func() {
		for ctx.Err() == nil {
			_, _ = run(ctx, nil) // it fails once cancelled
		}
	})
	b.Cleanup(func() { cancel(); fit.Wait() })
}

func BenchmarkSmallFit(b *testing.B) {
	small := linearJob(denseData[float32](b, 5000, 37), train.LinearOptions[float32]{})
	b.Run("alone", func(b *testing.B) { benchmarkJob(b, small) })
	benchmarkEachLoad(b, func(b *testing.B, large job) {
		startBackgroundFit(b, large)
		benchmarkJob(b, small)
	})
}

// Go polls the network only every 10 ms while all its processors are busy, so a server should spare one.
func BenchmarkRequestBesideAFit(b *testing.B) {
	benchmarkEachLoad(b, benchmarkRequests)
	b.Run("a core spared", func(b *testing.B) {
		spare := recipe.Recipe{Threads: max(1, runtime.GOMAXPROCS(0)-1)}
		benchmarkRequests(b, linearJob(denseData[float32](b, 300_000, 50), train.LinearOptions[float32]{Recipe: spare}))
	})
}

func benchmarkRequests(b *testing.B, run job) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "ok") }))
	defer server.Close()
	startBackgroundFit(b, run)
	var latencies []time.Duration
	for b.Loop() {
		start := time.Now()
		response, err := server.Client().Get(server.URL)
		if err != nil {
			b.Fatal(err)
		}
		_, _ = io.Copy(io.Discard, response.Body)
		_ = response.Body.Close()
		latencies = append(latencies, time.Since(start))
		time.Sleep(time.Millisecond)
	}
	slices.Sort(latencies)
	b.ReportMetric(float64(latencies[len(latencies)/2].Microseconds()), "median-µs")
	b.ReportMetric(float64(latencies[len(latencies)*95/100].Microseconds()), "p95-µs")
}
