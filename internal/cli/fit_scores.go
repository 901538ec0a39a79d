package cli

import (
	"encoding/json"
	"slices"
	"strconv"

	"github.com/descent/descent/internal/metric"
	"github.com/descent/descent/train"
)

// A scoreReport is the JSON form of scores.
type scoreReport struct {
	scores *metric.Scores
	extra  evalExtras
}

// evalExtras are the members that follow the scores.
type evalExtras struct {
	Baseline namedNumbers `json:"baseline"`
	Notes    *noteList    `json:"notes,omitempty"`
	*findingsReport
}

// newScoreReport returns nil for nil scores.
func newScoreReport(scores *metric.Scores) *scoreReport {
	if scores == nil {
		return nil
	}
	return &scoreReport{scores, evalExtras{Baseline: listScores(scores.Baseline)}}
}

func listScores(scores *metric.Scores) namedNumbers {
	list := namedNumbers{{"loss", scores.Loss}}
	for _, score := range scores.Named() {
		list = append(list, namedNumber{score.Name, score.Value})
	}
	return list
}

// MarshalJSON joins three objects, since the loss decides which scores there are.
func (r *scoreReport) MarshalJSON() ([]byte, error) {
	scores, _ := listScores(r.scores).MarshalJSON() // it cannot fail
	extra, err := json.Marshal(r.extra)
	if err != nil {
		return nil, err
	}
	return slices.Concat([]byte(`{"rows":`+strconv.Itoa(r.scores.Rows)+","), scores[1:len(scores)-1], []byte(","), extra[1:]), nil
}

// A labelledScores is the scores of one set of rows.
type labelledScores struct {
	label string
	*metric.Scores
}

// formatScores returns a table with a row for each set of scores that has rows, and one for its baseline. It may be nil.
func formatScores(sets ...labelledScores) (table [][]string) {
	for _, set := range sets {
		if set.Scores == nil || set.Rows == 0 {
			continue
		}
		header, row, baselineRow := []string{"", "rows"}, []string{set.label, strconv.Itoa(set.Rows)}, []string{"  baseline", ""}
		baseline := set.Baseline.Named()
		for i, score := range set.Named() {
			header, row, baselineRow = append(header, score.Name), append(row, formatNumber(score.Value)), append(baselineRow, formatNumber(baseline[i].Value))
		}
		if table == nil {
			table = append(table, header)
		}
		table = append(table, row, baselineRow)
	}
	return removeRepeatedColumn(table)
}

// removeRepeatedColumn leaves out the deviance explained where it is R², as under the squared loss.
func removeRepeatedColumn(table [][]string) [][]string {
	if table == nil {
		return nil
	}
	r2 := slices.Index(table[0], "r2")
	if r2 < 0 || slices.ContainsFunc(table[1:], func(row []string) bool { return row[r2] != row[r2+1] }) {
		return table
	}
	for i, row := range table {
		table[i] = slices.Delete(row, r2+1, r2+2)
	}
	return table
}

// scoreTable is [formatScores] for a fit. It is nil if scoring would take long and the time limit has passed.
func scoreTable(result *train.Result) ([][]string, error) {
	if result.Model == nil || tooLateToScore(result) {
		return nil, nil
	}
	training, heldOut, err := result.Scores()
	if err != nil {
		return nil, err
	}
	return formatScores(labelledScores{"cross-validated", result.CrossValidation()}, labelledScores{"validation", &heldOut}, labelledScores{"training", &training}), nil
}

// printQuality writes a fit's table of scores, if it has one.
func (p *textBuilder) printQuality(result *train.Result) error {
	table, err := scoreTable(result)
	if table != nil {
		p.printTable(table)
	}
	return err
}
