package main

import (
	"github.com/qatkit/qatkit/kernels/internal/gen/arm64/asm"
	"github.com/qatkit/qatkit/kernels/internal/gen/vector"
)

// pick inserts lane by lane: with four of them, that is no slower than a lookup in each source. It
// works in place unless a lane would be overwritten before it is read.
func (f *function) pick(in vector.Instr) {
	lanes, result := f.Target.Lanes, in.Dst.N
	source := func(pick int) int { return in.Args[pick/lanes].N }
	for lane, pick := range in.Picks {
		if source(pick) == in.Dst.N && pick%lanes < lane {
			result = scratch
		}
	}
	for lane, pick := range in.Picks {
		if source(pick) != result || pick%lanes != lane {
			f.Word("mov vD.s[A], vN.s[B]", result, lane, source(pick), pick%lanes)
		}
	}
	f.Move(in.Dst.N, result)
}

// A table fills 16 registers, and one lookup reaches a quarter of it. tableStep holds that length in every byte.
const (
	tableVectors = 256 / vectorBytes
	table        = scratch - tableVectors
	tableStep    = table - 1
)

func (f *function) loadTable(in vector.Instr) {
	from := f.pointer(in.Mem)
	for i := 0; i < tableVectors; i += 2 {
		f.LoadAll([]int{table + i, table + i + 1}, from, i*vectorBytes)
	}
	f.Word("movi vD.16b, #64", tableStep)
}

// lookup counts the indices down by a quarter of the table at a time. TBX leaves alone the lanes that
// are out of its reach.
func (f *function) lookup(in vector.Instr) {
	index, mnemonic := in.Args[0].N, "tbl"
	for quarter := range 4 {
		first, next := table+4*quarter, []int{scratch, otherScratch}[quarter%2]
		if quarter < 3 {
			f.Lanes("sub", "16b", next, index, tableStep)
		}
		f.Word(mnemonic+" vD.16b, {vN.16b, vE.16b, vE.16b, vE.16b}, vM.16b", in.Dst.N, first, first+1, first+2, first+3, index)
		index, mnemonic = next, "tbx"
	}
}

// eachRow calls visit with the address of each row of a block.
func (f *function) eachRow(first, stride vector.Reg, visit func(r int, row asm.R)) {
	row := scalar(first)
	for r := range vector.Block {
		if r > 0 {
			f.Go("ADD %s, %s, %s", scalar(stride), row, scratchScalar)
			row = scratchScalar
		}
		visit(r, row)
	}
}

// shuffleTwice interleaves the first two of four vectors with the last two, and then again. That
// transposes four rows, in place.
func (f *function) shuffleTwice(arrangement string, first int) {
	const spare = 2 * vector.Block
	for _, round := range [][2]int{{first, spare}, {spare, first}} {
		from, to := round[0], round[1]
		for i := range 4 {
			f.Lanes([]string{"zip1", "zip2"}[i%2], arrangement, to+i, from+i/2, from+i/2+2)
		}
	}
}

func (f *function) transpose(in vector.Instr) {
	if in.Mem.Elem.Size() == 1 {
		f.transposeBytes(in)
	} else {
		f.transposeWords(in)
	}
}

// transposeWords transposes each quarter of the block, and exchanges two of them as it stores.
func (f *function) transposeWords(in vector.Instr) {
	f.eachRow(in.Args[2], in.Args[3], func(r int, row asm.R) { f.LoadAll([]int{r, vector.Block + r}, row, 0) })
	for quarter := range 4 {
		f.shuffleTwice("4s", 4*quarter)
	}
	f.eachRow(in.Args[0], in.Args[1], func(r int, row asm.R) {
		top := r/4*vector.Block + r%4
		f.StoreAll([]int{top, top + 4}, row, 0)
	})
}

// transposeBytes interleaves the upper rows with the lower three times, which leaves two rows in each register.
func (f *function) transposeBytes(in vector.Instr) {
	f.eachRow(in.Args[2], in.Args[3], func(r int, row asm.R) { f.Load(vector.Block, r, row, 0) })
	for r := range 4 {
		f.Lanes("zip1", "16b", r, r, r+4)
	}
	f.shuffleTwice("16b", 0)
	f.eachRow(in.Args[0], in.Args[1], func(r int, row asm.R) {
		if r%2 == 0 {
			f.Store(vector.Block, r/2, row, 0)
		} else {
			f.Word("st1 {vD.d}[1], [xN]", r/2, int(row))
		}
	})
}
