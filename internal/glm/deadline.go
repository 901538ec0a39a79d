package glm

import (
	"errors"

	"github.com/descent/descent"
	"github.com/descent/descent/internal/block"
	"github.com/descent/descent/internal/kernel"
	"github.com/descent/descent/internal/num"
	"github.com/descent/descent/internal/store"
)

func (w *workspace[T]) isInterrupted() bool {
	select {
	case <-w.interrupt:
		return true
	default:
		return false
	}
}

// stopStatus is the status of a fit that had to stop after the given number of steps, and its reason.
func (w *workspace[T]) stopStatus(steps int) (descent.Status, string) {
	if w.isInterrupted() {
		return descent.Interrupted, "interrupted after " + num.FormatCount(steps, "step")
	}
	return descent.OutOfTime, w.deadline.Reason(steps)
}

// shouldStop reports whether the fit was interrupted, is out of time or cannot read its rows. All ranks must call it together.
func (w *workspace[T]) shouldStop() bool {
	return w.deadline.Exceeded() || w.isInterrupted() || w.err != nil
}

// isTruncated reports whether a worker may skip work. No conclusion may be drawn from the result unless shouldStop is then false.
func (w *workspace[T]) isTruncated() bool {
	return w.truncates && (w.deadline.ExceededLocally() || w.isInterrupted())
}

// forEachTileUntilStop is for expensive sweeps: once the fit must stop, each group gets only its first tile.
func (p *problem[T]) forEachTileUntilStop(groups, tileRows int, visit store.Visitor[T]) {
	started := make([]bool, groups)
	p.forEachTile(groups, tileRows, func(worker, group int, tile *block.Block[T]) {
		if !started[group] {
			started[group] = true
		} else if p.isTruncated() {
			return
		}
		visit(worker, group, tile)
	})
}

var errDeadline = errors.New("the deadline passed during an evaluation")

// An abortableProblem ends an evaluation at the deadline, where the engine would notice it only afterwards.
type abortableProblem[T kernel.Float] struct {
	*problem[T]
	aborted bool
	task    store.Visitor[T]
}

// objective returns p for the engine, abortable if one pass could overrun the deadline noticeably.
func (p *problem[T]) objective() descent.Objective[float64] {
	const maxUninterruptedCost = 1e8
	if p.passCost() < maxUninterruptedCost {
		return p
	}
	return &abortableProblem[T]{problem: p, task: func(worker, group int, tile *block.Block[T]) {
		p.groupSums(group) // finishSums needs every group's
		if !p.truncates || !p.deadline.ExceededLocally() {
			p.accumulateTile(worker, group, tile)
		}
	}}
}

func (a *abortableProblem[T]) Evaluate(theta, grad []float64) float64 {
	groups := a.local.GroupCount(a.size())
	a.beginSums(theta, groups)
	a.forEachTile(groups, a.tileRows, a.task)
	value := a.finishSums(grad, a.weight)
	a.aborted = a.truncates && a.deadline.Exceeded()
	return value
}

// Err implements [descent.Fallible].
func (a *abortableProblem[T]) Err() error {
	if a.err == nil && a.aborted {
		return errDeadline
	}
	return a.err
}
