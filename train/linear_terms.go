package train

import (
	"github.com/descent/descent/internal/advice"
	"github.com/descent/descent/internal/schema"
)

// minPenaltySearchRows is the fewest rows for which a penalty is cross-validated unasked.
const minPenaltySearchRows = 10

// adaptToSchema applies the intercept of model terms, and the default penalty of free text.
func (opts *LinearOptions[T]) adaptToSchema(s *schema.Schema, rowCount int) error {
	if s.Design != nil && opts.NoIntercept && !s.OmitsIntercept() {
		return advice.Invalid(advice.Formula, "the terms are coded for an intercept; write 0 + in the %v to leave it out", advice.Formula)
	}
	opts.NoIntercept = opts.NoIntercept || s.OmitsIntercept()
	if s.HasDocuments() && opts.L1 == (Penalty{}) && opts.L2 == (Penalty{}) && rowCount >= minPenaltySearchRows {
		opts.L2 = CrossValidated()
	}
	return nil
}
