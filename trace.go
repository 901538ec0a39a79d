package descent

import (
	"encoding/csv"
	"fmt"
	"io"
	"strconv"
	"time"
)

// Trace writes a CSV row of step, loss, grad_norm and lr at the start and after
// every step. Given names, it adds a column for each of the first parameters.
// An error in writing is returned when the run ends.
func Trace(w io.Writer, names ...string) Option { return traceOption{w, names} }

type traceOption struct {
	w     io.Writer
	names []string
}

func (o traceOption) apply(s *settings) { s.typed = append(s.typed, o) }

const (
	traceBufferSize = 32 << 10
	maxTraceDelay   = 200 * time.Millisecond // so that a slow run can be watched
)

type tracer[T Float] struct {
	traceOption
	bits      int
	buffer    []byte
	lastWrite time.Time
	err       error
}

func newTracer[T Float](o traceOption, parameterCount, bits int) *tracer[T] {
	o.names = o.names[:min(len(o.names), parameterCount)]
	return &tracer[T]{traceOption: o, bits: bits}
}

func (t *tracer[T]) observe(s *State[T]) {
	if t.buffer == nil {
		t.buffer = make([]byte, 0, 2*traceBufferSize)
		header := append([]string{"step", "loss", "grad_norm", "lr"}, t.names...)
		t.err = csv.NewWriter(t.w).WriteAll([][]string{header})
	}
	t.buffer = strconv.AppendInt(t.buffer, int64(s.Step), 10)
	t.appendField(s.Loss, 64)
	t.appendField(s.GradNorm, 64)
	t.appendField(s.Rate, 64)
	for i := range t.names {
		t.appendField(float64(s.X[i]), t.bits)
	}
	t.buffer = append(t.buffer, '\n')
	if len(t.buffer) >= traceBufferSize || time.Since(t.lastWrite) > maxTraceDelay {
		t.write()
	}
}

func (t *tracer[T]) appendField(v float64, bits int) {
	t.buffer = strconv.AppendFloat(append(t.buffer, ','), v, 'g', -1, bits)
}

func (t *tracer[T]) write() {
	if t.err == nil && len(t.buffer) > 0 {
		_, t.err = t.w.Write(t.buffer)
	}
	t.buffer, t.lastWrite = t.buffer[:0], time.Now()
}

func (t *tracer[T]) flush() error {
	t.write()
	if t.err != nil {
		return fmt.Errorf("writing the trace: %w", t.err)
	}
	return nil
}
