package cpu

import "github.com/descent/descent/internal/device"

// ForceSharding lowers the size of a shard, and reports whether the plan can be sharded at all.
func ForceSharding(e device.Executable[float64], minRows int) bool {
	p := e.(*executor[float64]).program
	if p.minShardRows > 0 {
		p.minShardRows = minRows
	}
	return p.minShardRows > 0
}
