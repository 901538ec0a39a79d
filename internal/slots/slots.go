// Package slots visits the named variables of a run's state, to save, load or clear them.
// The names are keys in checkpoint files, and must not change.
package slots

import (
	"errors"
	"slices"

	"github.com/descent/descent/internal/device"
)

// An Action is what a visit does to each variable.
type Action int

// The actions.
const (
	Clear Action = iota
	Save
	Load
)

// Scalars is the part of a [Visitor] that does not depend on the element type.
type Scalars struct {
	Action  Action
	Prefix  string // of each name
	Numbers map[string][]float64
	Invalid string // the name of a slot that could not be loaded
}

// Floats visits a list of numbers of fixed length.
func (s *Scalars) Floats(name string, v []float64) {
	switch s.Action {
	case Clear:
		clear(v)
	case Save:
		s.Numbers[s.Prefix+name] = slices.Clone(v)
	case Load:
		saved := s.Numbers[s.Prefix+name]
		s.Require(name, len(saved) == len(v))
		copy(v, saved)
	}
}

// Float visits a number.
func (s *Scalars) Float(name string, v *float64) {
	list := [...]float64{*v}
	s.Floats(name, list[:])
	*v = list[0]
}

// Int visits a count, which must not be negative.
func (s *Scalars) Int(name string, v *int) {
	const maxExact = 1 << 53
	f := float64(*v)
	s.Float(name, &f)
	s.Require(name, f >= 0 && f < maxExact)
	*v = int(f)
}

// Require marks a slot as invalid unless ok.
func (s *Scalars) Require(name string, ok bool) {
	if !ok {
		s.Invalid = s.Prefix + name
	}
}

// A Visitor visits numbers, host vectors and device buffers.
type Visitor[T device.Float] struct {
	Scalars
	Vectors map[string][]T
	Len     int   // the number of parameters
	Err     error // of transfers to or from a device
}

// Vector visits a host vector. One that is nil gets the length of the parameters if it was saved.
func (s *Visitor[T]) Vector(name string, v *[]T) {
	switch s.Action {
	case Clear:
		clear(*v)
	case Save:
		if len(*v) > 0 {
			s.Vectors[s.Prefix+name] = slices.Clone(*v)
		}
	case Load:
		saved := s.Vectors[s.Prefix+name]
		if *v == nil && len(saved) > 0 {
			*v = make([]T, s.Len)
		}
		s.Require(name, len(saved) == len(*v))
		copy(*v, saved)
	}
}

// Buffer visits a buffer of the given back end.
func (s *Visitor[T]) Buffer(name string, vectors device.Vectors[T], buffer device.Buffer[T]) {
	switch saved := s.Vectors[s.Prefix+name]; {
	case s.Action == Clear:
		vectors.Zero(buffer)
	case s.Action == Save:
		host := make([]T, buffer.Len())
		s.Err = errors.Join(s.Err, buffer.Download(host))
		s.Vectors[s.Prefix+name] = host
	case len(saved) == buffer.Len():
		s.Err = errors.Join(s.Err, buffer.Upload(saved))
	default:
		s.Require(name, false)
	}
}
