package vector

// Int is a scalar: a count or an index.
type Int struct {
	b      *Builder
	reg    Reg
	source *Instr // of an argument or a constant
}

// Index gives a constant scalar.
func (b *Builder) Index(n int) Int { return Int{b: b, source: &Instr{Op: OpSetInt, Imm: n}} }

func (i Int) register() Reg {
	switch {
	case i.source == nil:
		return i.reg
	case i.source.Op == OpSetInt:
		return i.b.define(Scalar, *i.source)
	}
	return i.b.fetch(Scalar, *i.source)
}

func (i Int) constant() (int, bool) {
	if i.source != nil && i.source.Op == OpSetInt {
		return i.source.Imm, true
	}
	return 0, false
}

func (b *Builder) scalar(op Op, imm int, args ...Int) Int {
	in := Instr{Op: op, Imm: imm}
	for _, arg := range args {
		in.Args = append(in.Args, arg.register())
	}
	return Int{b: b, reg: b.define(Scalar, in)}
}

// Plus gives i + n.
func (i Int) Plus(n int) Int {
	if c, ok := i.constant(); ok {
		return i.b.scalar(OpSetInt, c+n)
	}
	return i.b.scalar(OpAddImm, n, i)
}

// Add gives i + j.
func (i Int) Add(j Int) Int {
	if n, ok := j.constant(); ok {
		return i.Plus(n)
	}
	return i.b.scalar(OpAddInt, 0, i, j)
}

// Mul gives i·j.
func (i Int) Mul(j Int) Int { return i.b.scalar(OpMulInt, 0, i, j) }

// Times gives i·n.
func (i Int) Times(n int) Int {
	if n == 1 {
		return i
	}
	return i.Mul(i.b.Index(n))
}

// Splat gives i in every lane, as Ints.
func (i Int) Splat() Value {
	return Value{b: i.b, kind: Ints, regs: []Reg{i.b.define(Vector, Instr{Op: OpSplatInt, Kind: Ints, Args: []Reg{i.register()}})}}
}

func (b *Builder) jump(op Op, i, j Int, label int) {
	b.emit(Instr{Op: op, Args: []Reg{i.register(), j.register()}, Imm: label})
}

// while runs body and adds step to i for as long as i < end, or at most once unless repeat is set.
func (b *Builder) while(i, end, step Int, repeat bool, body func(Int)) {
	top, done := b.number(), b.number()
	b.jump(OpJumpNotLess, i, end, done)
	if repeat {
		b.emit(Instr{Op: OpLabel, Imm: top})
	}
	body(i)
	i.Add(step)
	b.code[len(b.code)-1].Dst = i.reg
	if repeat {
		b.jump(OpJumpLess, i, end, top)
	}
	b.emit(Instr{Op: OpLabel, Imm: done})
}

// For is the scalar loop `for i := 0; i < end; i += step`. It nests inside or outside Each.
func (b *Builder) For(end, step Int, body func(i Int)) {
	b.while(b.scalar(OpSetInt, 0), end, step, true, body)
}

// Range is For with a step of 1.
func (b *Builder) Range(n Int, body func(i Int)) { b.For(n, b.Index(1), body) }

// step is the part of an array that the body of Each is being generated for.
type step struct {
	regs  int // the registers that hold one value
	lanes int // the lanes in use in each
	bytes bool
	// masked steps may have fewer elements than lanes.
	masked bool
}

// Each runs body over [0, n), on many consecutive elements at once; i is the first of them. It calls
// body several times, once for each width. Each does not nest in itself.
func (b *Builder) Each(n Int, body func(i Int)) { b.each(n, false, body) }

// EachByte is Each in lanes of Bytes, which load, store, take Max and Min, and look up.
func (b *Builder) EachByte(n Int, body func(i Int)) { b.each(n, true, body) }

func (b *Builder) each(n Int, bytes bool, body func(Int)) {
	if b.step != nil {
		panic("Each is nested in Each")
	}
	full := b.target.Lanes
	if bytes {
		full *= 4
	}
	steps := []step{{b.unroll, full, bytes, false}}
	if b.masks {
		steps = append(steps, step{1, full, bytes, true})
	}
	for _, lanes := range widths(full) {
		if !b.masks && lanes < b.unroll*full {
			steps = append(steps, step{1, lanes, bytes, false})
		}
	}
	i, done := b.scalar(OpSetInt, 0), b.number()
	for _, s := range steps {
		b.step = &s
		width := s.regs * s.lanes
		if s.masked {
			b.while(i, n, b.Index(width), true, func(i Int) {
				b.emit(Instr{Op: OpMask, Args: []Reg{i.register(), n.register()}})
				body(i)
			})
			continue
		}
		b.while(i, n.Plus(1-width), b.Index(width), s.lanes == full || width == 1, body)
		if s.lanes == full && !b.masks {
			b.jump(OpJumpNotLess, i, n, done)
		}
	}
	b.emit(Instr{Op: OpLabel, Imm: done})
	b.step = nil
}

// widths lists the numbers of lanes that one register can load and store.
func widths(full int) []int {
	var list []int
	for lanes := full; lanes >= 4; lanes /= 2 {
		list = append(list, lanes)
	}
	return append(list, 1)
}

// Var is a variable, which carries lanes from one round of a loop to the next.
//
// One made inside Each has a lane for each element at hand, as for a sum per channel. One made
// outside has lanes that all rounds of Each share, and ends in Reduce; it must start from a value
// that the reduction ignores.
type Var struct {
	b       *Builder
	kind    Kind
	regs    []Reg
	shared  bool
	version int
}

// Var makes a variable.
func (b *Builder) Var(initial Value) *Var {
	v := &Var{b: b, kind: initial.kind, shared: b.step == nil}
	count := b.unroll
	if !v.shared {
		count = b.step.regs
	}
	from := initial.registers()
	for i := range count {
		v.regs = append(v.regs, b.define(Vector, Instr{Op: OpMove, Args: []Reg{from[i%len(from)]}}))
	}
	return v
}

// Get gives the present value, which cannot be used after the next Set.
func (v *Var) Get() Value {
	regs := v.regs
	if v.b.step != nil {
		regs = regs[:v.b.step.regs]
	}
	return Value{b: v.b, kind: v.kind, regs: regs, variable: v, version: v.version}
}

// Set changes the variable.
func (v *Var) Set(x Value) {
	b, s := v.b, v.b.step
	if x.kind != v.kind || v.shared && v.kind == Bytes {
		panic("a Var keeps its kind, and only one made inside EachByte holds Bytes")
	}
	from := x.registers()
	for i, r := range v.Get().regs {
		in := Instr{Op: OpMove, Dst: r, Args: []Reg{from[i%len(from)]}}
		if v.shared && s != nil && s.masked {
			in.Op, in.Args = OpMerge, append(in.Args, r)
		} else if v.shared && s != nil && s.lanes < b.target.Lanes {
			in.Op, in.Args = OpPick, append(in.Args, r)
			for lane := range b.target.Lanes {
				in.Picks = append(in.Picks, lane+min(lane/s.lanes, 1)*b.target.Lanes)
			}
		}
		b.emit(in)
	}
	v.version++
}

// Reduce combines all the lanes of a shared variable with a method such as Value.Add or Value.Max,
// and gives the result in every lane.
func (v *Var) Reduce(combine func(x, y Value) Value) Value {
	b := v.b
	if !v.shared || b.step != nil {
		panic("Reduce comes after Each, on a Var made before it")
	}
	one := func(r Reg) Value { return Value{b: b, kind: v.kind, regs: []Reg{r}} }
	total := one(v.regs[0])
	for _, r := range v.regs[1:] {
		total = combine(total, one(r))
	}
	for distance := b.target.Lanes / 2; distance > 0; distance /= 2 {
		total = combine(total, one(b.pick(total.registers(), b.target.Lanes, func(lane int) int { return lane ^ distance })))
	}
	return total
}

func (b *Builder) pick(sources []Reg, lanes int, from func(lane int) int) Reg {
	in := Instr{Op: OpPick, Args: append([]Reg(nil), sources...)}
	for lane := range lanes {
		in.Picks = append(in.Picks, from(lane))
	}
	if lanes == 1 && in.Picks[0]%b.target.Lanes == 0 {
		return sources[in.Picks[0]/b.target.Lanes]
	}
	return b.define(Vector, in)
}
