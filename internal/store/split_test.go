package store

import (
	"context"
	"math/rand/v2"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/descent/descent/internal/block"
	"github.com/descent/descent/internal/cluster"
	"github.com/descent/descent/internal/cluster/clustertest"
	"github.com/descent/descent/internal/schema"
)

// noKey gives rows their labels as classes.
const noKey = block.KeyCount

// buildLabelled stores the rows from first on. Each has its index as its feature, and its label as a key or as its class.
func buildLabelled(labels []int, first int, key block.Key, budget int64) (*Data[float64], error) {
	s, builder := &schema.Schema{Inputs: []schema.Input{{Fill: []float64{0}}}}, NewBuilder[float64](budget)
	if key == noKey {
		s.Classes = make([]string, maxLabel+1)
	}
	for chunk := range slices.Chunk(labels, 70) {
		b := &block.Block[float64]{Rows: len(chunk), Columns: 1}
		for _, label := range chunk {
			b.Dense, b.Y = append(b.Dense, float64(first)), append(b.Y, float64(label))
			first++
		}
		if key != noKey {
			b.Keys[key] = b.Y
		}
		if err := builder.Append(b); err != nil {
			return nil, err
		}
	}
	return builder.Finish(s, IdentityTransform(1)), nil
}

const maxLabel = 11

type fataler interface{ Fatal(args ...any) }

// readLabelled returns the indices of the rows, and the number of rows with each label.
func readLabelled(t fataler, data *Data[float64]) (rows []int, counts [maxLabel + 1]int) {
	err := data.Reader(nil).Each(1, 33, func(_, _ int, tile *block.Block[float64]) {
		for r, label := range tile.Y {
			rows = append(rows, int(tile.Dense[r]))
			counts[int(label)]++
			for key, values := range tile.Keys {
				if data.HasKey(block.Key(key)) && values[r] != label {
					t.Fatal("a key does not belong to its row:", values[r], label)
				}
			}
		}
	})
	if err != nil {
		t.Fatal(err)
	}
	return rows, counts
}

func TestFoldsFollowClassesGroupsAndTime(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		labels := rapid.SliceOfN(rapid.IntRange(0, maxLabel), 20, 500).Draw(t, "labels")
		key := rapid.SampledFrom([]block.Key{noKey, block.GroupKey, block.TimeKey}).Draw(t, "key")
		data, err := buildLabelled(labels, 0, key, rapid.Int64Range(0, 10_000).Draw(t, "budget"))
		if err != nil {
			t.Fatal(err)
		}
		defer data.Close()
		maxFolds, _ := data.MaxFolds()
		if maxFolds < 2 {
			return
		}
		count, seed := rapid.IntRange(2, min(maxFolds, 25)).Draw(t, "folds"), rapid.Uint64().Draw(t, "seed")
		_, totals := readLabelled(t, data)
		timesHeldOut, lastTraining := make([]int, len(labels)), []int(nil)
		for fold := range count {
			training, heldOut := data.Fold(fold, count, seed)
			trainingRows, trainingCounts := readLabelled(t, training)
			heldOutRows, heldOutCounts := readLabelled(t, heldOut)
			if len(trainingRows) == 0 || len(heldOutRows) == 0 || key != block.TimeKey && len(trainingRows)+len(heldOutRows) != len(labels) {
				t.Fatalf("fold %d has %d and %d rows", fold, len(trainingRows), len(heldOutRows))
			}
			for _, row := range heldOutRows {
				timesHeldOut[row]++
			}
			checkSides(t, key, count, totals[:], trainingCounts[:], heldOutCounts[:])
			lastTraining = trainingRows
		}
		for row, times := range timesHeldOut {
			if isEarliest := key == block.TimeKey && slices.Contains(lastTraining, row); times != countIf(!isEarliest, 1) {
				t.Fatalf("row %d was held out %d times", row, times)
			}
		}
	})
}

func checkSides(t *rapid.T, key block.Key, folds int, totals, training, heldOut []int) {
	firstHeldOut := slices.IndexFunc(heldOut, func(count int) bool { return count > 0 })
	for label, total := range totals {
		var ok bool
		switch key {
		case block.GroupKey:
			ok = training[label] == 0 || heldOut[label] == 0
		case block.TimeKey:
			ok = training[label] == countIf(label < firstHeldOut, total)
		default:
			ok = heldOut[label] >= total/folds && heldOut[label] <= (total+folds-1)/folds
		}
		if !ok {
			t.Fatalf("the labels %v were split into %v and %v", totals, training, heldOut)
		}
	}
}

func drawLabels(count int) []int {
	labels, random := make([]int, count), rand.New(rand.NewPCG(1, 1))
	for i := range labels {
		labels[i] = 1 + random.IntN(maxLabel)
	}
	labels[count/2] = 0 // a class with one row
	return labels
}

func TestAHeldOutFractionFollowsClassesGroupsAndTime(t *testing.T) {
	labels := drawLabels(2200)
	for _, key := range []block.Key{noKey, block.GroupKey, block.TimeKey} {
		data, err := buildLabelled(labels, 0, key, unlimited)
		if err != nil {
			t.Fatal(err)
		}
		for seed := range uint64(10) {
			training, heldOut := data.Split(0, 3.0/11, seed)
			_, kept := readLabelled(t, training)
			_, held := readLabelled(t, heldOut)
			for label := range kept {
				total := kept[label] + held[label]
				ok := map[block.Key]bool{
					noKey:          kept[label] > 0 && max(held[label]-total*3/11, total*3/11-held[label]) <= 3,
					block.GroupKey: kept[label]*held[label] == 0 && heldOut.Rows() > 450 && heldOut.Rows() < 750,
					block.TimeKey:  held[label] == countIf(label > maxLabel-3, total),
				}[key]
				if !ok || training.Rows()+heldOut.Rows() != len(labels) {
					t.Fatalf("key %d, seed %d: split into %v and %v", key, seed, kept, held)
				}
			}
		}
	}
}

func TestSplitsDoNotDependOnTheRanks(t *testing.T) {
	labels, starts := drawLabels(1500), []int{0, 137, 137, 1500}
	heldOutRows := func(data *Data[float64]) []int {
		_, fold := data.Fold(1, 3, 7)
		_, fraction := data.Split(0, 0.3, 7)
		foldRows, _ := readLabelled(t, fold)
		fractionRows, _ := readLabelled(t, fraction)
		return append(foldRows, fractionRows...)
	}
	for _, key := range []block.Key{noKey, block.GroupKey, block.TimeKey} {
		whole, err := buildLabelled(labels, 0, key, unlimited)
		if err != nil {
			t.Fatal(err)
		}
		expected := heldOutRows(whole)
		clustertest.Launch(len(starts)-1, func(transport cluster.Transport) {
			status, err := cluster.Run(t.Context(), transport, func(ctx context.Context) cluster.ExitStatus {
				rank := transport.Rank()
				local, _ := buildLabelled(labels[starts[rank]:starts[rank+1]], starts[rank], key, unlimited) // only spilling can fail
				if !slices.Equal(heldOutRows(local.Distribute(cluster.From(ctx))), expected) {
					t.Errorf("key %d: rank %d holds out other rows than one process", key, rank)
				}
				return cluster.ExitStatus{}
			})
			if err != nil || status.Code != 0 {
				t.Error(status, err)
			}
		})
	}
}

func TestAScopeLeavesTheBudgetAsItWas(t *testing.T) {
	data := buildSorted(t, 10_000, 1<<20)
	used := data.storage.used
	scope := data.Scoped()
	training, _ := scope.Fold(0, 5, 1)
	copied, err := training.Reader(nil).CopyIfSmall()
	if err != nil || copied == training || copied.Rows() != 8000 || scope.Close() != nil || data.storage.used != used {
		t.Errorf("copied %d rows with the error %v; %d bytes are in use, expected %d", copied.Rows(), err, data.storage.used, used)
	}
}
