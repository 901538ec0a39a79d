package lm

import (
	"github.com/descent/descent/internal/cluster"
	"github.com/descent/descent/internal/trainer"
	"github.com/descent/descent/nn/minibatch"
)

// A distributedObjective is the loss over a text that every rank holds. Each takes its part of every batch.
type distributedObjective struct {
	*minibatch.Objective[float32]
	communicator *cluster.Communicator // nil for one process
	idle         bool                  // the batch has fewer sequences than there are ranks, and none for this one
	allSequences []int
	weight       float64
}

// SetBatch implements [descent.Batched].
func (o *distributedObjective) SetBatch(sequences []int) {
	if o.communicator == nil {
		o.Objective.SetBatch(sequences)
		return
	}
	if sequences == nil {
		for len(o.allSequences) < o.Rows() {
			o.allSequences = append(o.allSequences, len(o.allSequences))
		}
		sequences = o.allSequences
	}
	rank, size := o.communicator.Rank(), o.communicator.Size()
	local := sequences[rank*len(sequences)/size : (rank+1)*len(sequences)/size]
	o.idle = len(local) == 0
	o.Objective.SetBatch(local)
}

// Evaluate implements [descent.Objective]. A nil grad asks for the loss alone.
func (o *distributedObjective) Evaluate(params, grad []float32) (loss float64) {
	o.weight = 0
	if !o.idle {
		loss = o.Objective.Evaluate(params, grad)
		o.weight = o.Objective.BatchWeight()
	}
	if o.communicator == nil {
		return loss
	}
	sums := [2]float64{o.weight, loss * o.weight}
	trainer.AllReduceMean(o.communicator, grad, sums[:])
	o.weight = sums[0]
	return sums[1] / o.weight
}

// Value implements [descent.Valuer].
func (o *distributedObjective) Value(params []float32) float64 { return o.Evaluate(params, nil) }

// BatchWeight implements [descent.Weighted].
func (o *distributedObjective) BatchWeight() float64 { return o.weight }
