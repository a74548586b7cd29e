package tiling

import (
	"fmt"
	"math"
	"slices"
	"unsafe"

	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/internal/rawbytes"
	"github.com/qatkit/qatkit/kernels"
	"github.com/qatkit/qatkit/kernels/internal/tile"
	"github.com/qatkit/qatkit/kernels/pass"
)

// Packed is a convolution ready to run.
type Packed struct {
	*Layout
	Weights []byte
	// Scales has Slots entries, or none for float kernels. Bias has Slots int32 or float32 for each phase.
	Bias   []byte
	Scales []float32
	bounds []float32
	// guards holds one column for each panel, if the family has a Guard.
	guards []int8
	// Matrix, if it is set, serves the plans that it suits.
	Matrix *tile.Matrix
	// SinglePass keeps a long float sum from being split into chunks, whose length depends on the kernel.
	SinglePass bool
	// Finish holds the mode and the bounds of every call.
	Finish tile.Call
	// Source describes the inputs, but for their Data.
	Source Source
}

// NewPacked gives zeroed memory for a layout.
func NewPacked(l *Layout) *Packed {
	return &Packed{Layout: l, Weights: kernels.Aligned[byte](l.Bytes()), Bias: kernels.Aligned[byte](4 * l.Slots * len(l.phases))}
}

// NewFloatPacked is NewPacked for floats that are stored as they come.
func NewFloatPacked(l *Layout) *Packed {
	p := NewPacked(l)
	p.Source.Size, p.Finish.Mode = 4, tile.Store
	p.Finish.Lo, p.Finish.Hi = (*graph.Bounds)(nil).Limits()
	return p
}

const (
	// A block's input is read once per panel and the weights once per block, so a block is about as
	// large as the weights: between a small and a large share of the second-level cache.
	minBlockBytes = 64 << 10
	maxBlockBytes = 384 << 10
	cacheLine     = 64
	// maxBlockPixels bounds the tables of a plan.
	maxBlockPixels = 1024
	// resultBytes is the size of the block of floats that an epilogue gets. Smaller blocks stage more borders than they
	// save.
	resultBytes = 192 << 10
	// maxPanelBytes of float weights are used on a whole block before the next are: they stay cached.
	maxPanelBytes = 128 << 10
	// maxCallSteps, summed over tiles, keep a call, which cannot be preempted, to tens of microseconds.
	maxCallSteps = 1 << 13
	// minTaskSteps, summed over tiles, is about two microseconds: less is not worth another thread.
	minTaskSteps = 512
	// finishSteps is what finishing a tile costs, counted in steps.
	finishSteps = 5
	// tasksPerThread allows some load balancing.
	tasksPerThread = 4
)

// request is what a plan is made for.
type request struct {
	batch, dstSize, threads int
	axes                    []graph.Axis
	// epilogue, if it is set, takes the results of each block.
	epilogue pass.Epilogue
	// fed says that another convolution writes the staged input.
	fed bool
}

// Plan runs a convolution on inputs of one shape, for one goroutine at a time.
type Plan struct {
	request
	packed             *Packed
	parts              []part
	tasks              int
	parallel           bool
	srcCount, dstCount int
	scratchSize        int
	winograd           *winogradPlan
	// feeder is the plan of one row of the convolution that feeds this one.
	feeder *Plan
	// results is the offset in the scratch memory of a block's floats for the epilogue, and sums that of a matrix unit's sums.
	results, sums int

	task    func(thread, index int)
	workers []worker
	team    *kernels.Team
	source  Source
	dst     []byte
}

// part is the work of one phase. A task is one block and one share of the panels.
type part struct {
	*grid
	phase  *phase
	steps  []int32
	shares int
	// lines holds the first pixel of each line of a block, if the family slides.
	lines  []tile.Pixel
	matrix *matrixPlan
}

type worker struct {
	stager
	call     tile.Call
	matrix   tile.MatrixCall
	upcoming upcoming
	scratch  []byte
	// For Winograd.
	transform tile.Transform
	outputs   outputList
	// The block that is staged, if part is not nil, and where.
	part  *part
	index int
	src   unsafe.Pointer
	_     [64]byte
}

// Axes lays a convolution over a batch, and checks the sizes of its input and output.
func Axes(c kernels.Conv, batch int, spatial []int) ([]graph.Axis, error) {
	axes, err := c.Window.Axes(spatial, c.Transposed)
	if err != nil {
		return nil, err
	}
	in, out := shapes(c, batch, axes)
	if err := graph.CheckShape(in); err != nil {
		return nil, err
	}
	return axes, graph.CheckShape(out)
}

func shapes(c kernels.Conv, batch int, axes []graph.Axis) (in, out []int) {
	in, out = []int{batch, c.In}, []int{batch, c.Out}
	for _, a := range axes {
		in, out = append(in, a.In), append(out, a.Out)
	}
	return in, out
}

// NewPlan plans for a batch whose outputs have dstSize bytes each.
func NewPlan(c *Packed, batch int, axes []graph.Axis, dstSize, threads int) (*Plan, error) {
	return newPlan(c, request{batch: batch, axes: axes, dstSize: dstSize, threads: threads})
}

// NewEpiloguePlan plans for floats that go to an epilogue while they are in cache, and never to memory. It
// gives nil if a task would not compute whole pixels that follow each other.
func NewEpiloguePlan(c *Packed, batch int, axes []graph.Axis, threads int, epilogue pass.Epilogue) (*Plan, error) {
	if c.winograd != nil || c.Transposed {
		return nil, nil
	}
	p, err := newPlan(c, request{batch: batch, axes: axes, dstSize: 4, threads: threads, epilogue: epilogue})
	if err != nil || p.parts[0].shares > 1 {
		return nil, err
	}
	return p, nil
}

func newPlan(c *Packed, r request) (*Plan, error) {
	in, out := shapes(c.Conv, r.batch, r.axes)
	p := &Plan{packed: c, request: r, srcCount: graph.Elements(in), dstCount: graph.Elements(out)}
	p.task = p.runTask
	for i := range c.phases {
		ph := &c.phases[i]
		g := newGrid(c.Layout, ph, r.batch, r.axes, r.dstSize)
		if g == nil {
			continue
		}
		pt := part{grid: g, phase: ph}
		p.parallel = pt.divide(c.Layout, &r) || p.parallel
		if err := g.address(c.Source.Convert != nil || r.fed || !g.inPlace(ph)); err != nil {
			return nil, err
		}
		pt.steps = g.offsets(ph)
		if c.Family.Slides != nil {
			pt.lines = g.lines(c.pixelsPerVector)
		}
		p.scratchSize = max(p.scratchSize, g.stageSize+overreadSlack)
		if c.winograd != nil {
			p.winograd = newWinogradPlan(c.Layout, g, r.axes, &p.scratchSize)
		}
		if c.Matrix != nil && c.suitsMatrix(ph, g.outputs()) && c.Matrix.Permit() {
			pt.matrix = newMatrixPlan(&pt)
		}
		p.parts = append(p.parts, pt)
		p.tasks += g.blocks * pt.shares
	}
	if p.usesMatrix() {
		p.sums = p.reserve(matrixSumsBytes)
	}
	if r.epilogue != nil {
		p.dstCount, p.results = 0, p.reserve(len(p.parts[0].pixels)*p.parts[0].dstBytes)
	}
	return p, nil
}

// reserve gives the offset of more scratch memory.
func (p *Plan) reserve(bytes int) int {
	offset := ceilDiv(p.scratchSize, cacheLine) * cacheLine
	p.scratchSize = offset + bytes
	return offset
}

func (p *Plan) usesMatrix() bool {
	return slices.ContainsFunc(p.parts, func(pt part) bool { return pt.matrix != nil })
}

// Kernel names the kernel that does most of the work.
func (p *Plan) Kernel() string {
	if p.usesMatrix() {
		return fmt.Sprintf("%s-%dx%d", p.packed.Matrix.Name, tile.MatrixRows, p.packed.Panels[0].Kernel.Columns)
	}
	return p.packed.Kernel()
}

func (g *grid) offsets(p *phase) []int32 {
	offsets := make([]int32, len(p.reads))
	for i, r := range p.reads {
		offsets[i] = g.taps[r.tap] + r.element*int32(g.element)
	}
	return offsets
}

// divide cuts the work into tasks, and reports whether it is enough for several threads. Threads
// share out whichever is larger, the weights or the pixels, so that each reads only its part.
func (pt *part) divide(l *Layout, r *request) bool {
	threads := r.threads
	pixels, weights := pt.outputs(), pt.phase.steps*l.Slots*l.Family.StepBytes()
	rows := pixels
	if l.winograd != nil {
		rows *= l.winograd.dilation
	}
	work := float64(ceilDiv(rows, l.Panels[0].Kernel.Rows)) * float64(len(l.Panels)*(pt.phase.steps+finishSteps)) / float64(l.pixelsPerVector)
	tasks := 1
	if threads > 1 {
		tasks = int(min(work/minTaskSteps/float64(threads), tasksPerThread)) * threads
	}
	limit, budget := maxBlockPixels, min(max(weights, minBlockBytes), maxBlockBytes)
	switch {
	case l.winograd != nil:
		limit, budget = l.blockPixels(), math.MaxInt32
	case r.fed:
		limit, budget = tallBlockPixels, stripBytes
	case l.pixelsPerVector > 1:
		limit, budget = tallBlockPixels, tallBlockBytes
	}
	if r.epilogue != nil {
		limit = min(limit, max(max(l.Bytes(), resultBytes)/(4*l.Out), minBlockPixels))
	}
	pt.cutBlocks(limit, budget)
	pt.shares = 1
	switch {
	case pt.blocks >= tasks:
	case weights/l.In/l.pixelsPerVector/pt.element > rows && len(l.Panels) >= threads:
		pt.shares = min(ceilDiv(tasks, pt.blocks), len(l.Panels))
	default:
		pt.cutBlocks(min(ceilDiv(pixels, tasks), limit), budget)
	}
	return tasks > 1
}

// Run convolves src into dst. It panics if their sizes are not the planned ones.
func (p *Plan) Run(team *kernels.Team, dst, src []byte) {
	p.source = p.packed.Source
	if len(src) != p.srcCount*p.source.Size || len(dst) != p.dstCount*p.dstSize {
		panic(fmt.Sprintf("kernels: a convolution planned from %d to %d bytes was given %d and %d",
			p.srcCount*p.source.Size, p.dstCount*p.dstSize, len(src), len(dst)))
	}
	if len(p.workers) < team.Threads() {
		p.newWorkers(team.Threads())
	}
	for i := range p.workers {
		p.workers[i].part = nil
	}
	p.team, p.source.Data, p.dst = team, src, dst
	if p.parallel {
		team.Run(p.tasks, p.task)
		return
	}
	for i := range p.tasks {
		p.runTask(0, i)
	}
}

func (p *Plan) newWorkers(threads int) {
	p.workers = make([]worker, threads)
	for i := 0; p.feeder != nil && i < threads; i++ {
		p.workers[i].feed = p.feeder.newFeed()
	}
}

func (p *Plan) runTask(thread, index int) {
	pt := &p.parts[0]
	for i := 1; index >= pt.blocks*pt.shares; i++ {
		index, pt = index-pt.blocks*pt.shares, &p.parts[i]
	}
	w, panels := &p.workers[thread], p.packed.Panels
	if pt.shares > 1 {
		share := index % pt.shares
		index, panels = index/pt.shares, panels[share*len(panels)/pt.shares:(share+1)*len(panels)/pt.shares]
	}
	if w.part != pt || w.index != index {
		w.follows = w.part == pt && w.index == index-1
		pt.locate(&w.block, index)
		w.part, w.index, w.upcoming = pt, index, p.upcomingAfter(pt.grid, index)
		w.scratch = p.team.Scratch(thread, p.scratchSize)
		w.src = w.read(pt.grid, &p.source, w.scratch)
		if p.winograd != nil {
			p.winograd.transformInput(w)
		}
	}
	w.call = p.packed.Finish
	for i := range panels {
		switch {
		case p.winograd != nil:
			p.runWinogradPanel(w, &panels[i])
		case p.packed.pixelsPerVector > 1:
			p.slideDown(w, &panels[i])
		case pt.lines != nil:
			p.slideAlong(w, &panels[i])
		default:
			p.runPanel(w, &panels[i])
		}
	}
	if p.epilogue != nil {
		p.epilogue(thread, w.block.dst/4, rawbytes.View[float32](w.scratch[p.results:][:len(w.pixels)*pt.dstBytes]))
	}
}

// noBias is as wide as the widest kernel.
var noBias [64]float32

// setOutputs points a worker's call at the outputs of a panel in its block.
func (p *Plan) setOutputs(w *worker, panel *Panel) {
	c, packed := &w.call, p.packed
	dst, at := p.dst, w.block.dst
	if p.epilogue != nil {
		dst, at = w.scratch, p.results
	}
	c.Dst, c.Columns = unsafe.Pointer(&dst[at+panel.First*p.dstSize]), panel.Count
	c.Bias = unsafe.Pointer(&packed.Bias[4*(w.part.phase.index*packed.Slots+panel.Slot)])
	if packed.Scales != nil {
		c.Scale = &packed.Scales[panel.Slot]
	}
	if packed.bounds != nil {
		c.Bounds = &packed.bounds[3*panel.Slot]
	}
}

func (p *Plan) runPanel(w *worker, panel *Panel) {
	c, packed, pt, pixels := &w.call, p.packed, w.part, w.pixels
	c.Src = unsafe.Add(w.src, panel.sourceChannel*pt.element)
	p.setOutputs(w, panel)
	weights := packed.Weights[packed.offset(pt.phase, panel):]
	stepBytes := panel.Kernel.Columns * packed.Family.StepBytes()
	if packed.Scales != nil || packed.SinglePass {
		if packed.guards != nil {
			c.Guards = unsafe.SliceData(packed.guardsOf(pt.phase, panel))
		}
		if pt.matrix != nil && panel.takesMatrix() {
			pixels = p.runMatrix(w, panel, weights)
		}
		if c.Steps = pt.steps; len(pixels) > 0 {
			w.sweep(panel.Kernel, pixels, weights, pt.phase.steps, stepBytes)
		}
		return
	}
	// Float partial sums can be stored in the output, so a long sum is split into chunks whose weights stay in the
	// cache.
	steps := pt.steps
	c.Mode, c.Lo, c.Hi = tile.Store, float32(math.Inf(-1)), float32(math.Inf(1))
	for pieces := max(ceilDiv(len(steps)*stepBytes, maxPanelBytes), 1); pieces > 0; pieces-- {
		if pieces == 1 {
			c.Lo, c.Hi = packed.Finish.Lo, packed.Finish.Hi
		}
		count := len(steps) / pieces
		c.Steps, steps = steps[:count], steps[count:]
		w.sweep(panel.Kernel, pixels, weights, count, stepBytes)
		c.Mode, c.Bias, weights = tile.Accumulate, unsafe.Pointer(&noBias), weights[count*stepBytes:]
	}
}

// sweep runs a kernel over pixels with the first steps of weights, and meanwhile has it prefetch as
// many again: those are the next to be used.
func (w *worker) sweep(k *tile.Kernel, pixels []tile.Pixel, weights []byte, steps, stepBytes int) {
	c := &w.call
	c.Weights = unsafe.Pointer(unsafe.SliceData(weights))
	c.Ahead, c.AheadStep = uintptr(c.Weights), 0
	if len(weights) > steps*stepBytes {
		c.Ahead += uintptr(steps * stepBytes)
		c.AheadStep = min(ceilDiv(stepBytes*k.Rows, len(pixels)), max(cacheLine, stepBytes/2))
	}
	w.upcoming.aim(c, len(pixels)/k.Rows*steps)
	if len(pixels)*steps > maxCallSteps*k.Rows {
		tiles := max(maxCallSteps/steps, 1)
		for ; len(pixels) >= 2*tiles*k.Rows; pixels = pixels[tiles*k.Rows:] {
			c.Pixels = pixels[:tiles*k.Rows]
			k.Run(c)
			c.Ahead += uintptr(tiles * steps * c.AheadStep)
		}
	}
	c.Pixels = pixels
	k.Run(c)
}
