// Package metric scores a model's outputs against the targets, beside the model without features, in bounded memory.
package metric

import (
	"cmp"
	"math"

	"github.com/descent/descent/internal/advice"
	"github.com/descent/descent/internal/block"
	"github.com/descent/descent/internal/cluster"
	"github.com/descent/descent/internal/kernel"
	"github.com/descent/descent/internal/loss"
)

// ThresholdSetting names [Config.Threshold] in messages.
const ThresholdSetting advice.Setting = "Threshold"

// minBaselineLoss is the loss below which the baseline is exact, as it is if the rows have one class.
const minBaselineLoss = 1e-250

// Config describes the outputs to score.
type Config struct {
	Loss    loss.Function
	Classes int // 0 for a regression
	// Threshold is the probability above which the positive class of two is predicted. 0 stands for 0.5.
	Threshold       float64
	FirstIsPositive bool
}

func (c *Config) positiveClass() int {
	if c.FirstIsPositive {
		return 0
	}
	return 1
}

// CheckThreshold reports a threshold that is no probability, or that the number of classes does not allow.
func CheckThreshold(threshold float64, classes int) error {
	switch {
	case !(threshold >= 0 && threshold < 1):
		return advice.Invalid(ThresholdSetting, "%v is %v, and must lie between 0 and 1", ThresholdSetting, threshold)
	case threshold != 0 && classes != 2:
		return advice.Invalid(ThresholdSetting, "%v needs a target of two classes", ThresholdSetting)
	}
	return nil
}

// A Tally accumulates scores, a tile of rows at a time. It must be closed.
type Tally struct {
	Config
	sums    sums
	byClass classSums
	ranking *aucRanking // nil unless there are two classes
	targets *targetLog  // nil in the tally of a baseline
	scratch []float64
}

// sums are weighted sums over rows. The fields are exported for gob.
type sums struct {
	Rows                            int
	Weight, Loss                    float64
	SquaredErrors, AbsoluteErrors   float64
	TargetMean, TargetSquaredSpread float64 // the latter is the sum of squares about the former
	Expected, Covered               float64
	NegativeLogProbabilities        float64
}

func (s *sums) add(other *sums) {
	s.Rows += other.Rows
	if other.Weight == 0 {
		return
	}
	difference, fraction := other.TargetMean-s.TargetMean, other.Weight/(s.Weight+other.Weight)
	s.TargetSquaredSpread += other.TargetSquaredSpread + difference*difference*s.Weight*fraction
	s.TargetMean += difference * fraction
	s.Weight += other.Weight
	s.Loss += other.Loss
	s.SquaredErrors += other.SquaredErrors
	s.AbsoluteErrors += other.AbsoluteErrors
	s.Expected += other.Expected
	s.Covered += other.Covered
	s.NegativeLogProbabilities += other.NegativeLogProbabilities
}

// classSums hold a weight for each class. The fields are exported for gob.
type classSums struct{ Actual, Predicted, Correct []float64 }

// New returns an empty tally.
func New(config Config) *Tally {
	t := newBaselineTally(config)
	t.targets = &targetLog{}
	return t
}

func newBaselineTally(config Config) *Tally {
	t := &Tally{Config: config, byClass: newClassSums(config.Classes)}
	if config.Classes == 2 {
		t.ranking = &aucRanking{}
	}
	return t
}

func newClassSums(classes int) classSums {
	return classSums{make([]float64, classes), make([]float64, classes), make([]float64, classes)}
}

// Add scores outputs z, which include the offsets, against targets y. Weights and offsets are empty in all calls or in none.
func (t *Tally) Add(z, y, weights, offsets []float64) {
	if len(y) == 0 {
		return
	}
	rows := &block.Block[float64]{Rows: len(y), Y: y, Weights: weights, Offsets: offsets}
	t.scratch = block.Resize(t.scratch, max(len(z), t.Classes*len(y)))
	tile := sums{Rows: len(y), Weight: rows.TotalWeight(), Loss: t.Loss.Evaluate(t.scratch, z, y, weights)}
	if t.Classes > 0 {
		t.addClassification(&tile, z, rows)
	} else {
		t.addRegression(&tile, z, rows)
	}
	t.sums.add(&tile)
	if t.targets != nil && (t.Classes == 0 || len(offsets) > 0) { // otherwise the baseline needs only each class's weight
		t.targets.append(rows)
	}
}

func (t *Tally) addRegression(tile *sums, z []float64, rows *block.Block[float64]) {
	if tile.Weight == 0 {
		return
	}
	link := t.Loss.Family().Link
	for r, y := range rows.Y {
		mean, weight := link.Mean(z[r]), rows.Weight(r)
		residual := mean - y
		tile.SquaredErrors += weight * residual * residual
		tile.AbsoluteErrors += weight * math.Abs(residual)
		tile.TargetMean += weight * y
		tile.Expected += weight * mean
		tile.Covered += weight * (1 + math.Copysign(1, residual)) / 2 // avoids an unpredictable branch
	}
	tile.TargetMean /= tile.Weight
	for r, y := range rows.Y {
		tile.TargetSquaredSpread += rows.Weight(r) * (y - tile.TargetMean) * (y - tile.TargetMean)
	}
}

func (t *Tally) addClassification(tile *sums, z []float64, rows *block.Block[float64]) {
	isMargin, sign := t.Loss.Family().Margin, float64(2*t.positiveClass()-1)
	if isMargin || t.Threshold > 0 {
		t.Loss.Kind.Probabilities(t.scratch, z, rows.Rows)
	}
	for r, y := range rows.Y {
		weight, predicted := rows.Weight(r), t.predictClass(z, rows.Rows, r)
		wrong := min(1, math.Abs(float64(predicted)-y)) // avoids an unpredictable branch
		t.byClass.Actual[int(y)] += weight
		t.byClass.Predicted[predicted] += weight
		t.byClass.Correct[predicted] += weight * (1 - wrong)
		if isMargin {
			tile.NegativeLogProbabilities -= weight * math.Log(t.scratch[int(y)*rows.Rows+r])
		}
		if t.ranking != nil {
			score := z[r]
			if len(z) > rows.Rows {
				score = z[rows.Rows+r] - score
			}
			t.ranking.add(entry{sign * score, sign * weight * (2*y - 1)})
		}
	}
	if !isMargin {
		tile.NegativeLogProbabilities = tile.Loss
	}
}

// predictClass reads the probabilities from t.scratch if there is a threshold.
func (t *Tally) predictClass(z []float64, rowCount, row int) int {
	switch positive := t.positiveClass(); {
	case t.Threshold == 0:
		return loss.Class(z, rowCount, row)
	case t.scratch[positive*rowCount+row] > t.Threshold:
		return positive
	default:
		return 1 - positive
	}
}

// A partial is the sums of a tally, as they move to another. The fields are exported for gob.
type partial struct {
	Sums    sums
	ByClass classSums
	Entries []entry
}

// drain empties the tally of all but its targets. The result is valid until rows are added again.
func (t *Tally) drain() partial {
	p := partial{Sums: t.sums, ByClass: t.byClass}
	t.sums, t.byClass = sums{}, newClassSums(t.Classes)
	if t.ranking != nil {
		p.Entries, t.ranking.entries = t.ranking.entries, t.ranking.entries[:0]
	}
	return p
}

func (t *Tally) addPartial(p partial) {
	t.sums.add(&p.Sums)
	kernel.Add(t.byClass.Actual, t.byClass.Actual, p.ByClass.Actual)
	kernel.Add(t.byClass.Predicted, t.byClass.Predicted, p.ByClass.Predicted)
	kernel.Add(t.byClass.Correct, t.byClass.Correct, p.ByClass.Correct)
	for _, e := range p.Entries {
		t.ranking.add(e)
	}
}

// Merge moves the rows of another tally of the same Config into t. It may hold at most [MaxMergedRows].
func (t *Tally) Merge(other *Tally) {
	t.addPartial(other.drain())
	t.targets.append(&other.targets.pending)
	other.targets.pending.Reset(0)
}

// Finish returns the scores of all ranks' rows. No rows may be added after it.
func (t *Tally) Finish(comm *cluster.Communicator) (Scores, error) {
	const roundingError = 1e-9
	scores := t.reduceScores(comm)
	if scores.Rows == 0 {
		return scores, comm.Err()
	}
	baselineTally, err := t.tallyBaseline(comm)
	comm.FailIfError(err)
	baseline := baselineTally.reduceScores(comm)
	baseline.Rows, scores.Baseline = scores.Rows, &baseline
	if math.Abs(baseline.R2) < roundingError {
		baseline.R2 = 0
	}
	if baseline.Loss > minBaselineLoss {
		scores.DevianceExplained, baseline.DevianceExplained = 1-scores.Loss/baseline.Loss, 0
	}
	return scores, cmp.Or(err, comm.Err())
}

// Close frees the temporary files.
func (t *Tally) Close() error { return t.targets.close() }

// reduceScores makes the sums those of all ranks, and returns their scores.
func (t *Tally) reduceScores(comm *cluster.Communicator) Scores {
	if comm != nil {
		for _, p := range cluster.Gather(comm, t.drain()) {
			t.addPartial(p)
		}
	}
	nan, total, family := math.NaN(), &t.sums, t.Loss.Family()
	s := Scores{
		Rows: total.Rows, Weight: total.Weight, Classes: t.Classes, Loss: total.Loss / total.Weight, DevianceExplained: nan, kind: t.Loss.Kind,
		RMSE: nan, MAE: nan, R2: nan, ActualOverExpected: nan, Coverage: nan,
		Accuracy: nan, LogLoss: nan, Precision: nan, Recall: nan, AUC: nan, PRAUC: nan,
	}
	if t.Classes > 0 {
		s.Accuracy, s.LogLoss = kernel.Sum(t.byClass.Correct)/total.Weight, total.NegativeLogProbabilities/total.Weight
		s.Precision, s.Recall = t.byClass.precisionRecall(t.positiveClass())
		if t.ranking != nil {
			s.AUC, s.PRAUC = t.ranking.areas()
		}
		return s
	}
	s.RMSE, s.MAE = math.Sqrt(total.SquaredErrors/total.Weight), total.AbsoluteErrors/total.Weight
	if total.TargetSquaredSpread > 0 {
		s.R2 = 1 - total.SquaredErrors/total.TargetSquaredSpread
	}
	if family.Link != loss.IdentityLink {
		s.ActualOverExpected = total.TargetMean * total.Weight / total.Expected
	}
	if family.Nonsmooth {
		s.Coverage = total.Covered / total.Weight
	}
	return s
}

// precisionRecall counts a ratio with a denominator of zero as 0, and leaves out classes that are neither present nor predicted.
func (c *classSums) precisionRecall(positiveClass int) (precision, recall float64) {
	ofClass := func(class int) (precision, recall float64) {
		return c.Correct[class] / cmp.Or(c.Predicted[class], 1), c.Correct[class] / cmp.Or(c.Actual[class], 1)
	}
	if len(c.Actual) == 2 {
		return ofClass(positiveClass)
	}
	var count float64
	for class := range c.Actual {
		if c.Actual[class]+c.Predicted[class] > 0 {
			classPrecision, classRecall := ofClass(class)
			precision, recall, count = precision+classPrecision, recall+classRecall, count+1
		}
	}
	return precision / count, recall / count
}
