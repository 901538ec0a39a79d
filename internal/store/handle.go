package store

import "github.com/descent/descent/internal/kernel"

// A Handle lets a public type refer to Data without exposing it. The type
// embeds a Handle under an unexported alias, and gains no exported method.
type Handle[T kernel.Float] struct{ data *Data[T] }

func (h *Handle[T]) getHandle() *Handle[T] { return h }

type handlePointer[H any, T kernel.Float] interface {
	*H
	getHandle() *Handle[T]
}

// NewHandle returns the public type H that refers to data.
func NewHandle[H any, T kernel.Float, P handlePointer[H, T]](data *Data[T]) *H {
	public := new(H)
	P(public).getHandle().data = data
	return public
}

// FromHandle returns the data that a public type refers to, or nil if public is nil.
func FromHandle[T kernel.Float, H any, P handlePointer[H, T]](public *H) *Data[T] {
	if public == nil {
		return nil
	}
	return P(public).getHandle().data
}
