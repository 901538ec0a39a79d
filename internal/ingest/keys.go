package ingest

import (
	"math"

	"github.com/descent/descent/internal/advice"
	"github.com/descent/descent/internal/block"
	"github.com/descent/descent/internal/schema"
	"github.com/descent/descent/internal/table"
)

// keySettings holds the setting that names the column of each row key.
var keySettings = [block.KeyCount]advice.Setting{block.ClusterKey: "Cluster", block.GroupKey: "SplitBy", block.TimeKey: "Time"}

func (o *Options) keyColumns() [block.KeyCount]string {
	return [...]string{block.ClusterKey: o.Cluster, block.GroupKey: o.SplitBy, block.TimeKey: o.Time}
}

// A keyDecoder reads one row key from a field.
type keyDecoder struct {
	key       block.Key
	field     int
	matching  schema.LevelMatching
	isNumeric bool      // the column holds numbers, so a token such as NA means missing
	ids       []float64 // of the current block's spellings
}

// prepare hashes the spellings of a block. Identifiers are read as text, since float64 would merge long ones.
func (d *keyDecoder) prepare(b *table.Block) {
	if d.key == block.TimeKey {
		return
	}
	d.ids = d.ids[:0]
	for _, spelling := range b.Levels[d.field] {
		id := math.NaN()
		if !d.isNumeric || !table.LooksMissing(spelling) {
			id = schema.GroupID(d.matching.Canonical(spelling))
		}
		d.ids = append(d.ids, id)
	}
}

// decode returns the key of a row, or NaN if it is missing.
func (d *keyDecoder) decode(cells []float64) float64 {
	cell := cells[d.field]
	if d.key == block.TimeKey || math.IsNaN(cell) {
		return cell
	}
	return d.ids[int(cell)]
}
