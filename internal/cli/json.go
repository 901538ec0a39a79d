package cli

import (
	"encoding/json"
	"math"
	"time"

	"github.com/descent/descent/internal/num"
	"github.com/descent/descent/recipe"
)

// maxListedParameters is the most parameters that JSON output lists.
const maxListedParameters = 10_000

// A jsonNumber is null in JSON if it is not finite.
type jsonNumber float64

func (n jsonNumber) MarshalJSON() ([]byte, error) {
	if !num.Finite(float64(n)) {
		return []byte("null"), nil
	}
	return json.Marshal(float64(n) + 0)
}

// omitIfNaN leaves NaN out of a field that is tagged omitempty.
func omitIfNaN(v float64) *jsonNumber {
	if math.IsNaN(v) {
		return nil
	}
	return (*jsonNumber)(&v)
}

// namedNumbers is a JSON object that keeps its order.
type namedNumbers []namedNumber

type namedNumber struct {
	name  string
	value float64
}

func (values namedNumbers) MarshalJSON() ([]byte, error) {
	return marshalOrdered(values, func(v namedNumber) (string, jsonNumber) { return v.name, jsonNumber(v.value) })
}

// marshalOrdered writes an object with a member for each item, in order.
func marshalOrdered[Item, Value any](items []Item, toMember func(Item) (string, Value)) ([]byte, error) {
	text := []byte{'{'}
	for i, item := range items {
		if i > 0 {
			text = append(text, ',')
		}
		name, value := toMember(item)
		nameText, _ := json.Marshal(name) // a string always encodes
		valueText, err := json.Marshal(value)
		if err != nil {
			return nil, err
		}
		text = append(append(append(text, nameText...), ':'), valueText...)
	}
	return append(text, '}'), nil
}

// runReport is what every command that descends reports.
type runReport struct {
	Status         string      `json:"status"`
	Reason         string      `json:"reason"`
	Loss           jsonNumber  `json:"loss"`
	Steps          int         `json:"steps"`
	Evaluations    int         `json:"evaluations"`
	GradNorm       jsonNumber  `json:"grad_norm"`
	Rows           int         `json:"rows,omitempty"`
	Seconds        timings     `json:"seconds"`
	Method         string      `json:"method"`
	ValidationLoss *jsonNumber `json:"validation_loss,omitempty"`
	Notes          noteList    `json:"notes"`
	savedModel
	ranksReport
	findingsReport
}

type timings struct {
	Read float64 `json:"read"`
	Fit  float64 `json:"fit"`
}

// measureTimings splits the time since the command started at readEnd.
func measureTimings(r *recipe.Recipe, readEnd time.Time) timings {
	return timings{readEnd.Sub(r.Started).Seconds(), time.Since(readEnd).Seconds()}
}

// A noteList is never null.
type noteList []string

func (notes noteList) MarshalJSON() ([]byte, error) {
	return json.Marshal(allWithFlags(notes))
}
