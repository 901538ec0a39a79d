package fitted

// A Handle lets a public type refer to a Model without exposing it. The type
// embeds a Handle under an unexported alias, and gains no exported method.
type Handle struct{ model *Model }

func (h *Handle) getHandle() *Handle { return h }

type handlePointer[H any] interface {
	*H
	getHandle() *Handle
}

// NewHandle returns the public type H that refers to m, or nil if m is nil.
func NewHandle[H any, P handlePointer[H]](m *Model) *H {
	if m == nil {
		return nil
	}
	public := new(H)
	P(public).getHandle().model = m
	return public
}

// FromHandle returns the model that a public type refers to, or nil if public is nil.
func FromHandle[H any, P handlePointer[H]](public *H) *Model {
	if public == nil {
		return nil
	}
	return P(public).getHandle().model
}
