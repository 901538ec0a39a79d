package loss

import "github.com/descent/descent/internal/kernel"

// Classifies reports whether the target is a class.
func (k Kind) Classifies() bool {
	domain := k.Family().Domain
	return domain == TwoClasses || domain == Classes
}

// Outputs is the number of outputs that a model needs for the given number of classes.
func (k Kind) Outputs(classes int) int {
	if family := k.Family(); family.Coupled || family.Domain == Classes && classes > 2 {
		return classes
	}
	return 1
}

// Class is the class that a classifier predicts for a row.
func Class(z []float64, rows, row int) int {
	if len(z) == rows {
		if z[row] > 0 {
			return 1
		}
		return 0
	}
	best := 0
	for class := 1; class*rows < len(z); class++ {
		if z[class*rows+row] > z[best*rows+row] {
			best = class
		}
	}
	return best
}

// Probabilities sets p, laid out by class and then by row, from a classifier's outputs.
func (k Kind) Probabilities(p, z []float64, rows int) {
	if len(z) == rows { // two classes, the first of which has no output of its own
		copy(p[rows:], z)
		kernel.ScaleTo(p[:rows], -1, z)
		z = p[:2*rows]
	}
	k.Family().Probabilities(p[:len(z)], z, rows)
}

func normalizeRows(p []float64, rows int) {
	for r := range rows {
		var sum float64
		for i := r; i < len(p); i += rows {
			sum += p[i]
		}
		for i := r; i < len(p); i += rows {
			p[i] /= sum
		}
	}
}
