//go:build !purego

#include "textflag.h"

// func fetchIndexed(table unsafe.Pointer, size uintptr, indices []int32)
TEXT ·fetchIndexed(SB), NOSPLIT, $0-40
	MOVQ table+0(FP), AX
	MOVQ size+8(FP), BX
	MOVQ indices_base+16(FP), SI
	MOVQ indices_len+24(FP), CX
	LEAQ (SI)(CX*4), CX
	JMP  test

loop:
	MOVL       (SI), DX
	IMULQ      BX, DX
	PREFETCHT0 (AX)(DX*1)
	ADDQ       $4, SI

test:
	CMPQ SI, CX
	JB   loop
	RET
