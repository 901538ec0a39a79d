package main

// unzipSizes lists the pieces that unzip must take in turn to consume every bit of a lane number.
func unzipSizes(m *machine) (pieces []int) {
	for width := m.size; width < m.bytes; width *= 2 {
		pieces = append(pieces, pick(width < blockBytes, m.size, blockBytes))
	}
	return pieces
}

// reduceRegisters reduces each register of v across its lanes. Register i's total lands
// in lane i of the result, counting on through its registers. len(v) is a power
// of two; if it is below the number of lanes, the totals repeat.
func reduceRegisters(m *machine, op vecOp, v vec) vec {
	for _, piece := range unzipSizes(m) {
		pairs := v
		v = newVecOf((len(pairs)+1)/2, func(i int) vreg {
			even, odd := m.unzip(piece, pairs[2*i], pairs.part(2*i+1))
			return m.op(op, vec{even}, vec{odd})[0]
		})
	}
	return v
}

// reduceAllLanes reduces all lanes of all registers of v, into every lane of one.
func reduceAllLanes(m *machine, op vecOp, v vec) vec {
	for len(v) > 1 {
		v = m.op(op, v[:len(v)/2], v[len(v)/2:])
	}
	return reduceRegisters(m, op, v)
}

// transposeLanes exchanges registers and lanes, of which v has equally many.
func transposeLanes(m *machine, v vec) vec {
	for _, piece := range unzipSizes(m) {
		next := make(vec, len(v))
		for i := range len(v) / 2 {
			next[i], next[len(v)/2+i] = m.unzip(piece, v[2*i], v[2*i+1])
		}
		v = next
	}
	return v
}
