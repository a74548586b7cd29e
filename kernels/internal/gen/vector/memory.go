package vector

import "slices"

// Buffer is a slice argument, or a place in one. Indices count elements.
type Buffer struct {
	b            *Builder
	elem         Elem
	base, length Int
}

// Len gives the length of the argument.
func (m Buffer) Len() Int { return m.length }

func (m Buffer) at(i Int) Mem {
	if n, ok := i.constant(); ok {
		return Mem{Base: m.base.register(), Offset: n * m.elem.Size(), Elem: m.elem}
	}
	return Mem{Base: m.base.register(), Index: i.register(), Elem: m.elem}
}

func (m Mem) plus(elements int) Mem {
	m.Offset += elements * m.Elem.Size()
	return m
}

// From is m[i:]. The result takes a register, and has no Len.
func (m Buffer) From(i Int) Buffer {
	base := m.b.define(Scalar, Instr{Op: OpAddress, Mem: m.at(i)})
	return Buffer{b: m.b, elem: m.elem, base: Int{b: m.b, reg: base}}
}

// Int reads one element of a buffer of Index.
func (m Buffer) Int(i Int) Int {
	if m.elem != Index {
		panic("Int reads a buffer of Index")
	}
	return Int{b: m.b, reg: m.b.define(Scalar, Instr{Op: OpLoadInt, Mem: m.at(i)})}
}

// kind gives the lanes that hold the buffer's elements at this point of the pass.
func (m Buffer) kind() Kind {
	bytes := m.b.step != nil && m.b.step.bytes
	if m.elem == Index || bytes && m.elem != U8 {
		panic("these lanes cannot hold " + m.elem)
	}
	if bytes {
		return Bytes
	}
	return m.elem.kind()
}

// Splat gives element i in every lane.
func (m Buffer) Splat(i Int) Value {
	return Value{b: m.b, kind: m.kind(), regs: []Reg{m.load(m.at(i), 1)}}
}

func (m Buffer) load(at Mem, lanes int) Reg {
	if lanes == 1 {
		return m.b.define(Vector, Instr{Op: OpSplat, Kind: m.kind(), Mem: at})
	}
	return m.b.define(Vector, Instr{Op: OpLoad, Kind: m.kind(), Mem: at, Lanes: lanes, Masked: m.b.width().masked})
}

// width gives the step at hand. Outside Each there is one lane.
func (b *Builder) width() step {
	if b.step == nil {
		return step{regs: 1, lanes: 1}
	}
	return *b.step
}

// Load gives the elements from i on, or outside Each element i alone. Small integers widen to Ints.
func (m Buffer) Load(i Int) Value {
	s, at, v := m.b.width(), m.at(i), Value{b: m.b, kind: m.kind()}
	for r := range s.regs {
		v.regs = append(v.regs, m.load(at.plus(r*s.lanes), s.lanes))
	}
	return v
}

// Store writes the elements from i on, or outside Each element i alone. Ints must fit the element.
func (m Buffer) Store(i Int, v Value) {
	s := m.b.width()
	m.store(m.at(i), s.regs*s.lanes, m.spread(v))
}

func (m Buffer) store(at Mem, lanes int, regs []Reg) {
	m.b.emit(Instr{Op: OpStore, Kind: m.kind(), Args: regs, Mem: at, Lanes: lanes, Masked: m.b.width().masked})
}

// spread gives one register of v for each of the step.
func (m Buffer) spread(v Value) []Reg {
	if v.kind != m.kind() {
		panic("a value of the wrong kind is stored as " + m.elem)
	}
	count := m.b.width().regs
	return slices.Repeat(v.registers(), count)[:count]
}

// chunk is a run of elements that one register loads or stores.
type chunk struct{ first, lanes int }

func (b *Builder) chunks(elements int) []chunk {
	if b.width().bytes {
		panic("interleaving works in Each, not in EachByte")
	}
	b.interleaves = true
	var list []chunk
	first := 0
	for _, lanes := range widths(b.target.Lanes) {
		for ; first+lanes <= elements; first += lanes {
			list = append(list, chunk{first, lanes})
		}
	}
	return list
}

// StoreInterleaved writes records of len(fields) elements, from record i on.
func (m Buffer) StoreInterleaved(i Int, fields ...Value) {
	b, s, n := m.b, m.b.width(), len(fields)
	at := m.at(i.Times(n))
	for r := range s.regs {
		var sources []Reg
		for _, v := range fields {
			sources = append(sources, m.spread(v)[r])
		}
		for _, c := range b.chunks(n * s.lanes) {
			mixed := b.pick(sources, c.lanes, func(lane int) int { return (c.first+lane)%n*b.target.Lanes + (c.first+lane)/n })
			m.store(at.plus(r*n*s.lanes+c.first), c.lanes, []Reg{mixed})
		}
	}
}

// LoadInterleaved reads records of n elements from record i on, and gives each field.
func (m Buffer) LoadInterleaved(i Int, n int) []Value {
	b, s := m.b, m.b.width()
	at := m.at(i.Times(n))
	fields := slices.Repeat([]Value{{b: b, kind: m.kind()}}, n)
	for r := range s.regs {
		var sources []Reg
		var places []int // of each element among the lanes of sources
		for k, c := range b.chunks(n * s.lanes) {
			sources = append(sources, m.load(at.plus(r*n*s.lanes+c.first), c.lanes))
			for lane := range c.lanes {
				places = append(places, k*b.target.Lanes+lane)
			}
		}
		for f := range fields {
			fields[f].regs = append(fields[f].regs, b.pick(sources, s.lanes, func(lane int) int { return places[lane*n+f] }))
		}
	}
	return fields
}

// Table makes the 256 elements of m the one table of the pass, and gives the function that maps
// Bytes through it. It comes before any loop.
func (m Buffer) Table() func(Value) Value {
	m.b.emit(Instr{Op: OpTable, Mem: m.at(m.b.Index(0))})
	return func(v Value) Value { return m.b.apply(OpLookup, Bytes, 0, v) }
}

// Block is the side of the square that Transpose moves.
const Block = 8

// Transpose sets dst[c·dstStride + r] to src[r·srcStride + c] for r and c below Block. A pass that
// uses it holds no Value meanwhile.
func (b *Builder) Transpose(dst Buffer, dstStride Int, src Buffer, srcStride Int) {
	size := dst.elem.Size()
	b.emit(Instr{Op: OpTranspose, Mem: Mem{Elem: dst.elem}, Args: []Reg{
		dst.base.register(), dstStride.Times(size).register(), src.base.register(), srcStride.Times(size).register(),
	}})
}

// SumFours sets dst[i] to the sum of src[i], src[i+4], ... below count, a multiple of 4. A pass that uses it holds no Value meanwhile.
func (b *Builder) SumFours(dst, src Buffer, count Int) {
	b.emit(Instr{Op: OpSumFours, Args: []Reg{dst.base.register(), src.base.register(), src.From(count).base.register()}})
}
