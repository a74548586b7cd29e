package vector

// This file is the contract between the language and a back end, which gets each pass as a list of
// instructions over numbered registers and only has to emit them.

// Target describes a family of instruction sets to the language.
type Target struct {
	// Name ends the names of the generated functions.
	Name string
	// ISAs names the constants of package kernels that use these functions, the lowest first.
	ISAs []string
	// Lanes is the number of 32-bit lanes in a register: a power of two, at least 4.
	Lanes int
	// Vectors and Scalars count the registers that the language may use. A back end keeps the rest.
	Vectors, Scalars int
	// TableVectors is how many more vector registers, the highest, it keeps in a pass with OpTable.
	TableVectors int
	// Saturates says that ToInt gives the least integer for NaN and what is too low, and that a store of
	// several lanes makes the byte 0 of a negative one.
	Saturates bool
	// Masks says that it has OpMask, with which one step takes any remainder of a loop.
	Masks bool
}

// Func is a pass compiled for a target. It follows Go's assembly calling convention, ABI0.
type Func struct {
	Name   string
	Target Target
	// Signature is the Go type of the function, and Layout the same with no name from another package.
	Signature, Layout string
	// ArgBytes is the size of the arguments and the result.
	ArgBytes int
	// Slots is the number of 4-byte local variables.
	Slots int
	Code  []Instr
}

// Class is a kind of register.
type Class uint8

// The classes. The zero Reg is no register.
const (
	Scalar Class = iota + 1 // a 64-bit integer or pointer
	Vector
	Slot // 4 bytes of the frame
)

// Reg is a register, numbered from 0 within its class.
type Reg struct {
	Class Class
	N     int
}

// Kind says how the lanes of a vector are read.
type Kind uint8

// The kinds of lane.
const (
	Floats Kind = iota + 1 // float32
	Ints                   // int32
	Bytes                  // uint8, four times as many
)

// Elem is a type in memory. Its value is its name in Go.
type Elem string

// The types in memory. Index is read only into scalars, and F64 is written only by OpSumFours.
const (
	U8    Elem = "uint8"
	I8    Elem = "int8"
	I16   Elem = "int16"
	I32   Elem = "int32"
	F32   Elem = "float32"
	F64   Elem = "float64"
	Index Elem = "int"
)

// Size gives the size of an element in bytes.
func (e Elem) Size() int {
	return map[Elem]int{U8: 1, I8: 1, I16: 2, I32: 4, F32: 4, F64: 8, Index: 8}[e]
}

// Mem is a place in memory: Base + Index·Elem.Size() + Offset, where Index may be absent. If Arg is
// set it is instead that argument or result, at Offset from FP.
type Mem struct {
	Arg         string
	Base, Index Reg
	Offset      int
	Elem        Elem
}

// Instr is one instruction. Dst may be the same register as any operand.
type Instr struct {
	Op   Op
	Kind Kind
	Dst  Reg
	Args []Reg
	Mem  Mem
	Imm  int
	// Lanes is the number of elements that OpLoad or OpStore touches: for each register all its
	// lanes, or for a single register a smaller power of two other than 2 (and, for OpLoad, 1).
	Lanes int
	// Masked limits them to the lanes of the last OpMask.
	Masked bool
	Picks  []int
}

// Op is an operation. Below, a, b, c and d are its Args.
type Op string

// Operations on scalars, and jumps. Labels are numbered by Imm, and comparisons are signed.
const (
	OpSetInt      Op = "set-int"       // Imm
	OpLoadInt     Op = "load-int"      // the 8 bytes at Mem
	OpAddress     Op = "address"       // the address of Mem
	OpAddImm      Op = "add-imm"       // a + Imm
	OpAddInt      Op = "add-int"       // a + b
	OpMulInt      Op = "mul-int"       // a·b
	OpLabel       Op = "label"         // marks a place
	OpJumpLess    Op = "jump-less"     // if a < b
	OpJumpNotLess Op = "jump-not-less" // if a ≥ b
)

// Operations that move vectors. Elements under 4 bytes are widened into Ints, and narrowed from values
// that fit. Lanes that a load does not fill may hold anything.
const (
	OpConst    Op = "const"     // the low 32 bits of Imm in every lane
	OpSplat    Op = "splat"     // the element at Mem in every lane
	OpSplatInt Op = "splat-int" // the low 32 bits of scalar a in every lane
	OpSpill    Op = "spill"     // the first lane of a, into a slot
	OpReload   Op = "reload"    // slot a in every lane
	OpLoad     Op = "load"      // Lanes elements from Mem
	OpStore    Op = "store"     // Lanes elements of Args, one register after another, to Mem
	OpMove     Op = "move"      // a
	OpMask     Op = "mask"      // chooses the first b − a lanes, for scalars that differ by less than 256
	OpMerge    Op = "merge"     // a in the chosen lanes, and b in the others
	// OpPick gives 32-bit lane i the value of lane Picks[i] of Args laid end to end. Lanes past
	// Picks may hold anything.
	OpPick Op = "pick"
	// OpTable comes once, first, and makes the 256 bytes at Mem the table of OpLookup.
	OpTable  Op = "table"
	OpLookup Op = "lookup" // table[a], in Bytes
	// OpTranspose moves 8×8 elements of type Mem.Elem from scalar c to scalar a, whose rows are d and b
	// bytes apart. It may overwrite any vector register.
	OpTranspose Op = "transpose"
	// OpSumFours stores at scalar a four float64 sums, of every fourth float from scalar b up to c. It may overwrite any
	// vector register.
	OpSumFours Op = "sum-fours"
)

// Arithmetic, in lanes of the instruction's Kind. Floats round to nearest, ties to even; integers wrap.
const (
	OpAdd        Op = "add"         // Floats, Ints
	OpSub        Op = "sub"         // Floats, Ints
	OpMul        Op = "mul"         // Floats, Ints
	OpDiv        Op = "div"         // Floats
	OpSqrt       Op = "sqrt"        // Floats
	OpMulAdd     Op = "mul-add"     // a·b + c, rounded once
	OpMax        Op = "max"         // a if a > b, else b, even for NaN and zeros; any kind
	OpMin        Op = "min"         // a if a < b, else b, likewise; Floats, Ints
	OpToInt      Op = "to-int"      // Floats to the nearest Ints; anything if out of range
	OpToFloat    Op = "to-float"    // Ints to Floats
	OpAnd        Op = "and"         // Ints
	OpOr         Op = "or"          // Ints
	OpXor        Op = "xor"         // Ints
	OpShiftLeft  Op = "shift-left"  // Ints, by Imm
	OpShiftRight Op = "shift-right" // Ints, by Imm, keeping the sign
	// These compare a and b, and give c where that holds and d elsewhere. NaN satisfies none.
	OpIfLess  Op = "if-less"  // Floats, Ints
	OpIfEqual Op = "if-equal" // Floats, Ints
)

// reads lists the registers that an instruction reads.
func (in *Instr) reads() []*Reg {
	var regs []*Reg
	for i := range in.Args {
		regs = append(regs, &in.Args[i])
	}
	for _, r := range []*Reg{&in.Mem.Base, &in.Mem.Index} {
		if r.Class != 0 {
			regs = append(regs, r)
		}
	}
	return regs
}

// touches lists the registers that an instruction reads or writes.
func (in *Instr) touches() []*Reg {
	if in.Dst.Class == 0 {
		return in.reads()
	}
	return append(in.reads(), &in.Dst)
}
