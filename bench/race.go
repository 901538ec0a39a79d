package main

import (
	"fmt"
	"os"
	"runtime"
	"time"
)

// A sample is one run of a contender.
type sample struct {
	Seconds float64 `json:"seconds"`
	Quality float64 `json:"quality"` // such as the loss reached; 0 if there is none
	Bytes   int64   `json:"bytes"`   // peak resident memory; 0 if it was not measured
}

// A contender is ours or a peer, ready to run.
type contender struct {
	name string
	run  func() (sample, error)
}

// timed makes a contender of a function in this process, which returns its quality.
func timed(name string, f func() (quality float64, err error)) contender {
	return contender{name, func() (sample, error) {
		runtime.GC()
		start := time.Now()
		quality, err := f()
		return sample{Seconds: time.Since(start).Seconds(), Quality: quality}, err
	}}
}

type entry struct {
	name string
	sample
}

// A comparison is a row of the results.
type comparison struct {
	title   string
	target  float64 // how many times sooner ours should be; 0 for no target
	quality string  // what Quality means, such as "loss"
	ours    entry
	peers   []entry
}

// race runs the contenders in turn for the suite's rounds, or for as many as
// fit in a minute, and fills in each one's fastest run.
func (s *suite) race(c comparison, ours contender, peers ...contender) (comparison, error) {
	if s.oursOnly {
		peers = nil
	}
	contenders := append([]contender{ours}, peers...)
	best := make([]entry, len(contenders))
	start := time.Now()
	for round := 0; round < s.rounds && time.Since(start) < time.Minute; round++ {
		for i, contender := range contenders {
			time.Sleep(150 * time.Millisecond) // lets the last contender's threads stop spinning
			got, err := contender.run()
			if err != nil {
				return c, fmt.Errorf("%s: %w", contender.name, err)
			}
			if round == 0 || got.Seconds < best[i].Seconds {
				best[i] = entry{contender.name, got}
			}
		}
	}
	for _, e := range best {
		fmt.Fprintf(os.Stderr, "  %s: %s, %s %.10g\n", e.name, e.cost(), c.quality, e.Quality)
	}
	c.ours, c.peers = best[0], best[1:]
	return c, nil
}
