package ir

import (
	"math/rand/v2"
	"testing"
)

// Replaying the instructions with node IDs for values shows whether any is overwritten while it is live.
func TestAllocationKeepsLiveValues(t *testing.T) {
	const rows, cols = 3, 5
	for seed := range uint64(200) {
		random, g := rand.New(rand.NewPCG(seed, 0)), NewGraph()
		nodes := []*Node{g.Input(Input, "x", Matrix(Batch, cols), 0), g.Param("w", Vector(cols))}
		for range 20 {
			a, b := nodes[random.IntN(len(nodes))], nodes[random.IntN(len(nodes))]
			nodes = append(nodes, a.Binary([]Op{Add, Mul, Div}[random.IntN(3)], b).Unary(Sin))
		}
		plan, err := NewPlan(rows, []*Node{nodes[len(nodes)-1].Sum()}, true)
		if err != nil {
			t.Fatal(err)
		}
		allocation := plan.Allocate(rows, func(n *Node) Storage { return Storage{InPlace: n.Op.ScalarFunc() != nil} })
		writers := make([]*Node, allocation.ArenaSize)
		for _, instruction := range append(allocation.Constants, allocation.Instructions...) {
			for i, slot := range instruction.In {
				if x := instruction.Node.In[i]; slot.Space == ArenaSpace && x.Op != View && writers[slot.Offset] != x {
					t.Fatalf("seed %d: operand %d of node %d has been overwritten", seed, i, instruction.Node.ID)
				}
			}
			for i := range instruction.Out.Shape.Size(rows) {
				if instruction.Out.Space == ArenaSpace {
					writers[instruction.Out.Offset+i] = instruction.Node
				}
			}
		}
	}
}

func TestEveryOpIsDefined(t *testing.T) {
	for op := range OpCount {
		if op.String() == "" {
			t.Errorf("op %d has no definition", op)
		}
	}
}
