package f32

import (
	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/kernels/pass"
	"github.com/qatkit/qatkit/quant/function"
)

// LeakyReLU multiplies negative values by slope.
//
// Deprecated: run a model with this operation instead.
func (p *Passes) LeakyReLU(dst, src []float32, slope float32) {
	p.apply(graph.LeakyReLU, dst, src, slope, 0)
}

// HardSigmoid clamps alpha·x + beta to [0, 1].
//
// Deprecated: run a model with this operation instead.
func (p *Passes) HardSigmoid(dst, src []float32, alpha, beta float32) {
	p.apply(graph.HardSigmoid, dst, src, alpha, beta)
}

// HardSwish multiplies x by x/6 + 1/2, clamped to [0, 1].
//
// Deprecated: run a model with this operation instead.
func (p *Passes) HardSwish(dst, src []float32) { p.apply(graph.HardSwish, dst, src, 0, 0) }

// Exp gives eˣ.
//
// Deprecated: run a model with this operation instead.
func (p *Passes) Exp(dst, src []float32) { p.apply(graph.Exp, dst, src, 0, 0) }

// Sigmoid gives 1/(1 + e⁻ˣ).
//
// Deprecated: run a model with this operation instead.
func (p *Passes) Sigmoid(dst, src []float32) { p.apply(graph.Sigmoid, dst, src, 0, 0) }

// SiLU gives x/(1 + e⁻ˣ).
//
// Deprecated: run a model with this operation instead.
func (p *Passes) SiLU(dst, src []float32) { p.apply(graph.SiLU, dst, src, 0, 0) }

// Tanh gives the hyperbolic tangent.
//
// Deprecated: run a model with this operation instead.
func (p *Passes) Tanh(dst, src []float32) { p.apply(graph.Tanh, dst, src, 0, 0) }

func (p *Passes) apply(op graph.Op, dst, src []float32, alpha, beta float32) {
	pass.Need(len(dst), len(src))
	job := passJob{unary: pass.FunctionsFor(p.floats.ISA).Kernels[function.Index(op)], dst: dst, src: src, u: alpha, v: beta}
	p.split(len(dst), pass.Grain, job, func(j *passJob, t pass.Part) { j.unary(j.dst[t.Lo:t.Hi], j.src[t.Lo:t.Hi], j.u, j.v) })
}
