package ir

import "github.com/descent/descent/internal/num"

// An Allocation assigns storage to the nodes of a plan.
type Allocation struct {
	Rows         int // the largest batch that fits
	ArenaSize    int // in elements
	Constants    []Instruction
	Instructions []Instruction
	ForwardCount int // the instructions before this index give the outputs, and the others the gradient
	Outputs      []Slot
}

// An Instruction is a node with the storage of its result and operands.
type Instruction struct {
	Node *Node
	Out  Slot
	In   []Slot
}

// A Slot is an offset, in elements, into an address space.
type Slot struct {
	Space, Offset int
	Shape         Shape
}

// The address spaces.
const (
	ArenaSpace = iota
	ParamSpace
	GradientSpace
	InputSpace // plus the number of the input
)

// Storage is what a back end's kernel needs for a node, besides its result.
// Extra elements start at the result's offset plus [Align] of its largest size.
type Storage struct {
	Saved   int  // elements that live as long as the result
	State   int  // elements that are kept from one run to the next
	InPlace bool // the result may overwrite an operand of its own shape
}

// alignment, in elements, keeps tensors on cache lines.
const alignment = 16

// Align rounds a number of elements up to the alignment of tensors in the arena.
func Align(n int) int { return num.RoundUp(n, alignment) }

type allocator struct {
	Allocation
	plan  *Plan
	nodes []nodeStorage // by ID
	free  map[int][]int // offsets by length, the most recently used last
}

type nodeStorage struct {
	slot        Slot
	lastUse     int // an index into Plan.Nodes
	ownedLength int // of the reusable storage that the node holds
}

// Allocate lays the plan out for batches of up to the given rows, reusing the storage of dead values.
func (p *Plan) Allocate(rows int, storageOf func(*Node) Storage) *Allocation {
	a := &allocator{Rows: rows, plan: p, nodes: make([]nodeStorage, p.idLimit), free: map[int][]int{}}
	for index, n := range p.Nodes {
		for _, x := range n.In {
			a.ownerOf(x).lastUse = index
		}
	}
	for _, y := range p.Outputs {
		a.ownerOf(y).lastUse = len(p.Nodes)
	}
	for i, dx := range p.Gradients {
		a.nodes[dx.ID].slot = Slot{Space: GradientSpace, Offset: p.Params[i].Attr.Offset}
	}
	for index, n := range p.Nodes {
		a.assignSlot(index, n, storageOf)
		if index < p.ForwardCount {
			a.ForwardCount = len(a.Instructions)
		}
	}
	for _, y := range p.Outputs {
		a.Outputs = append(a.Outputs, a.nodes[y.ID].slot)
	}
	return new(a.Allocation)
}

func (a *allocator) isAlias(n *Node) bool {
	return n.Op == View || n.Op == Dropout && !a.plan.Training
}

// ownerOf returns the record of the node whose storage n uses.
func (a *allocator) ownerOf(n *Node) *nodeStorage {
	for a.isAlias(n) {
		n = n.In[0]
	}
	return &a.nodes[n.ID]
}

func (a *allocator) assignSlot(index int, n *Node, storageOf func(*Node) Storage) {
	slot := &a.nodes[n.ID].slot
	slot.Shape = n.Shape
	switch {
	case n.Op == Param:
		slot.Space, slot.Offset = ParamSpace, n.Attr.Offset
	case n.Op == Input, n.Op == Indices, n.Op == Sparse:
		slot.Space = InputSpace + n.Attr.Offset
	case n.Op == Const:
		slot.Offset = a.growArena(len(n.Data))
		a.Constants = append(a.Constants, Instruction{Node: n, Out: *slot})
	case a.isAlias(n):
		source := a.nodes[n.In[0].ID].slot
		slot.Space, slot.Offset = source.Space, source.Offset
		if n.Op == View {
			slot.Offset += n.Attr.Offset
		}
	default:
		if slot.Space == ArenaSpace {
			slot.Offset = a.reserve(index, n, storageOf(n))
		}
		a.emit(index, n)
	}
}

// emit appends the instruction of n, and frees the operands that die with it.
func (a *allocator) emit(index int, n *Node) {
	in := make([]Slot, len(n.In))
	for i, x := range n.In {
		in[i] = a.nodes[x.ID].slot
		if owner := a.ownerOf(x); owner.lastUse == index && owner.ownedLength > 0 {
			a.free[owner.ownedLength] = append(a.free[owner.ownedLength], owner.slot.Offset)
			owner.ownedLength = 0
		}
	}
	a.Instructions = append(a.Instructions, Instruction{n, a.nodes[n.ID].slot, in})
}

// reserve returns the arena offset for the result of n.
func (a *allocator) reserve(index int, n *Node, storage Storage) int {
	length := n.Shape.Size(a.Rows)
	if storage.State > 0 {
		return a.growArena(Align(length) + storage.State)
	}
	if storage.Saved > 0 {
		length = Align(length) + storage.Saved
	}
	a.nodes[n.ID].ownedLength = length
	if owner := a.findOverwritable(index, n); storage.InPlace && owner != nil && owner.ownedLength == length {
		owner.ownedLength = 0
		return owner.slot.Offset
	}
	if free := a.free[length]; len(free) > 0 {
		a.free[length] = free[:len(free)-1]
		return free[len(free)-1]
	}
	return a.growArena(length)
}

// findOverwritable returns the owner of an operand that n is the last to read, or nil.
func (a *allocator) findOverwritable(index int, n *Node) *nodeStorage {
	for _, x := range n.In {
		if owner := a.ownerOf(x); !x.Shape.SameLayout(n.Shape) && !owner.slot.Shape.IsScalar() && owner.ownedLength > 0 {
			return nil // a scalar operand may be an element of another
		}
	}
	for _, x := range n.In {
		if owner := a.ownerOf(x); owner.lastUse == index && owner.ownedLength > 0 && x.Shape.SameLayout(n.Shape) {
			return owner
		}
	}
	return nil
}

func (a *allocator) growArena(length int) (offset int) {
	offset = a.ArenaSize
	if length > 1 {
		offset = Align(offset)
	}
	a.ArenaSize = offset + length
	return offset
}
