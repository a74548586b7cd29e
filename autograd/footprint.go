package autograd

import (
	"slices"

	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/internal/gaps"
	"github.com/qatkit/qatkit/prepare/lowering"
	"github.com/qatkit/qatkit/quant/function"
)

// Footprint estimates the peak activation memory of a step, in bytes. It replays the large allocations of each unit,
// since fragmentation counts too.
func (p *Plan) Footprint() int64 {
	var dry dryArena
	values, gradients, saved, refs := map[*Value]block{}, map[*Value]block{}, map[*Unit][]block{}, map[*Value]int{}
	unref := func(list ...*Value) {
		for _, v := range list {
			if refs[v]++; refs[v] == v.readers {
				dry.release(values[v])
			}
		}
	}
	for _, u := range p.Units {
		out, temps := u.Out, dry.temporaries(u)
		_, inFloat := u.layer.(*floatLayer)
		keeps := inFloat && u.savesInputs && out.NeedsGradient
		if values[out] = dry.take(4, words(out.Shape, out.integer)); out.NeedsGradient && (u.hasEpilogue() || u.Node.Normalizes() || u.Node.Op.Weighted()) {
			saved[u] = append(saved[u], dry.take(2, out.Size()))
		}
		if raw := values[out]; out.quantized {
			if values[out] = dry.take(1, out.Size()); keeps {
				saved[u] = append(saved[u], raw)
			} else {
				dry.release(raw)
			}
		} else if keeps {
			saved[u], values[out] = append(saved[u], raw), block{}
		}
		if dry.release(temps...); !u.savesInputs || !out.NeedsGradient {
			unref(u.In...)
		}
	}
	for _, out := range p.Outputs {
		gradients[out] = dry.take(4, out.Size())
	}
	for _, u := range slices.Backward(p.Units) {
		if !u.Out.NeedsGradient {
			continue
		}
		temps := dry.temporaries(u)
		for _, in := range u.In {
			if _, has := gradients[in]; has {
				temps = append(temps, dry.take(4, in.Size()))
			} else if in.NeedsGradient {
				gradients[in] = dry.take(4, in.Size())
			}
		}
		if dry.release(append(append(temps, saved[u]...), gradients[u.Out])...); u.savesInputs {
			unref(u.In...)
		}
	}
	return dry.size
}

// dryArena is an arena without the memory.
type dryArena struct {
	free         gaps.List
	chunks, size int64
}

type block struct {
	address int64
	bytes   int
}

func (a *dryArena) take(width, count int) block {
	address, found := a.free.Take(width * count)
	if !found {
		address, a.chunks, a.size = a.chunks*chunkSpacing, a.chunks+1, a.size+int64(width)*int64(count)
	}
	return block{address, width * count}
}

func (a *dryArena) release(blocks ...block) {
	for _, b := range blocks {
		if b.bytes > 0 {
			a.free.Release(b.address, b.bytes)
		}
	}
}

// temporaries gives what an operation in float takes while it runs: its operands dequantized, and the scratch in which the
// engine changes their layout.
func (a *dryArena) temporaries(u *Unit) (temps []block) {
	if _, inFloat := u.layer.(*floatLayer); !inFloat || u.role == lowering.Moves {
		return nil
	}
	elements := u.Out.Size()
	for _, in := range u.In {
		if elements += in.Size(); in.quantized {
			temps = append(temps, a.take(4, in.Size()))
		}
	}
	if u.savesInputs && u.Node.Op != graph.Mul && function.Index(u.Node.Op) < 0 {
		temps = append(temps, a.take(4, elements))
	}
	return temps
}
