// Package asm writes arm64 assembly for Go. Go's assembler lacks most of NEON, so a vector instruction
// becomes a WORD, followed by its text in LLVM's syntax for a disassembler to check:
//
//	WORD $0x4fa2e020 // sdot v0.4s, v1.16b, v2.4b[1]
//
// A mistake panics while generating.
package asm

import (
	"bytes"
	"fmt"
	"strings"
	"unicode"
)

// R is a general register. R18 and R27 to R30 belong to the platform, the assembler and the runtime.
type R int

func (r R) String() string { return fmt.Sprint("R", int(r)) }

// File is the text of an assembly file.
type File struct{ bytes.Buffer }

// Text starts a function, with the sizes of its frame and of its arguments.
func (f *File) Text(name string, frame, args int) {
	fmt.Fprintf(f, "\nTEXT ·%s(SB), NOSPLIT, $%d-%d\n", name, frame, args)
}

// Label marks a place.
func (f *File) Label(format string, args ...any) { fmt.Fprintf(f, "\n"+format+":\n", args...) }

// Go adds an instruction in Go's syntax, where the destination comes last.
func (f *File) Go(format string, args ...any) { fmt.Fprintf(f, "\t"+format+"\n", args...) }

// Word adds an instruction of one of the forms in opcodes, with an operand for each capital letter.
// The destination comes first.
func (f *File) Word(form string, operands ...int) {
	word, text := encode(form, operands)
	f.Go("WORD $0x%08x // %s", word, text)
}

// Lanes adds an instruction on two or three vectors that have the same arrangement, such as "4s".
func (f *File) Lanes(mnemonic, arrangement string, vectors ...int) {
	operands := strings.Join([]string{"vD._", "vN._", "vM._"}[:len(vectors)], ", ")
	f.Word(mnemonic+" "+strings.ReplaceAll(operands, "_", arrangement), vectors...)
}

// Move copies a vector, unless it is already there.
func (f *File) Move(dst, src int) {
	if dst != src {
		f.Word("mov vD.16b, vC.16b", dst, src)
	}
}

// widths names the low bytes of a vector.
var widths = map[int]string{1: "b", 2: "h", 4: "s", 8: "d", 16: "q"}

// Load fills the low bytes of a vector and clears the rest. The offset is a multiple of their number.
func (f *File) Load(size, v int, base R, offset int) {
	f.Word("ldr "+widths[size]+"D, [xN, #O]", v, int(base), offset)
}

// LoadIndexed is Load at the sum of two registers.
func (f *File) LoadIndexed(size, v int, base, index R) {
	f.Word("ldr "+widths[size]+"D, [xN, xM]", v, int(base), int(index))
}

// Store writes the low bytes of a vector. The offset is a multiple of their number.
func (f *File) Store(size, v int, base R, offset int) {
	f.Word("str "+widths[size]+"D, [xN, #O]", v, int(base), offset)
}

// LoadAll fills whole vectors from consecutive memory.
func (f *File) LoadAll(vectors []int, base R, offset int) { f.inPairs("ld", vectors, base, offset) }

// StoreAll writes whole vectors to consecutive memory.
func (f *File) StoreAll(vectors []int, base R, offset int) { f.inPairs("st", vectors, base, offset) }

func (f *File) inPairs(verb string, vectors []int, base R, offset int) {
	for ; len(vectors) >= 2; vectors, offset = vectors[2:], offset+32 {
		f.Word(verb+"p qD, qT, [xN, #P]", vectors[0], vectors[1], int(base), offset)
	}
	if len(vectors) == 1 {
		f.Word(verb+"r qD, [xN, #O]", vectors[0], int(base), offset)
	}
}

// Splat sets every 32-bit lane of a vector to a constant, by way of a general register.
func (f *File) Splat(v int, bits uint32, via R) {
	f.Go("MOVD $0x%x, %s", bits, via)
	f.Word("dup vD.4s, wN", v, int(via))
}

// encode gives the word and the text of an instruction.
func encode(form string, operands []int) (uint32, string) {
	word, ok := opcodes[form]
	if !ok {
		panic(fmt.Sprintf("no instruction has the form %q", form))
	}
	var text strings.Builder
	next := 0
	for _, letter := range form {
		if !unicode.IsUpper(letter) {
			text.WriteRune(letter)
			continue
		}
		bits, fits := field(form, letter, operands[:next+1])
		if !fits {
			panic(fmt.Sprintf("%d does not fit %c in %q", operands[next], letter, form))
		}
		word |= uint32(bits)
		fmt.Fprint(&text, operands[next])
		next++
	}
	if next != len(operands) {
		panic(fmt.Sprintf("%q takes %d operands, not %d", form, next, len(operands)))
	}
	return word, text.String()
}

// field gives the bits of the last of the operands.
func field(form string, letter rune, operands []int) (bits int, fits bool) {
	v := operands[len(operands)-1]
	below := func(limit int) bool { return v >= 0 && v < limit }
	switch letter {
	case 'D':
		return v, below(32)
	case 'N':
		return v << 5, below(32)
	case 'T':
		return v << 10, below(32)
	case 'M':
		return v << 16, below(32)
	case 'L': // a register whose top bit has gone to H
		return v << 16, below(16)
	case 'C': // the one source of a copy, which is an OR with itself
		return v<<5 | v<<16, below(32)
	case 'E': // the next register of a list
		return 0, v == operands[len(operands)-2]+1 && below(32)
	case 'S': // a shift to the left
		return v << 16, below(16) || below(32) && strings.Contains(form, ".4s")
	case 'R': // a shift of 32-bit lanes to the right
		return (32 - v) << 16, v > 0 && v <= 32
	case 'I': // the 32-bit lane of a multiplier
		return v&1<<21 | v>>1<<11, below(4)
	case 'H': // the 16-bit lane of a multiplier
		return v&3<<20 | v>>2<<11, below(8)
	case 'A': // the lane that is written
		return v << 19, below(4)
	case 'B': // the lane that is read
		return v << 13, below(4)
	case 'O': // an offset in bytes, held in units of the access
		size := 1 << strings.IndexByte("bhsdq", form[len("ldr ")])
		return v / size << 10, v%size == 0 && below(size<<12)
	case 'P': // likewise, for a pair
		return v / 16 << 15, v%16 == 0 && below(16<<6)
	}
	return 0, false
}
