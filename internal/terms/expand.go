package terms

import (
	"cmp"
	"context"

	"github.com/descent/descent/internal/block"
	"github.com/descent/descent/internal/cluster"
	"github.com/descent/descent/internal/kernel"
	"github.com/descent/descent/internal/pool"
	"github.com/descent/descent/internal/schema"
	"github.com/descent/descent/internal/store"
)

// ChooseTransform chooses how to store the dense features of s, from a sample of the source rows on all ranks.
func ChooseTransform[T kernel.Float](source *store.Data[float64], s *schema.Schema) (store.ColumnTransform, error) {
	const sampleRows = 256
	sample, expander := block.Block[float64]{Columns: s.DenseCount()}, schema.NewExpander(s)
	err := source.Sample(sampleRows, 0).LocalData().Reader(nil).Each(1, sampleRows, func(_, _ int, tile *block.Block[float64]) {
		_ = expander.Expand(&sample, tile) // Expand reports a value that is not finite
	})
	if err != nil {
		return store.ColumnTransform{}, err
	}
	columns := make([][]float64, sample.Columns)
	for _, dense := range cluster.Gather(source.Communicator(), sample.Dense) {
		for i, value := range dense {
			columns[i%len(columns)] = append(columns[i%len(columns)], value)
		}
	}
	transform := store.IdentityTransform(len(columns))
	for j, values := range columns {
		if len(values) > 0 {
			transform.Shift[j], transform.Scale[j] = store.ChooseShiftScale[T](values)
		}
	}
	return transform, source.Communicator().Err()
}

// Storage says how to store expanded rows.
type Storage struct {
	Transform  store.ColumnTransform
	Budget     int64 // bytes of rows to keep in memory
	KeepSource bool  // for [store.Data.Source]
}

// An expansionTask is one block of the result.
type expansionTask[T kernel.Float] struct {
	source, expanded block.Block[float64]
	stored           block.Block[T]
	err              *schema.DomainError
}

// Expand stores the rows of source with the features of s, which has a design.
func Expand[T kernel.Float](ctx context.Context, workers *pool.Pool, source *store.Data[float64], s *schema.Schema, storage Storage) (*store.Data[T], error) {
	const blockValues = 1 << 15
	valueCount := 1
	for _, t := range s.TermLayouts() {
		valueCount += t.ProductCount
	}
	builder := store.NewExpansionBuilder[T](storage.Budget, storage.KeepSource)
	defer builder.Close()
	local, encoder, blockRows := source.LocalData(), schema.NewEncoder(s), max(1, blockValues/valueCount)
	reader, tasks := local.Reader(nil), make([]expansionTask[T], workers.Size())
	for first := 0; first < local.Rows() && ctx.Err() == nil; {
		taskCount := 0
		for ; taskCount < len(tasks) && first < local.Rows(); taskCount, first = taskCount+1, first+blockRows {
			rows := &tasks[taskCount].source
			rows.Reset(local.Dense())
			err := reader.Range(first, min(first+blockRows, local.Rows()), blockRows, func(_, _ int, tile *block.Block[float64]) { rows.Append(tile, 0, tile.Rows) })
			if err != nil {
				return nil, err
			}
		}
		if err := runTasks(workers, tasks[:taskCount], encoder, builder, storage.Transform); err != nil {
			return nil, err
		}
	}
	if err := cmp.Or(context.Cause(ctx), source.Communicator().Err()); err != nil {
		return nil, err
	}
	return builder.Finish(s, storage.Transform).Distribute(source.Communicator()), nil
}

// runTasks expands and fills blocks in parallel, and reserves their space in order.
func runTasks[T kernel.Float](workers *pool.Pool, tasks []expansionTask[T], encoder *schema.Encoder, builder *store.ExpansionBuilder[T], transform store.ColumnTransform) (err error) {
	workers.Run(len(tasks), func(_, i int) {
		t := &tasks[i]
		encoder.Reset(&t.expanded)
		t.err = encoder.Expand(&t.expanded, &t.source)
		store.ApplyTransform(&t.stored, &t.expanded, transform)
	})
	slots, errs := make([]*store.Slot[T], len(tasks)), make([]error, len(tasks))
	for i := range tasks {
		if tasks[i].err != nil {
			return tasks[i].err
		}
		slots[i], err = builder.Reserve(&tasks[i].stored, &tasks[i].source)
		if err != nil {
			return err
		}
	}
	workers.Run(len(tasks), func(_, i int) { errs[i] = slots[i].Fill(&tasks[i].stored) })
	return cmp.Or(errs...)
}
