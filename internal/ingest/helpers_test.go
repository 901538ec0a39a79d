package ingest

import (
	"cmp"
	"context"
	"errors"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/descent/descent/internal/block"
	"github.com/descent/descent/internal/cluster"
	"github.com/descent/descent/internal/cluster/clustertest"
	"github.com/descent/descent/internal/kernel"
	"github.com/descent/descent/internal/schema"
	"github.com/descent/descent/internal/table"
)

// A readResult is what Read stored. Each row has its dense features in the user's
// units, then its sparse features' indices and any values, its target and its weight.
type readResult struct {
	schema *schema.Schema
	rows   [][]float64
	notes  []string
	extras block.Block[float64] // the offsets and keys
}

func generateRows(count int, row func(i int, random *rand.Rand) string) []string {
	random, rows := rand.New(rand.NewPCG(1, 2)), make([]string, count)
	for i := range rows {
		rows[i] = row(i, random)
	}
	return rows
}

func writeTable(t *testing.T, header string, rows []string) (path string) {
	t.Helper()
	path = filepath.Join(t.TempDir(), "data.csv")
	if err := os.WriteFile(path, []byte(header+"\n"+strings.Join(rows, "\n")+"\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

// readFile reads this rank's share of a file whose target is y. The budget defaults to 1 GiB.
func readFile[T kernel.Float](ctx context.Context, path string, opts Options) (*readResult, error) {
	source, err := table.OpenAll(ctx, []string{path}, table.Options{Header: "yes", Format1: opts.Format1})
	if err != nil {
		return nil, err
	}
	defer source.Close()
	opts.Target, opts.MemoryBudget = "y", cmp.Or(opts.MemoryBudget, 1<<30)
	data, notes, err := Read[T](ctx, source, opts)
	if err != nil {
		return nil, err
	}
	defer data.Close()
	result := &readResult{schema: data.Schema(), notes: notes}
	err = data.LocalData().Reader(nil).Each(1, 256, func(_, _ int, tile *block.Block[T]) {
		result.extras.Append(&block.Block[float64]{Offsets: tile.Offsets, Keys: tile.Keys}, 0, tile.Rows)
		for r := range tile.Rows {
			var row []float64
			for j, v := range tile.Row(r) {
				row = append(row, data.Transform().Raw(j, float64(v)))
			}
			features, values := tile.SparseRow(r)
			for _, feature := range features {
				row = append(row, float64(feature))
			}
			for _, value := range values {
				row = append(row, float64(value))
			}
			result.rows = append(result.rows, append(row, tile.Y[r], tile.Weight(r)))
		}
	})
	return result, cmp.Or(err, result.schema.Check())
}

func mustRead(t *testing.T, header string, rows []string, opts Options) *readResult {
	t.Helper()
	result, err := readFile[float64](t.Context(), writeTable(t, header, rows), opts)
	if err != nil {
		t.Fatal(err)
	}
	return result
}

// readOnRanks joins the shares of several ranks, which must agree on the notes.
func readOnRanks(t *testing.T, path string, opts Options) *readResult {
	t.Helper()
	const rankCount = 3
	results, errs := make([]*readResult, rankCount), make([]error, rankCount)
	clustertest.Launch(rankCount, func(transport cluster.Transport) {
		rank := transport.Rank()
		_, err := cluster.Run(t.Context(), transport, func(ctx context.Context) cluster.ExitStatus {
			results[rank], errs[rank] = readFile[float64](ctx, path, opts)
			return cluster.ExitStatus{}
		})
		errs[rank] = errors.Join(errs[rank], err)
	})
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
	joined := &readResult{schema: results[rankCount-1].schema, notes: results[0].notes}
	for _, result := range results {
		joined.rows = append(joined.rows, result.rows...)
		if !slices.Equal(result.notes, joined.notes) {
			t.Errorf("the notes are %q, and on rank 0 %q", result.notes, joined.notes)
		}
	}
	return joined
}

// featureList joins the names of the features, without those for unseen levels.
func (r *readResult) featureList() string {
	return strings.Join(slices.DeleteFunc(r.schema.FeatureNames(), func(name string) bool { return name == "" }), " ")
}

func (r *readResult) assertShape(t *testing.T, rowCount int, features string) {
	t.Helper()
	if len(r.rows) != rowCount || r.featureList() != features {
		t.Errorf("got %d rows of %.200q, expected %d of %q; notes %q", len(r.rows), r.featureList(), rowCount, features, r.notes)
	}
}

func (r *readResult) assertEqual(t *testing.T, expected *readResult, tolerance float64) {
	t.Helper()
	if r.featureList() != expected.featureList() || !slices.Equal(r.schema.Classes, expected.schema.Classes) || len(r.rows) != len(expected.rows) {
		t.Fatalf("got %d rows of %.200q and classes %q, expected %d of %.200q and %q",
			len(r.rows), r.featureList(), r.schema.Classes, len(expected.rows), expected.featureList(), expected.schema.Classes)
	}
	assertRows(t, r.rows, expected.rows, tolerance)
}

func assertRows(t *testing.T, got, expected [][]float64, tolerance float64) {
	t.Helper()
	for i, row := range expected {
		if !slices.EqualFunc(got[i], row, func(a, b float64) bool { return math.Abs(a-b) <= tolerance*max(1, math.Abs(b)) }) {
			t.Fatalf("row %d is %v, expected %v", i, got[i], row)
		}
	}
}
