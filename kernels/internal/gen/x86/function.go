package main

import (
	"fmt"
	"reflect"

	"github.com/mmcloughlin/avo/attr"
	"github.com/mmcloughlin/avo/build"
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"

	"github.com/qatkit/qatkit/kernels/internal/gen/vector"
)

// scalars leaves out the frame pointer, R15, which dynamic linking overwrites, and scratchScalar.
var (
	scalars       = []reg.GPPhysical{reg.RAX, reg.RCX, reg.RDX, reg.RBX, reg.RSI, reg.RDI, reg.R8, reg.R9, reg.R10, reg.R11, reg.R12, reg.R13}
	scratchScalar = reg.R14
)

// function emits one pass. Operands are in Go's order: the destination comes last.
type function struct {
	*vector.Func
	ctx       *build.Context
	constants *pool
	wide      bool // AVX-512
	slots     operand.Mem
	table     operand.Mem
	labels    map[int]operand.LabelRef
}

func (f *function) assemble() {
	f.ctx.Function(f.Name)
	f.ctx.Attributes(attr.NOSPLIT)
	f.ctx.SignatureExpr(f.Layout)
	f.slots, f.labels = f.ctx.AllocLocal((f.Slots+1)/2*8), map[int]operand.LabelRef{}
	for _, in := range f.Code {
		emit, ok := emitters[in.Op]
		if !ok {
			emit = (*function).arithmetic
		}
		emit(f, in)
	}
	f.emit("VZEROUPPER")
	f.emit("RET")
}

// emitters holds the operations that are more than one mnemonic.
var emitters = map[vector.Op]func(*function, vector.Instr){
	vector.OpSetInt:  func(f *function, in vector.Instr) { f.emit("MOVQ", operand.I32(in.Imm), f.reg(in.Dst)) },
	vector.OpLoadInt: func(f *function, in vector.Instr) { f.emit("MOVQ", f.mem(in.Mem), f.reg(in.Dst)) },
	vector.OpAddress: func(f *function, in vector.Instr) { f.emit("LEAQ", f.mem(in.Mem), f.reg(in.Dst)) },
	vector.OpAddImm: func(f *function, in vector.Instr) {
		f.emit("LEAQ", operand.Mem{Base: f.reg(in.Args[0]), Disp: in.Imm}, f.reg(in.Dst))
	},
	vector.OpAddInt: func(f *function, in vector.Instr) {
		f.emit("LEAQ", operand.Mem{Base: f.reg(in.Args[0]), Index: f.reg(in.Args[1]), Scale: 1}, f.reg(in.Dst))
	},
	vector.OpMulInt:      func(f *function, in vector.Instr) { f.inPlace("IMULQ", in) },
	vector.OpLabel:       func(f *function, in vector.Instr) { f.ctx.Label(string(f.label(in.Imm))) },
	vector.OpJumpLess:    func(f *function, in vector.Instr) { f.jump("JLT", in) },
	vector.OpJumpNotLess: func(f *function, in vector.Instr) { f.jump("JGE", in) },

	vector.OpConst: func(f *function, in vector.Instr) { f.constant(in.Imm, f.reg(in.Dst)) },
	vector.OpSplat: (*function).splat,
	vector.OpSplatInt: func(f *function, in vector.Instr) {
		f.emit("VMOVD", scalars[in.Args[0].N].As32(), sized(in.Dst.N, 16))
		f.emit("VPBROADCASTD", sized(in.Dst.N, 16), f.reg(in.Dst))
	},
	vector.OpSpill:  func(f *function, in vector.Instr) { f.emit("VMOVSS", sized(in.Args[0].N, 16), f.slot(in.Dst)) },
	vector.OpReload: func(f *function, in vector.Instr) { f.emit("VBROADCASTSS", f.slot(in.Args[0]), f.reg(in.Dst)) },
	vector.OpLoad:   (*function).load,
	vector.OpStore:  (*function).store,
	vector.OpMask:   (*function).mask,
	vector.OpMerge: func(f *function, in vector.Instr) {
		f.emit("VBLENDMPS", f.reg(in.Args[0]), f.reg(in.Args[1]), laneMask, f.reg(in.Dst))
	},
	vector.OpPick:      (*function).pick,
	vector.OpTable:     (*function).loadTable,
	vector.OpLookup:    (*function).lookup,
	vector.OpSumFours:  (*function).sumFours,
	vector.OpTranspose: (*function).transpose,

	vector.OpMulAdd:  (*function).mulAdd,
	vector.OpIfLess:  (*function).choose,
	vector.OpIfEqual: (*function).choose,
}

// emit adds an instruction by its mnemonic, which lets tables hold them. avo checks the operands.
func (f *function) emit(mnemonic string, operands ...operand.Op) {
	method := reflect.ValueOf(f.ctx).MethodByName(mnemonic)
	if !method.IsValid() {
		panic(fmt.Sprintf("%s: no instruction is named %q", f.Name, mnemonic))
	}
	var args []reflect.Value
	for _, op := range operands {
		args = append(args, reflect.ValueOf(op))
	}
	method.Call(args)
}

// sized gives vector register n, in the smallest size that holds the given number of bytes.
func sized(n, bytes int) reg.Register {
	spec := map[int]reg.Spec{32: reg.S256, 64: reg.S512}[bytes]
	if bytes <= 16 {
		spec = reg.S128
	}
	return reg.Vector.Lookup(reg.Index(n), spec)
}

func (f *function) vectorBytes() int { return 4 * f.Target.Lanes }

func (f *function) full(n int) reg.Register { return sized(n, f.vectorBytes()) }

func (f *function) scratch(i int) reg.Register { return f.full(f.Target.Vectors + i) }

func (f *function) reg(r vector.Reg) reg.Register {
	if r.Class == vector.Scalar {
		return scalars[r.N]
	}
	return f.full(r.N)
}

func (f *function) slot(r vector.Reg) operand.Mem { return f.slots.Offset(4 * r.N) }

func (f *function) mem(m vector.Mem) operand.Mem {
	if m.Arg != "" {
		return operand.NewParamAddr(m.Arg, m.Offset)
	}
	at := operand.Mem{Base: f.reg(m.Base), Disp: m.Offset}
	if m.Index.Class != 0 {
		at = at.Idx(f.reg(m.Index), uint8(m.Elem.Size()))
	}
	return at
}

func (f *function) label(n int) operand.LabelRef {
	if f.labels[n] == "" {
		f.labels[n] = operand.LabelRef(fmt.Sprint("at", len(f.labels)))
	}
	return f.labels[n]
}

func (f *function) jump(mnemonic string, in vector.Instr) {
	f.emit("CMPQ", f.reg(in.Args[0]), f.reg(in.Args[1]))
	f.emit(mnemonic, f.label(in.Imm))
}

// inPlace emits a scalar instruction that overwrites its first operand.
func (f *function) inPlace(mnemonic string, in vector.Instr) {
	work := f.reg(in.Dst)
	if in.Dst == in.Args[1] {
		work = scratchScalar
	}
	// avo drops a move from a register to itself.
	f.emit("MOVQ", f.reg(in.Args[0]), work)
	f.emit(mnemonic, f.reg(in.Args[1]), work)
	f.emit("MOVQ", work, f.reg(in.Dst))
}

// pool holds the constants of one file, each once.
type pool struct {
	ctx    *build.Context
	base   operand.Mem
	size   int
	places map[string]int
}

func (p *pool) words(words ...int) operand.Mem {
	if p.places == nil {
		p.places, p.base = map[string]int{}, p.ctx.StaticGlobal("constants")
		p.ctx.DataAttributes(attr.RODATA | attr.NOPTR)
	}
	key := fmt.Sprint(words)
	if _, ok := p.places[key]; !ok {
		p.places[key] = p.size
		for _, w := range words {
			p.ctx.AddDatum(p.size, operand.U32(w))
			p.size += 4
		}
	}
	return p.base.Offset(p.places[key])
}

func (f *function) constant(bits int, dst reg.Register) {
	f.emit("VBROADCASTSS", f.constants.words(bits), dst)
}
