//go:build !purego

package kernel

// supported lists the levels that can run, best first. Every arm64 CPU has NEON.
func supported() []level { return []level{levelNEON, levelGo} }
