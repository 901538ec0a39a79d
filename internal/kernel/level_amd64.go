//go:build !purego

package kernel

import "golang.org/x/sys/cpu"

// supported lists the levels that can run, best first.
func supported() []level {
	switch x := cpu.X86; {
	case !x.HasAVX || !x.HasAVX2 || !x.HasFMA:
		return []level{levelGo}
	case !x.HasAVX512F || !x.HasAVX512DQ || !x.HasAVX512VL:
		return []level{levelAVX2, levelGo}
	}
	return []level{levelAVX512, levelAVX2, levelGo}
}
