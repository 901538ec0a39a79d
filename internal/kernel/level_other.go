//go:build purego || !(amd64 || arm64)

package kernel

func supported() []level { return []level{levelGo} }
