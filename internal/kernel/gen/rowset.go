package main

// A rowSet addresses equally spaced rows with few registers: each base reaches
// six rows, through the stride's multiples 1, 3 and 5 and an address's scale.
type rowSet struct {
	m                    *machine
	bases                []gpr
	once, thrice, times5 gpr
}

const rowsPerBase = 6

// newRowSet takes over the register first. The stride is in elements.
func newRowSet(m *machine, first gpr, stride integer, rows int) rowSet {
	set := rowSet{m: m, bases: []gpr{first}}
	multiple := func(n int) gpr {
		if rows <= n {
			return 0
		}
		return m.product(stride, imm(n*m.size))
	}
	set.once, set.thrice, set.times5 = multiple(1), multiple(3), multiple(5)
	for r := rowsPerBase; r < rows; r += rowsPerBase {
		base := multiple(r)
		m.advance(base, first)
		set.bases = append(set.bases, base)
	}
	return set
}

func (s rowSet) row(r int) address {
	a := [rowsPerBase]address{
		1: {index: s.once, scale: 1}, 2: {index: s.once, scale: 2}, 3: {index: s.thrice, scale: 1},
		4: {index: s.once, scale: 4}, 5: {index: s.times5, scale: 1},
	}[r%rowsPerBase]
	a.base = s.bases[r/rowsPerBase]
	return a
}

func (s rowSet) advance(bytes integer) {
	for _, base := range s.bases {
		s.m.advance(base, bytes)
	}
}
