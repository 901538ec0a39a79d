package mlp

import (
	"math/rand/v2"
	"slices"

	"github.com/descent/descent/autodiff"
	"github.com/descent/descent/internal/fitted"
	"github.com/descent/descent/internal/kernel"
)

// initialParams returns the starting parameters, which predict about the best constant.
func (r *run[T]) initialParams() []float32 {
	g := r.graph
	if r.Init != nil {
		return r.adoptInitialParams()
	}
	x := autodiff.Start[float32](g.Graph, r.Recipe.Seed)
	if r.embedding != nil {
		x = slices.Concat(r.embedding.splitDense(x, g.Embedding.Len))
	}
	first, last := g.Layers[0], g.Layers[len(g.Layers)-1]
	// With few features, the units' kinks must start spread over the features' range.
	if n := first.Weight.Len / first.Bias.Len; n > 0 {
		random, biases := rand.New(rand.NewPCG(r.Recipe.Seed, 1)), fitted.ParamValues(x, first.Bias)
		for i := range biases {
			biases[i] = 1.5 * (2*random.Float32() - 1) / float32(n)
		}
	}
	kernel.Scale(0.1, fitted.ParamValues(x, last.Weight))
	copy(fitted.ParamValues(x, last.Bias), r.target.initialOutputs)
	r.imputeUnseenEmbeddings(x)
	return x
}

// adoptInitialScaling takes the input scaling from Init, except for the features to which that gives a scale of 0.
func (f *fitter[T]) adoptInitialScaling() {
	if f.Init == nil {
		return
	}
	parts, _ := f.Init.Parts() // which fails only with splines
	s, initial, transform := f.inputScaling, parts.Inputs, f.data.Transform()
	adopted := &fitted.Scaling{Centre: s.Centre, Scale: s.Scale, Low: s.Low, High: s.High, Knee: s.Knee}
	for j, scale := range initial.Scale {
		if scale == 0 || initial.Low[j] == initial.High[j] && !f.data.Schema().Indexed {
			continue
		}
		centre := initial.Centre[j]
		if len(transform.Scale) > 0 {
			centre, scale = (centre-transform.Shift[j])*transform.Scale[j], scale/transform.Scale[j]
		}
		rescale := func(z float32) float32 { // from the scaling of the new data
			return float32(min(max((float64(z)/s.Scale[j]+s.Centre[j]-centre)*scale, -maxScaledValue), maxScaledValue))
		}
		low, high := min(initial.Low[j], rescale(s.Low[j])), max(initial.High[j], rescale(s.High[j]))
		adopted.Centre[j], adopted.Scale[j], adopted.Low[j], adopted.High[j], adopted.Knee[j] = centre, scale, low, high, initial.Knee[j]
	}
	adopted.Prepare(f.data.Schema())
	f.inputScaling = adopted
}

// adoptInitialParams returns the weights of Init, with the last layer converted to this run's target scaling.
func (r *run[T]) adoptInitialParams() []float32 {
	parts, _ := r.Init.Parts()
	x, last := slices.Clone(parts.Params), parts.Graph.Layers[len(parts.Graph.Layers)-1]
	ratio, biases := float32(parts.Scale/r.target.scale), fitted.ParamValues(x, last.Bias)
	kernel.Scale(ratio, fitted.ParamValues(x, last.Weight))
	kernel.Affine(biases, biases, ratio, float32((parts.Shift-r.target.shift)/r.target.scale))
	if e := r.embedding; e != nil {
		copy(e.allParams, x)
		return slices.Concat(e.splitDense(x, len(e.weights)))
	}
	return x
}

// imputeUnseenEmbeddings sets the embedding of each sparse feature that no training row has,
// and that therefore takes no part in training: for a level, to the mean over its
// column's rows; otherwise to zero.
// A network that started from another keeps that one's.
func (r *run[T]) imputeUnseenEmbeddings(x []float32) {
	if r.Init != nil {
		return
	}
	g := r.graph
	width := g.Layers[0].Bias.Len
	var embedding []float32
	if r.embedding != nil {
		embedding = r.embedding.weights
	} else {
		embedding = fitted.ParamValues(x, g.Embedding)
	}
	frequencies := r.summary.SparseFrequency
	fillUnseen := func(from, to int, value []float32) {
		for j := from; j < to; j++ {
			if frequencies[j] == 0 {
				copy(embedding[j*width:], value)
			}
		}
	}
	mean := make([]float32, width)
	fillUnseen(0, len(frequencies), mean)
	for _, span := range r.data.Schema().CellSpans() {
		clear(mean)
		for j := span.First; j <= span.Unseen; j++ {
			kernel.Axpy(float32(frequencies[j]), embedding[j*width:][:width], mean)
		}
		fillUnseen(span.First, span.Unseen+1, mean)
	}
}
