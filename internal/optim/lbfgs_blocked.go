package optim

import "github.com/descent/descent/internal/kernel"

// blockedRecursion runs the two-loop recursion of L-BFGS on inner products. A step then
// reads the history in three passes, a cache-sized block at a time and on all
// threads, rather than in four for every pair.
type blockedRecursion[T Float] struct {
	*LBFGS[T]
	sy           []float64 // sy[i*memory+j] = sᵢ·yⱼ, for i no newer than j
	products     []float64 // of each row with the vector of the last pass
	haveProducts bool      // they are those of s with the current gradient
	slopes       []float64 // of each s with the gradient that the direction came from
	weights      []T       // of the rows, in the current pass
	scratch      []T

	// What each block contributes to the sums of a pass.
	rowSums []T
	sums    []float64

	storeTask, gradientTask, firstLoopTask, directionTask, secondLoopTask func(shard, block int)
}

func newBlockedRecursion[T Float](m *LBFGS[T]) *blockedRecursion[T] {
	k, blocks := m.memory, m.eval.Space.BlockCount()
	p := &blockedRecursion[T]{
		LBFGS: m, sy: make([]float64, k*k), products: make([]float64, k), slopes: make([]float64, k),
		weights: make([]T, k),
		rowSums: make([]T, 2*k*blocks), sums: make([]float64, blocks),
	}
	if m.preconditioner != nil {
		p.scratch = m.eval.Space.New()
	}
	p.storeTask, p.gradientTask, p.directionTask = p.storeBlock, p.multiplyGradient, p.multiplyDirection
	p.firstLoopTask, p.secondLoopTask = p.applyFirstLoop, p.applySecondLoop
	return p
}

func (m *blockedRecursion[T]) forBlocks(task func(shard, block int)) {
	m.eval.Space.Run(len(m.sums), task)
}

// storePair fills the newest pair, and returns its s·y and y·H₀y.
func (m *blockedRecursion[T]) storePair() (sy, yy float64) {
	k := m.memory
	m.haveProducts = m.eval.Constraints == nil && !m.eval.Stochastic
	m.forBlocks(m.storeTask)
	m.sumRows(m.alpha, 1)
	if m.haveProducts {
		// An older s·y is the change in s·g, which spares a product with all of s.
		m.sumRows(m.products, 0)
		for i, sg := range m.products[:m.rowCount()] {
			if i != m.newest {
				m.alpha[i] = sg - m.slopes[i]
			}
		}
	}
	clear(m.sy[m.newest*k:][:k])
	for i, product := range m.alpha[:m.rowCount()] {
		m.sy[i*k+m.newest] = product
	}
	if m.preconditioner == nil {
		return m.alpha[m.newest], m.sumBlocks()
	}
	m.preconditioner.Precondition(m.direction, m.scratch)
	return m.alpha[m.newest], m.eval.Space.Dot(m.direction, m.scratch)
}

// computeDirection returns the slope along the direction.
func (m *blockedRecursion[T]) computeDirection() float64 {
	k, rows := m.memory, m.rowCount()
	oldest := m.oldestRow()
	if !m.haveProducts {
		m.forBlocks(m.gradientTask)
		m.sumRows(m.products, 0)
	}
	m.haveProducts = false
	copy(m.slopes, m.products)

	alpha, weights := m.alpha[:rows], m.weights[:rows]
	clear(alpha)
	for age, i := 0, oldest; age < rows; age++ {
		i--
		if i < 0 {
			i = rows - 1
		}
		sum := m.products[i]
		for j, sy := range m.sy[i*k:][:rows] {
			sum -= sy * alpha[j]
		}
		alpha[i] = m.rho[i] * sum
		weights[i] = T(-alpha[i])
	}
	m.applyInitialMatrix()

	for age, i := 0, oldest; age < rows; age++ {
		w := alpha[i] + m.rho[i]*m.products[i]
		weights[i] = T(-w)
		for j, sy := range m.sy[i*k:][:rows] {
			m.products[j] -= sy * w
		}
		i++
		if i == rows {
			i = 0
		}
	}
	m.forBlocks(m.secondLoopTask)
	return m.sumBlocks()
}

// applyInitialMatrix sets direction = −H₀(g − Yα), and the products to those of y with it.
func (m *blockedRecursion[T]) applyInitialMatrix() {
	m.forBlocks(m.firstLoopTask)
	if m.preconditioner != nil {
		m.preconditioner.Precondition(m.scratch, m.direction)
		m.direction, m.scratch = m.scratch, m.direction
		m.forBlocks(m.directionTask)
	}
	m.sumRows(m.products, 0)
}

// historyBlock returns one block of s or y.
func (m *blockedRecursion[T]) historyBlock(all []T, lo, hi int) []T {
	return all[lo*m.memory : hi*m.memory]
}

// multiplyRows sets one of a block's two lists of row sums to history·v.
func (m *blockedRecursion[T]) multiplyRows(block, list int, history, v []T) {
	rows := m.rowCount()
	sums := m.rowSums[(2*block+list)*m.memory:][:rows]
	clear(sums)
	if rows > 0 {
		kernel.Margins(sums, history, v, rows, len(v), 1)
	}
}

// addRows adds the weighted rows of a block to v.
func (m *blockedRecursion[T]) addRows(v, history []T) {
	if rows := m.rowCount(); rows > 0 {
		kernel.Accumulate(v, history, m.weights, rows, len(v), 1)
	}
}

func (m *blockedRecursion[T]) sumRows(dst []float64, list int) {
	dst = dst[:m.rowCount()]
	clear(dst)
	for block := range m.sums {
		for i, v := range m.rowSums[(2*block+list)*m.memory:][:len(dst)] {
			dst[i] += float64(v)
		}
	}
}

func (m *blockedRecursion[T]) sumBlocks() (sum float64) {
	for _, v := range m.sums {
		sum += v
	}
	return sum
}

func (m *blockedRecursion[T]) storeBlock(_, block int) {
	lo, hi := m.eval.Space.Block(block)
	steps := m.historyBlock(m.s, lo, hi)
	s, y := steps[m.newest*(hi-lo):][:hi-lo], m.historyBlock(m.y, lo, hi)[m.newest*(hi-lo):][:hi-lo]
	trial := &m.eval.Trial
	kernel.Sub(s, trial.X[lo:hi], m.it.X[lo:hi])
	kernel.Sub(y, trial.Grad[lo:hi], m.it.Grad[lo:hi])
	if m.it.Subgradient != nil {
		// The pair holds only the curvature among the free parameters.
		for i, atKink := range m.it.Subgradient.AtKink[lo:hi] {
			if atKink && s[i] == 0 {
				y[i] = 0
			}
		}
	}
	if m.haveProducts {
		m.rowSums[(2*block+1)*m.memory+m.newest] = T(kernel.Dot(s, y))
		m.multiplyRows(block, 0, steps, trial.Grad[lo:hi])
	} else {
		m.multiplyRows(block, 1, steps, y)
	}
	if m.preconditioner != nil {
		copy(m.scratch[lo:hi], y)
	} else {
		m.sums[block] = kernel.Dot(y, y)
	}
}

func (m *blockedRecursion[T]) multiplyGradient(_, block int) {
	lo, hi := m.eval.Space.Block(block)
	m.multiplyRows(block, 0, m.historyBlock(m.s, lo, hi), m.it.ProjectedGrad()[lo:hi])
}

func (m *blockedRecursion[T]) applyFirstLoop(shard, block int) {
	lo, hi := m.eval.Space.Block(block)
	d := m.direction[lo:hi]
	copy(d, m.it.ProjectedGrad()[lo:hi])
	m.addRows(d, m.historyBlock(m.y, lo, hi))
	kernel.Scale(T(-m.initialScale), d)
	if m.preconditioner == nil {
		m.multiplyDirection(shard, block)
	}
}

func (m *blockedRecursion[T]) multiplyDirection(_, block int) {
	lo, hi := m.eval.Space.Block(block)
	m.multiplyRows(block, 0, m.historyBlock(m.y, lo, hi), m.direction[lo:hi])
}

func (m *blockedRecursion[T]) applySecondLoop(_, block int) {
	lo, hi := m.eval.Space.Block(block)
	m.addRows(m.direction[lo:hi], m.historyBlock(m.s, lo, hi))
	if m.it.Subgradient != nil {
		m.it.Subgradient.Restrict(m.direction, lo, hi)
	}
	m.sums[block] = kernel.Dot(m.direction[lo:hi], m.it.ProjectedGrad()[lo:hi])
}
