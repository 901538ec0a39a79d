package glm

import (
	"slices"

	"github.com/descent/descent/internal/kernel"
	"github.com/descent/descent/internal/linalg"
)

// reassignDependents chooses the dependent coordinates again in the order of a formula's terms, as R
// does. In coordinate order, a number that an earlier factor determines would keep its coefficient.
func reassignDependents[T kernel.Float](p *problem[T], dependent []int) []int {
	s := p.data.Schema()
	if dependent == nil || s.Design == nil {
		return dependent
	}
	order := []int{0}
	for _, group := range s.FeatureGroups() {
		for feature := group.First; feature < group.End; feature++ {
			order = append(order, 1+feature)
		}
	}
	if len(order) != p.width || slices.IsSorted(order) {
		return dependent
	}
	matrix := p.secondMoments(false)
	moments, permuted := matrix.Dense(), make([]float64, 0, p.width*p.width)
	for _, i := range order {
		for _, j := range order {
			permuted = append(permuted, moments[i*p.width+j])
		}
	}
	f := linalg.FactorizeInPlace(permuted, p.width, collinearTolerance, p.workers)
	var reassigned []int
	for index, j := range order {
		if p.scale[j] != 0 && !f.Kept(index) {
			reassigned = append(reassigned, j)
		}
	}
	if len(reassigned) != len(dependent) { // QR resolved what Cholesky cannot
		return dependent
	}
	slices.Sort(reassigned)
	return reassigned
}
