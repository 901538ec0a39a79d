// Package explain describes how well a model predicts, and from which columns.
//
// The Explain method of a fit's result returns an [Explanation]. [NewCurves] takes the predictions of any model.
package explain

// Source names the rows that a measurement was made on.
type Source string

// The sources.
const (
	Training  Source = "training"
	HeldOut   Source = "held-out"
	OutOfFold Source = "out-of-fold" // each row is predicted by a model that was fitted without it
)

// A Sample describes the rows of a measurement.
type Sample struct {
	Source Source
	Rows   int // that were used
	Total  int // that the source has
}

// An Explanation is what a report shows about a model.
type Explanation struct {
	// Curves has one element for a numeric target. Of two classes it describes the positive one, or the
	// other if that has under a quarter of the rows. Of more, it has the 6 most frequent, each against the rest.
	Curves []Curves
	// Confusion is nil unless the target is a class.
	Confusion *Confusion
	// CurveSample describes the rows of Curves and Confusion.
	CurveSample Sample
	// PerExposure is set if the model has a log link and offsets. Actual and predicted
	// values are then rates per unit of exp(offset), which also weights the rows.
	PerExposure bool

	// Columns lists source columns, the most important first.
	Columns []Column
	// ColumnSample describes the rows that Columns was measured on.
	ColumnSample Sample
	// Loss is the mean loss of those rows with no column permuted.
	Loss float64
	// Repeats is the number of permutations of each column.
	Repeats int
	// SkippedColumns counts the columns that were not measured: past the limits on
	// the cost, those least correlated with the model's outputs.
	SkippedColumns int
}

// A Column is an input of the model, with all the features and terms that derive from it.
type Column struct {
	Name string
	// Importance is the mean increase in the loss when the column's values are permuted among
	// the rows. It is NaN if the model is undefined on some permuted row.
	Importance float64
	// StdDev is the standard deviation of that increase over the permutations.
	StdDev float64
	// Dependence is set for the most important columns. A date has
	// one element for its trend and one for each of its cycles; any other column has one.
	Dependence []Dependence
}

// An Axis is the kind of value that a [Dependence] varies.
type Axis string

// The axes. Level, Word, Month and Weekday are categorical: their points have a label.
const (
	Number  Axis = "number"
	Level   Axis = "level"
	Word    Axis = "word" // free text is replaced by one of the words that correlate most with the prediction
	Date    Axis = "date" // days since 1970
	Month   Axis = "month"
	Weekday Axis = "weekday"
	Hour    Axis = "hour" // hours since midnight
)

// A Dependence is a partial dependence: the mean prediction when all rows are given the same value of a column.
type Dependence struct {
	Axis   Axis
	Points []Point // in ascending order of Value, which for a level is its index; words by descending prediction
	// Missing is the mean prediction when the cell is missing. It is nil unless the model has an indicator for that.
	Missing []float64
	// SkippedLevels counts the rarer levels of the sample that have no point.
	SkippedLevels int
}

// A Point is one value of a column. Only values that occur in the data are used.
type Point struct {
	Value    float64
	Label    string
	Fraction float64 // of the sample's rows that have this label
	// Predicted has one mean for each of [Explanation.Curves].
	Predicted []float64
}

// A Confusion matrix sums the weights of rows by their class and their predicted class.
type Confusion struct {
	// Classes labels the rows and the columns. If Pooled is set, Weights has one
	// more of each, for all rarer classes together.
	Classes []string
	Pooled  bool
	Weights [][]float64 // [actual][predicted]
	// Threshold is the probability above which the second of two classes is predicted.
	Threshold float64
}

// Total returns the weight of the rows of a class, which is an index of Weights.
func (c *Confusion) Total(class int) (weight float64) {
	for _, w := range c.Weights[class] {
		weight += w
	}
	return weight
}

// Recall returns the fraction of a class that is predicted as that class, or NaN if it has no rows.
func (c *Confusion) Recall(class int) float64 { return c.Weights[class][class] / c.Total(class) }

// FindMissedClass returns the class with the lowest recall, if that is under a quarter. A class of
// several that has under 1% of the weight is left out, since few of its rows are in a sample.
func (c *Confusion) FindMissedClass() (class int, found bool) {
	const minRecall, minFraction = 0.25, 0.01
	total, lowest := 0.0, minRecall
	for i := range c.Weights {
		total += c.Total(i)
	}
	for i := range c.Classes {
		if c.Recall(i) < lowest && (len(c.Weights) == 2 || c.Total(i) >= minFraction*total) {
			class, found, lowest = i, true, c.Recall(i)
		}
	}
	return class, found
}
