package asm

import (
	"encoding/binary"
	"fmt"
	"maps"
	"math/rand/v2"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"
	"unicode"
)

// draw gives operands that fit a form. Registers differ, and stay below 31, which is no general register.
func draw(r *rand.Rand, form string) []int {
	var operands []int
	for _, letter := range form {
		for unicode.IsUpper(letter) {
			v := r.IntN(28)
			switch {
			case letter == 'E':
				v = operands[len(operands)-1] + 1
			case letter == 'O' || letter == 'P':
				v = r.IntN(1 << 12)
			case letter == 'T' && v == operands[0]:
				continue
			}
			if _, fits := field(form, letter, append(operands, v)); fits {
				operands = append(operands, v)
				break
			}
		}
	}
	return operands
}

func TestLLVMAgreesWithEveryForm(t *testing.T) {
	assembler, err := exec.LookPath("llvm-mc-19")
	if err != nil {
		t.Skip("llvm-mc-19 is not installed")
	}
	var words []uint32
	var texts []string
	r := rand.New(rand.NewPCG(1, 2))
	for _, form := range slices.Sorted(maps.Keys(opcodes)) {
		for range 50 {
			word, text := encode(form, draw(r, form))
			words, texts = append(words, word), append(texts, text)
		}
	}
	command := exec.CommandContext(t.Context(), assembler, "-triple=aarch64", "-mattr=+dotprod,+i8mm", "-show-encoding")
	command.Stdin = strings.NewReader(strings.Join(texts, "\n"))
	listing, err := command.CombinedOutput()
	encodings := regexp.MustCompile(`encoding: \[(.*)\]`).FindAllSubmatch(listing, -1)
	if err != nil || len(encodings) != len(words) {
		t.Fatalf("%d of %d instructions were assembled: %v\n%.2000s", len(encodings), len(words), err, listing)
	}
	for i, word := range words {
		b := binary.LittleEndian.AppendUint32(nil, word)
		if got := fmt.Sprintf("0x%02x,0x%02x,0x%02x,0x%02x", b[0], b[1], b[2], b[3]); got != string(encodings[i][1]) {
			t.Errorf("%s is %s, but LLVM gives %s", texts[i], got, encodings[i][1])
		}
	}
}

func TestOperandsThatDoNotFitAreRefused(t *testing.T) {
	for form, operands := range map[string][]int{
		"add vD.4s, vN.4s, vM.4s":       {0, 1, 32},
		"smlal vD.4s, vN.4h, vL.h[H]":   {0, 1, 16, 0},
		"ldr qD, [xN, #O]":              {0, 1, 8},
		"shl vD.8h, vN.8h, #S":          {0, 1, 16},
		"ld2 {vD.8h, vE.8h}, [xN], #32": {0, 2, 1},
		"dup vD.4s, wN":                 {0, 1, 2},
		"nop":                           nil,
	} {
		t.Run(form, func(t *testing.T) {
			defer func() {
				if recover() == nil {
					t.Errorf("%v was accepted", operands)
				}
			}()
			encode(form, operands)
		})
	}
}
