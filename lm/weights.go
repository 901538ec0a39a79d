package lm

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"

	"github.com/descent/descent/internal/kernel"
	"github.com/descent/descent/internal/num"
	"github.com/descent/descent/internal/tensorfile"
)

const (
	maxShards    = 16
	panelColumns = 128 // what the product of one row keeps in registers
)

// weights are a transformer's, laid out for generation. Each character reads all
// of them once, so they lie in the order in which a thread reads them.
type weights struct {
	embedding []float32
	layers    []layer
	norm      layerNorm
	head      packedMatrix
	headBias  []float32
	cos, sin  []float32 // of the rotary angles, by position
}

type layer struct {
	norm1, norm2 layerNorm
	shards       []shard
}

type layerNorm struct{ gain, bias []float32 }

// A shard is some of a layer's heads, and as large a share of its GELU units.
// Shards depend on one another only through the sums of their outputs.
type shard struct {
	firstHead, heads   int
	qkv, out, up, down packedMatrix
}

// A packedMatrix is cut into panels of columns, each of them contiguous.
type packedMatrix struct {
	rows, cols int
	panels     []float32
}

// packMatrix copies the rows×cols block at the start of src.
func packMatrix(src []float32, stride, rows, cols int) packedMatrix {
	m := packedMatrix{rows, cols, make([]float32, 0, rows*cols)}
	for left := 0; left < cols; left += panelColumns {
		for r := range rows {
			m.panels = append(m.panels, src[r*stride+left:][:min(panelColumns, cols-left)]...)
		}
	}
	return m
}

func (s Size) headWidth() int  { return s.Width / s.Heads }
func (s Size) shardCount() int { return min(s.Heads, maxShards) }

// A weightReader keeps the first error of a file. After that it reads and allocates nothing.
type weightReader struct {
	Size
	file       *tensorfile.File
	paramCount int
	err        error
}

func (r *weightReader) read(classes int) *weights {
	w := &weights{embedding: r.readTensor("embedding.weight", classes*r.Width), norm: r.readNorm("norm"), headBias: r.readTensor("head.bias", classes)}
	head := r.readTensor("head.weight", r.Width*classes)
	for i := range r.Layers {
		w.layers = append(w.layers, r.readLayer(strconv.Itoa(i)+"."))
	}
	if r.err != nil {
		return nil
	}
	w.head = packMatrix(head, classes, r.Width, classes)
	w.cos, w.sin = computeRotaryTables(r.Context, r.headWidth()/2)
	return w
}

func (r *weightReader) readLayer(prefix string) layer {
	width := r.Width
	l := layer{norm1: r.readNorm(prefix + "norm1"), norm2: r.readNorm(prefix + "norm2")}
	qkv, out := r.readTensor(prefix+"qkv.weight", 3*width*width), r.readTensor(prefix+"out.weight", width*width)
	up, down := r.readTensor(prefix+"up.weight", 4*width*width), r.readTensor(prefix+"down.weight", 4*width*width)
	var shardQKV []float32 // a shard's columns of the queries, keys and values
	for i := 0; i < r.shardCount() && r.err == nil; i++ {
		s := shard{firstHead: i * r.Heads / r.shardCount()}
		s.heads = (i+1)*r.Heads/r.shardCount() - s.firstHead
		first, n := s.firstHead*r.headWidth(), s.heads*r.headWidth()
		shardQKV = shardQKV[:0]
		for part := range slices.Chunk(qkv, width) {
			shardQKV = append(shardQKV, part[first:][:n]...)
		}
		s.qkv = packMatrix(shardQKV, 3*n, width, 3*n)
		s.out = packMatrix(out[first*width:], width, n, width)
		s.up, s.down = packMatrix(up[4*first:], 4*width, width, 4*n), packMatrix(down[4*first*width:], width, 4*n, width)
		l.shards = append(l.shards, s)
	}
	return l
}

func (r *weightReader) readNorm(name string) layerNorm {
	return layerNorm{r.readTensor(name+".weight", r.Width), r.readTensor(name+".bias", r.Width)}
}

func (r *weightReader) readTensor(name string, count int) []float32 {
	if r.err != nil {
		return nil
	}
	values, err := tensorfile.View[float32](r.file, graphName+"."+name, count)
	if size := kernel.MaxAbs(values); !num.Finite(size) {
		err = fmt.Errorf("the tensor %s.%s holds %v", graphName, name, size)
	}
	r.paramCount, r.err = r.paramCount+count, cmp.Or(r.err, err)
	return values
}

func computeRotaryTables(positions, half int) (cos, sin []float32) {
	cos, sin = make([]float32, positions*half), make([]float32, positions*half)
	kernel.RotaryAngles(cos, sin, half)
	return cos, sin
}
