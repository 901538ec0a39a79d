package cli

import (
	"fmt"
	"io"
	"math"
	"os"
	"sync/atomic"
	"time"

	"github.com/vbauerster/mpb/v8"
	"github.com/vbauerster/mpb/v8/decor"
	"golang.org/x/term"

	"github.com/descent/descent/recipe"
)

const (
	barDelay   = 300 * time.Millisecond // quicker work shows no bar
	barRefresh = 100 * time.Millisecond
	barUnits   = 1000
)

func (o *output) showsProgress() bool {
	return !o.quiet && !o.streaming && isTerminal(o.cmd.ErrOrStderr())
}

func isTerminal(w io.Writer) bool {
	file, ok := w.(*os.File)
	return ok && term.IsTerminal(int(file.Fd()))
}

// startProgressBar shows the fraction done and the text that poll gives, on a terminal, until the returned function is called.
func (o *output) startProgressBar(name string, poll func() (fraction float64, text string)) (remove func()) {
	if !o.showsProgress() {
		return func() {}
	}
	stop, stopped := make(chan struct{}), make(chan struct{})
	go func() {
		defer close(stopped)
		select {
		case <-stop:
			return
		case <-time.After(barDelay):
		}
		bars := mpb.New(mpb.WithOutput(o.cmd.ErrOrStderr()), mpb.WithWidth(30), mpb.WithRefreshRate(barRefresh))
		bar := bars.AddBar(barUnits+1, mpb.PrependDecorators(decor.Name(name)), mpb.AppendDecorators(decor.Any(func(decor.Statistics) string {
			_, text := poll()
			return text
		})))
		defer bars.Wait()
		defer bar.Abort(true)
		for {
			fraction, _ := poll()
			bar.SetCurrent(int64(barUnits * min(max(fraction, 0), 1)))
			select {
			case <-stop:
				return
			case <-time.After(barRefresh):
			}
		}
	}()
	return func() {
		close(stop)
		<-stopped
	}
}

func (o *output) startReadingBar(progress func() float64) (remove func()) {
	return o.startProgressBar("reading", func() (float64, string) { return progress(), fmt.Sprintf("%.0f%%", 100*progress()) })
}

// startDescentBar follows the run of a recipe.
func (o *output) startDescentBar(r *recipe.Recipe) (remove func()) {
	if !o.showsProgress() {
		return func() {}
	}
	var step, planned atomic.Int64
	var loss atomic.Uint64
	loss.Store(math.Float64bits(math.NaN()))
	earlier := r.Watch
	r.Watch = func(p recipe.Progress) {
		step.Store(int64(p.Step))
		planned.Store(int64(p.Planned))
		loss.Store(math.Float64bits(p.Loss))
		if earlier != nil {
			earlier(p)
		}
	}
	return o.startProgressBar("descending", func() (float64, string) {
		done, text := float64(step.Load()), fmt.Sprintf("step %d", step.Load())
		fraction := done / (done + 20) // without a plan the total is unknown
		if total := planned.Load(); total > 0 {
			fraction, text = done/float64(total), fmt.Sprintf("%s of %d", text, total)
		}
		return fraction, text + ", loss " + formatNumber(math.Float64frombits(loss.Load()))
	})
}
