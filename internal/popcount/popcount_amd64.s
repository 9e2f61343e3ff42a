#include "textflag.h"

// The number of bits in each value of half a byte.
DATA nibbles<>+0(SB)/8, $0x0302020102010100
DATA nibbles<>+8(SB)/8, $0x0403030203020201
GLOBL nibbles<>(SB), RODATA|NOPTR, $16

// COUNT leaves in each byte of V the number of bits that it had. It spoils T.
#define COUNT(V, T) \
	VPSRLW  $4, V, T; \
	VPAND   Y1, V, V; \
	VPAND   Y1, T, T; \
	VPSHUFB V, Y0, V; \
	VPSHUFB T, Y0, T; \
	VPADDB  T, V, V

// func andAVX2(a, b *uint64, words int) int
// words is a positive multiple of 8.
TEXT ·andAVX2(SB), NOSPLIT, $0-32
	MOVQ a+0(FP), SI
	MOVQ b+8(FP), DI
	MOVQ words+16(FP), CX

	VBROADCASTI128 nibbles<>(SB), Y0
	MOVQ           $0x0f, AX
	VMOVQ          AX, X1
	VPBROADCASTB   X1, Y1
	VPXOR          Y2, Y2, Y2 // zero
	VPXOR          Y3, Y3, Y3 // four sums

loop:
	VMOVDQU (SI), Y4
	VMOVDQU 32(SI), Y5
	VPAND   (DI), Y4, Y4
	VPAND   32(DI), Y5, Y5
	COUNT(Y4, Y6)
	COUNT(Y5, Y7)
	VPADDB  Y5, Y4, Y4
	VPSADBW Y2, Y4, Y4
	VPADDQ  Y4, Y3, Y3
	ADDQ    $64, SI
	ADDQ    $64, DI
	SUBQ    $8, CX
	JNZ     loop

	VEXTRACTI128 $1, Y3, X4
	VPADDQ       X4, X3, X3
	VPEXTRQ      $1, X3, BX
	VMOVQ        X3, AX
	ADDQ         BX, AX
	VZEROUPPER
	MOVQ         AX, ret+24(FP)
	RET
