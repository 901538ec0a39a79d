package kernel

// A level is an instruction set that has its own assembly.
type level uint8

const (
	levelGo level = iota
	levelAVX2
	levelAVX512
	levelNEON
)

// active is the best level that this CPU and build support.
var active = supported()[0]

// Level names the instruction set in use: "AVX-512", "AVX2", "NEON" or "portable".
func Level() string { return active.String() }

func (l level) String() string {
	return [...]string{levelGo: "portable", levelAVX2: "AVX2", levelAVX512: "AVX-512", levelNEON: "NEON"}[l]
}

// A geometry lists the shapes of matrix kernel that a level has.
type geometry struct {
	bytes       int  // in a vector
	tileVectors int  // the greatest width of a tile
	tallVectors int  // the greatest width of a tile of tallRows rows
	dotOutputs  int  // the most outputs of a call to dots
	freeMasks   bool // a tile of any width may end in a partial vector
}

var portableGeometry = geometry{bytes: 32, tileVectors: 2, tallVectors: 1, dotOutputs: 5, freeMasks: true}

// lanes is the number of elements in a vector, which is a power of two.
func lanes[T Float]() int { return geometries[active].bytes / sizeOf[T]() }

// panelWidth is the number of columns in the widest tile, also a power of two.
func panelWidth[T Float]() int { return geometries[active].tileVectors * lanes[T]() }
