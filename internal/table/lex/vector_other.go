//go:build !amd64 || purego

package lex

func (*Index) buildVector([]byte, Syntax) bool { return false }

func parseDecimalsVector([]byte, *Run, byte) (ran, all bool) { return false, false }

func parseIndicesVector([]int32, []byte, []uint32) int { return 0 }
