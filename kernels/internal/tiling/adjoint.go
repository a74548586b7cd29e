package tiling

import (
	"slices"

	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/internal/rawbytes"
	"github.com/qatkit/qatkit/kernels"
	"github.com/qatkit/qatkit/kernels/internal/tile"
	"github.com/qatkit/qatkit/kernels/pass"
)

// InputGradient computes the gradient of a float convolution's input, as the adjoint convolution of the output's.
type InputGradient struct {
	*Packed
	plan   *Plan
	floats *pass.Floats

	task    func(thread, index int)
	team    *kernels.Team
	weights []float32
}

// NewInputGradient plans for a batch. The layout is the convolution's own, in a family of the set.
func NewInputGradient(l *Layout, set *tile.Set, floats *pass.Floats, batch int, axes []graph.Axis, threads int) (*InputGradient, error) {
	c, back := l.Conv, slices.Clone(axes)
	c.In, c.Out, c.Transposed = c.Out, c.In, !c.Transposed
	for i, a := range axes {
		back[i].In, back[i].Out = a.Out, a.In
	}
	adjoint, err := NewLayout(c, l.Family, 1)
	if err != nil {
		return nil, err
	}
	if fast, mirrored := adjoint.mirrored(set, batch, back); fast != nil {
		adjoint, back = fast, mirrored
	}
	g := &InputGradient{Packed: NewFloatPacked(adjoint), floats: floats}
	g.task = g.packPanel
	g.plan, err = NewPlan(g.Packed, batch, back, 4, threads)
	return g, err
}

// mirrored gives a transposed convolution of stride 1 as an ordinary one with its window mirrored, in Winograd's form. It
// gives nil unless that pays for transforming the weights at every step.
func (l *Layout) mirrored(set *tile.Set, batch int, axes []graph.Axis) (*Layout, []graph.Axis) {
	axes = slices.Clone(axes)
	for i, a := range axes {
		if axes[i].Before = a.Reach() - 1 - a.Before; a.Stride > 1 || axes[i].Before < 0 {
			return nil, nil
		}
	}
	direct := *l
	direct.Transposed = !l.Transposed
	fast := direct.forGradient(set, axes)
	if fast == nil || float64(batch)*(direct.arithmetic(axes)-fast.arithmetic(axes)) < 2*float64(fast.Bytes())/bytesPerCycle {
		return nil, nil
	}
	return fast, axes
}

// Run overwrites dx. The weights are in the kernel order of the convolution itself, and the caller has checked the sizes.
func (g *InputGradient) Run(team *kernels.Team, dx, dy, weights []float32) {
	if g.team, g.weights = team, weights; g.Family.Depthwise {
		g.PackFloats(g.Weights, weights)
	} else {
		team.Run(len(g.Panels), g.task)
	}
	g.plan.Run(team, rawbytes.View[byte](dx), rawbytes.View[byte](dy))
}

// packPanel transposes each tap, since inputs and outputs have changed places.
func (g *InputGradient) packPanel(thread, index int) {
	panel := &g.Panels[index]
	if g.winograd != nil {
		g.transformPanel(thread, panel)
		return
	}
	inputs, outputs, width := g.In/g.Groups, g.Out/g.Groups, panel.Kernel.Columns
	for i := range g.phases {
		p := &g.phases[i]
		dst := rawbytes.View[float32](g.Weights[g.offset(p, panel):])
		for step := 0; step < len(p.rows); step += inputs { // a tap's rows are consecutive
			src := g.weights[(int(p.rows[step])/inputs*outputs+panel.First%outputs)*g.In+panel.sourceChannel:]
			g.floats.Transposer().Rectangle(dst[step*width:], src, panel.Count, inputs, width, g.In)
		}
	}
}

// transformPanel is transformFilters for the mirrored window, in vectors.
func (g *InputGradient) transformPanel(thread int, panel *Panel) {
	w, width, length := g.winograd, panel.Kernel.Columns, g.sumLength()
	run := winogradChannels * width
	taps := rawbytes.View[float32](g.team.Scratch(thread, 4*3*gradientSpan*run))
	packed := rawbytes.View[float32](g.Weights[g.offset(&g.phases[0], panel):])
	for k := 0; k < length; k += winogradChannels {
		if panel.Count < width {
			clear(taps)
		}
		for tap := range w.taps() {
			mirrored := g.Taps() - 1 - (k/g.In*w.taps() + tap)
			g.floats.Transposer().Rectangle(taps[tap*run:], g.weights[(mirrored*g.Out+panel.First)*g.In+k%g.In:], panel.Count, winogradChannels, width, g.In)
		}
		if w.axes == 2 {
			g.floats.Mix3To6(taps, taps, filterMatrix, 3*run, 3*run, 3*run)
		}
		for row := range w.down(gradientSpan) {
			g.floats.Mix3To6(packed[(row*gradientSpan*length+k)*width:], taps[3*row*run:], filterMatrix, run, length*width, run)
		}
	}
}
