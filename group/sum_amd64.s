//go:build !purego

#include "textflag.h"

#define ADD_BLOCKS(ADD) \
	MOVQ    acc_base+0(FP), DI \
	MOVQ    acc_len+8(FP), CX  \
	MOVQ    in_base+24(FP), SI \
block:                         \
	VMOVDQU (DI), Y0           \
	VMOVDQU 32(DI), Y1         \
	ADD     (SI), Y0, Y0       \
	ADD     32(SI), Y1, Y1     \
	VMOVDQU Y0, (DI)           \
	VMOVDQU Y1, 32(DI)         \
	ADDQ    $64, SI            \
	ADDQ    $64, DI            \
	SUBQ    $64, CX            \
	JNZ     block              \
	VZEROUPPER

TEXT ·addFloat64s(SB), NOSPLIT, $0-48
	ADD_BLOCKS(VADDPD)
	RET

TEXT ·addFloat32s(SB), NOSPLIT, $0-48
	ADD_BLOCKS(VADDPS)
	RET

TEXT ·addInt64s(SB), NOSPLIT, $0-48
	ADD_BLOCKS(VPADDQ)
	RET

TEXT ·addInt32s(SB), NOSPLIT, $0-48
	ADD_BLOCKS(VPADDD)
	RET
