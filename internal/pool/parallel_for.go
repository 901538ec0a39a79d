package pool

import "github.com/descent/descent/internal/num"

// ParallelFor runs task on consecutive ranges of [0, n). It is for one-off work on long
// vectors, where page faults are most of the cost.
func (p *Pool) ParallelFor(n int, task func(from, to int)) {
	const size = 1 << 15
	p.Run(num.CeilDiv(n, size), func(_, i int) { task(i*size, min((i+1)*size, n)) })
}
