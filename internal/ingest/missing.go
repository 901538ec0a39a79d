package ingest

import (
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/descent/descent/internal/advice"
	"github.com/descent/descent/internal/block"
	"github.com/descent/descent/internal/kernel"
	"github.com/descent/descent/internal/num"
	"github.com/descent/descent/internal/pool"
)

// MissingPolicy decides what happens to a row with a missing feature.
type MissingPolicy string

// The policies. See [Options.PreferCompleteRows] for MissingAuto, which otherwise imputes, but never under a formula.
const (
	MissingAuto   MissingPolicy = ""
	MissingDrop   MissingPolicy = "drop"
	MissingImpute MissingPolicy = "impute"
)

// Check reports a policy that is none of the constants.
func (p MissingPolicy) Check() error {
	if p != MissingAuto && p != MissingDrop && p != MissingImpute {
		return advice.Invalid(advice.Missing, "%v takes %s or %s, not %q", advice.Missing, MissingDrop, MissingImpute, p)
	}
	return nil
}

// requiredCells lists the cells of a stored row that must be present for it to be kept.
type requiredCells struct {
	features []int
	texts    []requiredText
}

type requiredText struct {
	column      int
	missingCode int32
}

func (q *requiredCells) isComplete[T kernel.Float](b *block.Block[T], r int) bool {
	values := b.Row(r)
	for _, j := range q.features {
		if math.IsNaN(float64(values[j])) {
			return false
		}
	}
	for _, t := range q.texts {
		if b.Indices[int(b.RowStart[r])+t.column] == t.missingCode {
			return false
		}
	}
	return true
}

// findRequiredCells lists the columns in use that have missing cells. Blank text is a level unless
// the policy is MissingDrop. Beside a single other spelling it is one even then, since it is all the information.
func (c *collector[T]) findRequiredCells() (required *requiredCells, descriptions []string) {
	required = &requiredCells{}
	for _, column := range c.numeric.columns {
		if f := &c.numeric.features[column.firstFeature]; f.MissingCount > 0 && c.isInformative(column) {
			required.features = append(required.features, column.firstFeature)
			descriptions = append(descriptions, fmt.Sprintf("%d in %q", f.MissingCount, column.Name))
		}
	}
	for i, t := range c.texts {
		if c.opts.Missing == MissingDrop && t.missingCount > 0 && t.dictionary != nil && len(t.dictionary.Spellings) > 2 {
			required.texts = append(required.texts, requiredText{i, t.dictionary.intern("")})
			descriptions = append(descriptions, fmt.Sprintf("%d in %q", t.missingCount, t.Name))
		}
	}
	return required, descriptions
}

// prefersCompleteRows is the option, which does not apply to free text, since that is penalised.
func (c *collector[T]) prefersCompleteRows() bool {
	return c.opts.PreferCompleteRows && !c.documents.hasFeatures()
}

// selectRows returns the cells that a row needs to be kept, or nil to keep
// every row, and restricts all statistics to the kept rows.
func (c *collector[T]) selectRows() (*requiredCells, error) {
	const maxListed = 10
	prefersComplete := c.opts.Missing == MissingAuto && c.prefersCompleteRows() && !c.opts.Format1 && !c.plan.mustImpute
	mustDrop := c.opts.Missing == MissingDrop || c.opts.Missing == MissingAuto && c.opts.Formula != ""
	required, descriptions := c.findRequiredCells()
	if descriptions == nil || !mustDrop && !prefersComplete {
		return nil, nil
	}
	completeCount := 0
	if err := c.visitComplete(required, func(*block.Block[T], int) { completeCount++ }); err != nil {
		return nil, err
	}
	c.comm.SumCounts(&completeCount)
	if len(descriptions) > maxListed {
		descriptions = append(descriptions[:maxListed], "and more")
	}
	switch counts := strings.Join(descriptions, ", "); {
	case !mustDrop && 2*completeCount < c.rowCount:
		c.addNote("kept the rows with a missing value, since only %d of %d are complete; %v fits those alone", completeCount, c.rowCount, advice.Missing.To(MissingDrop))
		return nil, nil
	case completeCount == 0:
		return nil, fmt.Errorf("%w: every row has a missing value (%s); leave columns out with %v, or use %v", ErrNoRows, counts, advice.Ignore, advice.Missing.To(MissingImpute))
	default:
		c.addNote("left out %s with a missing value (%s); %v keeps them", num.FormatCount(c.rowCount-completeCount, "row"), counts, advice.Missing.To(MissingImpute))
		return required, c.restrictStatistics(required)
	}
}

// visitComplete calls visit, serially, for each of this rank's rows that has the required cells.
func (c *collector[T]) visitComplete(required *requiredCells, visit func(b *block.Block[T], r int)) error {
	serial := pool.New(1)
	defer serial.Close()
	return c.builder.Visit(serial, false, func(_ int, b *block.Block[T]) {
		for r := range b.Rows {
			if required.isComplete(b, r) {
				visit(b, r)
			}
		}
	})
}

// restrictStatistics measures the ranges and counts again, over the complete rows.
func (c *collector[T]) restrictStatistics(required *requiredCells) error {
	var dictionaries []*dictionary
	for _, t := range c.texts {
		if t.dictionary != nil {
			dictionaries = append(dictionaries, t.dictionary)
		}
	}
	classCount := 0
	if c.labels != nil {
		dictionaries, classCount = append(dictionaries, c.labels.dictionary), len(c.labels.buildClasses(c.opts).levels)
	}
	for _, d := range dictionaries {
		clear(d.RowCounts)
	}
	var extremes extrema[T]
	err := c.visitComplete(required, func(b *block.Block[T], r int) {
		extremes.add(b.Row(r), b.Columns, true)
		for i, t := range c.texts {
			if t.dictionary != nil {
				t.dictionary.RowCounts[b.Indices[int(b.RowStart[r])+i]]++
			}
		}
		if c.labels != nil {
			c.labels.count(b.Y[r])
		}
	})
	if err != nil {
		return err
	}
	for _, d := range dictionaries {
		sumOverRanks(c.comm, d.RowCounts)
	}
	for j := range c.numeric.features {
		c.numeric.features[j].Range, c.numeric.features[j].MissingCount = emptyRange, 0
	}
	extremes.widenRanges(&c.numeric)
	c.numeric.mergeStatistics(c.comm)
	if c.opts.Missing == MissingAuto && c.opts.Formula == "" && c.labels != nil && len(c.labels.buildClasses(c.opts).levels) < classCount {
		c.plan.mustImpute = true
		return errPlanChanged
	}
	return nil
}

// computeMeans returns, by stored feature, the weighted mean of the present values of the given ones.
func (c *collector[T]) computeMeans(workers *pool.Pool, features []int) ([]float64, error) {
	count := len(features)
	if count == 0 {
		return nil, nil
	}
	partial := make([]float64, c.builder.BlockCount()*2*count)
	err := c.builder.Visit(workers, false, func(index int, b *block.Block[T]) {
		sums, weights := partial[2*index*count:], partial[(2*index+1)*count:]
		for r := range b.Rows {
			values, weight := b.Row(r), b.Weight(r)
			for i, j := range features {
				if v := float64(values[j]); !math.IsNaN(v) {
					sums[i] += weight * v
					weights[i] += weight
				}
			}
		}
	})
	total := make([]float64, 2*count)
	for sums := range slices.Chunk(partial, len(total)) {
		kernel.Add(total, total, sums)
	}
	c.comm.Sum(total)
	means := make([]float64, len(c.numeric.features))
	for i, j := range features {
		means[j] = total[i] / total[count+i]
	}
	return means, err
}
