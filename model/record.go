package model

import (
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/descent/descent/internal/schema"
)

// A Record is a row's values by column name.
type Record map[string]Value

// A Value is one cell of a record. The zero Value is missing.
type Value struct {
	kind       schema.Kind
	number     float64
	text       string
	time       time.Time
	isDuration bool
}

// Number is a numeric cell, in the [Input.Unit] of its input.
// It also serves for a text input whose levels are numbers, or true and false.
func Number(v float64) Value { return Value{kind: schema.Number, number: v} }

// Duration is a cell of an input that held durations in the training file.
func Duration(d time.Duration) Value {
	return Value{kind: schema.Number, number: d.Seconds(), isDuration: true}
}

// Text is a level or free text. A level that training never saw has a neutral effect.
func Text(s string) Value { return Value{kind: schema.Text, text: s} }

// Time is a date or a time of day. What counts is the clock in t's location, as the
// written one did in the training file. A model of format 1 converts a date to UTC.
func Time(t time.Time) Value { return Value{kind: schema.Time, time: t} }

// Missing is an empty cell.
func Missing() Value { return Value{} }

// PredictRecord predicts from values by name. Names match without regard to case or
// outer spaces, levels match as in training, and other entries are ignored. Every
// input must be present, if only as [Missing].
func (m *Model) PredictRecord(record Record) (Prediction, error) {
	s := m.schema()
	inputs := s.Inputs
	for _, column := range s.OffsetColumns() {
		inputs = append(slices.Clip(inputs), schema.Input{Column: *column, Kind: schema.Number})
	}
	cells := make([]float64, len(inputs))
	var documents []string
	if s.HasDocuments() {
		documents = make([]string, len(s.Inputs))
	}
	for i := range inputs {
		v, err := record.find(inputs[i].Name)
		if err != nil {
			return Prediction{}, err
		}
		if inputs[i].Kind == schema.Document && v.kind == schema.Text {
			cells[i], documents[i] = math.NaN(), v.text
			continue
		}
		cells[i], err = m.encodeValue(v, &inputs[i], i)
		if err != nil {
			return Prediction{}, err
		}
	}
	return m.predictRow(cells, documents)
}

func (r Record) find(name string) (Value, error) {
	if v, ok := r[name]; ok {
		return v, nil
	}
	var found Value
	matches, key := 0, schema.Fold(name)
	for other, v := range r {
		if schema.Fold(other) == key {
			found = v
			matches++
		}
	}
	switch matches {
	case 0:
		return Value{}, fmt.Errorf("%w: the record lacks the input %q; give it a value, or model.Missing()", ErrInput, name)
	case 1:
		return found, nil
	}
	return Value{}, fmt.Errorf("%w: the record has %d entries for the input %q, which differ only in case or spaces", ErrInput, matches, name)
}

// encodeValue converts a value to what Predict takes for the input at index.
func (m *Model) encodeValue(v Value, in *schema.Input, index int) (float64, error) {
	switch {
	case v.kind == "" || math.IsNaN(v.number):
		return math.NaN(), nil
	case v.isDuration && in.Kind != schema.Clock && !in.Notation.IsDuration():
		return 0, fmt.Errorf("%w: input %q held no durations in training", ErrInput, in.Name)
	case in.Kind == schema.Text && v.kind == schema.Text:
		return m.inner().Encoder().EncodeLevel(index, v.text), nil
	case in.Kind == schema.Text && v.kind == schema.Number:
		return m.inner().Encoder().EncodeLevel(index, schema.NumberLabel(v.number)), nil
	case in.Kind == schema.Number && v.kind == schema.Number, v.isDuration:
		return v.number, nil
	case in.Kind == schema.Time && v.kind == schema.Time:
		if m.schema().Format1 {
			return schema.LocalSeconds(v.time.UTC()), nil
		}
		return schema.LocalSeconds(v.time), nil
	case in.Kind == schema.Clock && v.kind == schema.Time:
		hour, minute, second := v.time.Clock()
		return float64(3600*hour+60*minute+second) + float64(v.time.Nanosecond())/1e9, nil
	default:
		return 0, fmt.Errorf("%w: input %q takes a %s value, not a %s", ErrInput, in.Name, in.Kind, v.kind)
	}
}
