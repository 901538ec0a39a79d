// Package export writes a fitted model of a table as an ONNX model or as an SQLite
// query. Both include the preprocessing, and give the model's own predictions.
package export

import (
	"errors"
	"fmt"
	"io"

	"github.com/descent/descent/internal/fitted"
	"github.com/descent/descent/model"
)

// ErrUnsupported matches the error for a model that a format cannot hold. The message names the cause.
var ErrUnsupported = errors.New("cannot export")

func unsupportedf(format string, args ...any) error {
	return fmt.Errorf("%w %s", ErrUnsupported, fmt.Sprintf(format, args...))
}

// WriteONNX writes m as an ONNX model of opset 20. It has an input of shape [rows] for each column, under the
// column's name, and the outputs "prediction" and, for a classifier, "probabilities".
// Nothing is written if the error matches [ErrUnsupported].
func WriteONNX(w io.Writer, m *model.Model) error {
	p, err := tracePipeline(fitted.FromHandle(m))
	if err != nil {
		return err
	}
	encoded, err := encodeONNX(p)
	if err != nil {
		return err
	}
	_, err = w.Write(encoded)
	return err
}

// SQLOptions say what a query reads and returns.
type SQLOptions struct {
	// Table is the table or view, as NAME or SCHEMA.NAME. A part that holds a dot is written in double quotes.
	Table string
	// Keep lists columns of the table to return before the prediction.
	Keep []string
}

// WriteSQL writes a linear or formula model as one SQLite SELECT, without a final semicolon. It returns
// the column "prediction" and, for a classifier, "p_LABEL" for each class.
// Nothing is written if the error matches [ErrUnsupported].
func WriteSQL(w io.Writer, m *model.Model, opts SQLOptions) error {
	inner := fitted.FromHandle(m)
	if _, isNetwork := inner.Body().(*fitted.Network); isNetwork {
		return unsupportedf("a network as SQL, which is for linear and formula models; export it as ONNX")
	}
	p, err := tracePipeline(inner)
	if err != nil {
		return err
	}
	query, err := formatQuery(p, opts)
	if err != nil {
		return err
	}
	_, err = io.WriteString(w, query)
	return err
}

// Notes describes each input that an export takes in another form than the training file may have had,
// such as a date or a percentage, and a prediction that is not in the units of the target.
func Notes(m *model.Model) []string {
	inner := fitted.FromHandle(m)
	var notes []string
	for _, c := range listColumns(inner.Description().Schema) {
		if form := c.describeForm(); form != "" {
			notes = append(notes, fmt.Sprintf("the export takes %q as %s", c.Name, form))
		}
	}
	if leftSide := inner.TargetExpression(); leftSide != "" {
		notes = append(notes, "the model predicts "+leftSide+", the left side of its formula")
	}
	return notes
}
