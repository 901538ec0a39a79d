package glm

import (
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/descent/descent/internal/kernel"
	"github.com/descent/descent/internal/trainer"
)

// An identification pins the coordinates that an unpenalised fit cannot determine, so that it has one optimum.
type identification[T kernel.Float] struct {
	problem     *problem[T]
	references  []int           // the coordinates of the reference levels
	dependent   []int           // the coordinates that are linear combinations of earlier ones
	savedScales map[int]float64 // of both kinds, before they were pinned
	rank        int             // 0 if it is unknown
	notes       trainer.Notes

	illConditioned bool
	needsFloat64   bool // features with more digits might change the outcome
}

func (id *identification[T]) pin(j int) {
	id.savedScales[j] = id.problem.scale[j]
	id.problem.scale[j] = 0
}

func (id *identification[T]) pinDependent(j int) {
	id.pin(j)
	id.dependent = append(id.dependent, j)
}

// reset frees every pinned coordinate.
func (id *identification[T]) reset() {
	for j, scale := range id.savedScales {
		id.problem.scale[j] = scale
	}
	*id = identification[T]{problem: id.problem, savedScales: map[int]float64{}}
}

// pinReferences starts again, and pins each text column's first level that is not among the sorted coordinates
// of separating. It reports whether every column has one. Without an intercept, the first column keeps all its levels.
func (id *identification[T]) pinReferences(separating []int) bool {
	id.reset()
	p := id.problem
	for i, span := range p.data.Schema().LevelSpans() {
		free, reference := 0, 0
		for j := p.dense + span.Unseen; j > p.dense+span.First; j-- {
			if p.scale[j] == 0 {
				continue
			}
			free++
			if _, found := slices.BinarySearch(separating, j); !found {
				reference = j
			}
		}
		if reference == 0 && free > 0 {
			return false
		}
		if reference > 0 && (p.scale[0] != 0 || i > 0) {
			id.references = append(id.references, reference)
			id.pin(reference)
		}
	}
	return true
}

// pinCollinear pins each feature that is a linear combination of earlier ones. A sample of full rank spares a sweep of all rows.
func (id *identification[T]) pinCollinear(sample *problem[T]) {
	const minDigits, maxCondition = 4, 1e6
	p := id.problem
	if p.width > maxFullWidth {
		id.describe(id.pinCollinearMatrixFree(sample))
		return
	}
	dependent, condition := findDependents(sample)
	if dependent != nil && sample != p {
		dependent, condition = findDependents(p)
	}
	dependent = reassignDependents(p, dependent)
	if p.shouldStop() { // the Gram matrix is incomplete
		return
	}
	for _, j := range dependent {
		id.pinDependent(j)
	}
	id.describe(true)
	digits := -math.Log10(condition * epsilon[T]())
	// Only QR resolves features that are collinear to within rounding.
	id.needsFloat64 = digits < minDigits || dependent != nil && dependent[0] <= p.dense && p.family.Quadratic && qrIsCheap(p)
	id.illConditioned = condition > maxCondition || digits < minDigits
	if id.illConditioned {
		id.notes.Addf("the features are ill-conditioned (condition number about %.1e): trust at most %.0f digits of each coefficient", condition, max(digits, 0))
	}
}

// describe sets the rank and the note. complete tells whether all dependent coordinates were found.
func (id *identification[T]) describe(complete bool) {
	p := id.problem
	free := p.freeCount()
	slices.Sort(id.dependent)
	if complete {
		id.rank = free
	}
	switch {
	case complete && id.dependent != nil:
		id.notes.Addf("the features are collinear (rank %d of %d), so these, which earlier ones add up to, have coefficient 0: %s",
			free, free+len(id.dependent), listFeatures(p, id.dependent))
	case id.dependent != nil:
		id.notes.Addf("the features are collinear (rank at most %d of %d), so the predictions are unique but the coefficients may not be; "+
			"these, which earlier ones add up to, have coefficient 0: %s", free, free+len(id.dependent), listFeatures(p, id.dependent))
	case !complete && !p.shouldStop():
		id.notes.Addf("the features are ill-conditioned, and may be collinear: trust the predictions, not the coefficients")
	}
}

// listFeatures quotes the names of the first few of the given coordinates, none of which is the intercept.
func listFeatures[T kernel.Float](p *problem[T], indices []int) string {
	const maxNames = 12
	var names []string
	all := p.data.Schema().FeatureNames()
	for _, j := range indices[:min(len(indices), maxNames)] {
		names = append(names, fmt.Sprintf("%q", all[j-1]))
	}
	if more := len(indices) - len(names); more > 0 {
		names = append(names, fmt.Sprintf("and %d more", more))
	}
	return strings.Join(names, ", ")
}
