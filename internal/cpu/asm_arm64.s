//go:build !purego

#include "textflag.h"

// YIELD does nothing on most cores; ISB waits about as long as x86's PAUSE.
TEXT ·Pause(SB), NOSPLIT, $0-0
	ISB $15
	RET

TEXT ·prefetchLines(SB), NOSPLIT, $0-16
	MOVD p+0(FP), R0
	MOVD n+8(FP), R1

line:
	PRFM (R0), PSTL1KEEP
	ADD  $64, R0
	SUBS $64, R1
	BGT  line
	RET

TEXT ·streamLines(SB), NOSPLIT, $0-24
	MOVD dst+0(FP), R0
	MOVD src+8(FP), R1
	MOVD n+16(FP), R2

line:
	VLD1.P 64(R1), [V0.B16, V1.B16, V2.B16, V3.B16]
	WORD   $0xac000400 // STNP Q0, Q1, [X0]
	WORD   $0xac010c02 // STNP Q2, Q3, [X0, #32]
	ADD    $64, R0
	SUBS   $64, R2
	BNE    line
	DMB    $0xa        // ISHST
	RET
