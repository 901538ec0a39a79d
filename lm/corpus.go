package lm

import (
	"errors"
	"fmt"
	"slices"

	"github.com/descent/descent/internal/trainer"
)

const (
	defaultHeldOut = 0.1
	maxHeldOut     = 250_000 // characters, by default: more would only slow the run
	minHeldOut     = 20      // characters; fewer give no usable estimate
)

// A corpus is a text as tokens, divided for training and validation.
type corpus struct {
	alphabet *alphabet
	train    []int32
	heldOut  []int32 // nil without validation; its first token is not predicted
	notes    trainer.Notes
}

func (c *corpus) read(text, heldOut string, fraction float64) (err error) {
	text, err = normalizeText(text)
	if err != nil {
		return err
	}
	heldOut, err = normalizeText(heldOut)
	if err != nil {
		return fmt.Errorf("in the held-out text, %w", err)
	}
	c.alphabet = newAlphabet(text, heldOut)
	c.train, err = c.alphabet.encode(text)
	if err != nil {
		return err
	}
	if len(c.train) < 2 {
		return errors.New("the text needs at least two characters")
	}
	if heldOut != "" {
		c.heldOut, err = c.alphabet.encode(c.defaultPrompt() + heldOut)
	} else if fraction >= 0 {
		c.split(fraction)
	}
	return err
}

func (c *corpus) split(fraction float64) {
	total := len(c.train)
	count := int(fraction * float64(total))
	if fraction == 0 {
		count = min(int(defaultHeldOut*float64(total)), maxHeldOut)
	}
	if count < minHeldOut || total-count < 2 {
		c.notes.Addf("nothing is held out, since the text has only %d characters", total)
		return
	}
	c.train, c.heldOut = c.train[:total-count], c.train[total-count-1:]
}

// defaultPrompt is what a text is taken to follow: a line end, if the text has any.
func (c *corpus) defaultPrompt() string {
	if slices.Contains(c.alphabet.runes, '\n') {
		return "\n"
	}
	return string(c.alphabet.runes[c.train[0]])
}
