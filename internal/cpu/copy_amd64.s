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

#define AHEAD 1024

#define TWO_LINES \
	VMOVDQU (SI), Y0   \
	VMOVDQU 32(SI), Y1 \
	VMOVDQU 64(SI), Y2 \
	VMOVDQU 96(SI), Y3 \
	VMOVDQU Y0, (DI)   \
	VMOVDQU Y1, 32(DI) \
	VMOVDQU Y2, 64(DI) \
	VMOVDQU Y3, 96(DI)

#define PREFETCHW_DI(offset) BYTE $0x0f; BYTE $0x0d; BYTE $0x8f; LONG $(offset)

TEXT ·copyAhead(SB), NOSPLIT, $0-24
	MOVQ dst+0(FP), DI
	MOVQ src+8(FP), SI
	MOVQ n+16(FP), CX
	LEAQ -128(DI)(CX*1), R8 // the last step, which may repeat some bytes
	LEAQ -128(SI)(CX*1), R9
	LEAQ -AHEAD(R8), R10    // from here a prefetch would take lines beyond dst

	TWO_LINES
	MOVQ DI, AX
	ANDQ $63, AX // back to the start of a line of dst
	SUBQ AX, SI
	SUBQ AX, DI
	JMP  next

fetch:
	PREFETCHT0 AHEAD(SI)
	PREFETCHT0 AHEAD+64(SI)
	PREFETCHW_DI(AHEAD)
	PREFETCHW_DI(AHEAD+64)

step:
	TWO_LINES

next:
	ADDQ $128, SI
	ADDQ $128, DI
	CMPQ DI, R10
	JB   fetch
	CMPQ DI, R8
	JB   step
	MOVQ R8, DI
	MOVQ R9, SI
	TWO_LINES
	VZEROUPPER
	RET
