//go:build !purego && !race

#include "textflag.h"

// Z16 and above need no VZEROUPPER.
#define STEP \
	VMOVDQU64 (SI), Z16    \
	VMOVDQU64 64(SI), Z17  \
	VMOVDQU64 128(SI), Z18 \
	VMOVDQU64 192(SI), Z19 \
	VMOVDQU64 Z16, (DI)    \
	VMOVDQU64 Z17, 64(DI)  \
	VMOVDQU64 Z18, 128(DI) \
	VMOVDQU64 Z19, 192(DI)

TEXT ·copyWide(SB), NOSPLIT, $0-24
	MOVQ dst+0(FP), DI
	MOVQ src+8(FP), SI
	MOVQ n+16(FP), CX
	LEAQ -256(DI)(CX*1), R8 // the last step, which may repeat some bytes
	LEAQ -256(SI)(CX*1), R9

	MOVQ DI, AX
	NEGQ AX
	ANDQ $63, AX // bytes before dst's first whole line
	JZ   step
	VMOVDQU64 (SI), Z16
	VMOVDQU64 Z16, (DI)
	ADDQ AX, SI
	ADDQ AX, DI

step:
	STEP
	ADDQ $256, SI
	ADDQ $256, DI
	CMPQ DI, R8
	JB   step
	MOVQ R8, DI
	MOVQ R9, SI
	STEP
	RET

TEXT ·copyString(SB), NOSPLIT, $0-24
	MOVQ dst+0(FP), DI
	MOVQ src+8(FP), SI
	MOVQ n+16(FP), CX
	REP; MOVSB
	RET
