package main

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"math/bits"
	"strings"

	"github.com/spf13/cobra"

	"github.com/qatkit/qatkit/engine"
	"github.com/qatkit/qatkit/eval"
	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/kernels"
	"github.com/qatkit/qatkit/modelfile"
	"github.com/qatkit/qatkit/preprocess"
)

type inspectFlags struct {
	shapes shapeFlags
	source sourceFlags
}

func inspectCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "inspect MODEL",
		Short: "List the layers of a model, and the kernels that run them",
		Long: `List the layers of a model as they run on this CPU, with batch norms folded.

The bits column gives the bit width of the weights (w) and of the output activation (a), and
scale is the output scale. --json gives every scale and zero point, per channel.`,
		Example: `  qatctl inspect int8.safetensors
  QAT_ISA=generic qatctl inspect model.onnx --shape 1x3x224x224 --json`,
	}
	var f inspectFlags
	f.shapes.register(cmd)
	f.source.register(cmd)
	return define(cmd, 1, f.run)
}

type inspection struct {
	Stage graph.Stage `json:"stage"`
	ISA   string      `json:"isa"`
	// Uncalibrated is set for a checkpoint whose activations have no scales yet.
	Uncalibrated bool       `json:"uncalibrated,omitempty"`
	Inputs       []portInfo `json:"inputs"`
	Outputs      []portInfo `json:"outputs"`
	Layers       []layerRow `json:"layers"`
	// Bytes is what the parameters take in a converted file before the small ones are deflated, and Arena the working memory of a run.
	Bytes   int64                `json:"bytes"`
	MACs    int64                `json:"macs"`
	Arena   int                  `json:"arena_bytes"`
	Images  *preprocess.Settings `json:"images,omitempty"`
	Sound   *preprocess.Sound    `json:"sound,omitempty"`
	Table   *preprocess.Table    `json:"table,omitempty"`
	Classes []string             `json:"classes,omitempty"`

	weighted, quantized int
}

type portInfo struct {
	Name  string      `json:"name"`
	Type  graph.DType `json:"type"`
	Shape []int       `json:"shape"`
}

type layerRow struct {
	Name      string `json:"name"`
	Operation string `json:"operation"`
	// Module is the name of the layer at the stage that the model has.
	Module     string `json:"module"`
	Shape      []int  `json:"shape"`
	WeightBits int    `json:"weight_bits,omitempty"`
	// Bits is 32 for a result in float, which has no Scale and no Zero.
	Bits  int     `json:"bits"`
	Scale float32 `json:"scale,omitempty"`
	Zero  *uint8  `json:"zero_point,omitempty"`
	// Scales counts those of a result that has one for each channel. Scale and Zero are then the largest.
	Scales int    `json:"scales,omitempty"`
	Bytes  int64  `json:"bytes"`
	MACs   int64  `json:"macs"`
	Kernel string `json:"kernel"`
	// Result is nil for floats, and Parameters has only the operands that are stored as codes.
	Result     *quantizer  `json:"result,omitempty"`
	Parameters []quantizer `json:"parameters,omitempty"`
}

// quantizer has one scale and one zero point for a tensor, or one of each for every channel.
type quantizer struct {
	Name   string    `json:"name"`
	Scales []float32 `json:"scales"`
	Zeros  []int     `json:"zero_points"`
}

// quantizerOf gives nil for a node that has no scale, or only a lent one.
func (r *inspection) quantizerOf(n *graph.Node) *quantizer {
	q := &quantizer{Name: n.Name}
	switch t := n.Type(); {
	case n.Value != nil && len(n.Value.Scales) > 0:
		q.Scales, q.Zeros = n.Value.Scales, make([]int, len(n.Value.Scales))
		for c, zero := range n.Value.Zeros {
			q.Zeros[c] = int(zero)
		}
	case t.IsCodes() && !r.Uncalibrated:
		for c := range max(len(t.Channels), 1) {
			q.Scales, q.Zeros = append(q.Scales, t.At(c).Scale), append(q.Zeros, int(t.At(c).Zero))
		}
	default:
		return nil
	}
	return q
}

func (f *inspectFlags) run(c *call) error {
	g, err := f.source.open(c, c.models[0])
	if err != nil {
		return err
	}
	r, err := f.inspect(c, g)
	if err != nil {
		return about(c.models[0], err)
	}
	return c.print(r)
}

func (f *inspectFlags) inspect(c *call, g *graph.Graph) (r *inspection, err error) {
	isa, _ := kernels.DefaultISA() // define has checked it
	r = &inspection{Stage: g.Stage, ISA: isa.String(), Uncalibrated: lendScales(g)}
	if r.Classes, err = preprocess.Classes(g); err != nil {
		return nil, err
	}
	if settings, err := preprocess.ForModel(g); preprocess.Stored(g) {
		if r.Images = &settings; err != nil {
			return nil, err
		}
	}
	if r.Sound, err = preprocess.SoundOf(g); err != nil {
		return nil, err
	}
	if r.Table, err = preprocess.TableOf(g); err != nil {
		return nil, err
	}
	modules := map[string]string{}
	for _, n := range g.Nodes {
		modules[n.Name] = n.Module()
	}
	if g, err = eval.Converted(g); err != nil {
		return nil, err
	}
	e, err := engine.Fastest(g, engine.Options{MemoryLimit: math.MaxInt})
	if err != nil {
		return nil, err
	}
	var shapes map[*graph.Node][]int
	var layers []engine.Layer
	switch inputs, err := f.shapes.resolve(g); {
	case errors.Is(err, errNoShape):
		c.note("no shapes and no kernels for %v", err)
	case err != nil:
		return nil, err
	default:
		var errs [3]error
		shapes, errs[0] = g.Shapes(inputs)
		layers, errs[1] = e.Layers(inputs)
		r.Arena, errs[2] = e.Arena(inputs)
		if err := cmp.Or(errs[:]...); err != nil {
			return nil, err
		}
	}
	for i, in := range g.Inputs() {
		r.Inputs = append(r.Inputs, portInfo{in.Name, e.Inputs()[i].Type, shapes[in]})
	}
	for i, out := range g.Outputs {
		r.Outputs = append(r.Outputs, portInfo{out.Name, e.Outputs()[i].Type, shapes[out.Node]})
	}
	r.weighted, r.quantized = countLayers(g)
	r.list(g, modules, shapes, layers)
	return r, nil
}

// lendScales lets a checkpoint that has seen no data be converted for a look, and reports whether it is one.
func lendScales(g *graph.Graph) (lent bool) {
	for _, n := range g.Nodes {
		if o := n.Observer; o != nil && !o.Weight && len(o.Scales) == 0 {
			o.Scales, lent = []float32{1}, true
		}
	}
	return lent
}

func (r *inspection) list(g *graph.Graph, modules map[string]string, shapes map[*graph.Node][]int, layers []engine.Layer) {
	running := map[string]engine.Layer{}
	for _, l := range layers {
		running[l.Name] = l
		for _, name := range l.Covers {
			if _, runsToo := running[name]; !runsToo {
				running[name] = engine.Layer{Kernel: "in " + l.Name}
			}
		}
	}
	counted := map[*graph.Node]bool{}
	for _, n := range g.Nodes {
		if n.Op == graph.Param {
			continue
		}
		row := layerRow{
			Name: n.Name, Operation: n.Kind(), Module: cmp.Or(modules[n.Name], n.Module()),
			Shape: shapes[n], Bits: 32, MACs: running[n.Name].MACs, Kernel: running[n.Name].Kernel, Result: r.quantizerOf(n),
		}
		if n.Type().IsCodes() {
			if row.Bits = bits.Len8(n.Codes.Hi); !r.Uncalibrated {
				row.Scale, row.Zero, row.Scales = n.Codes.Scale, &n.Codes.Zero, len(n.Channels)
			}
		}
		if w := n.Input(graph.SlotWeight); n.Op.HasWeights() && w.Value != nil {
			row.WeightBits = cmp.Or(w.Value.Bits, 8*w.Value.DType.Size())
		}
		if n.Op.Recurrent() {
			row.WeightBits = cmp.Or(n.Bits, 32)
		}
		for _, in := range n.Inputs {
			if in == nil || in.Op != graph.Param {
				continue
			}
			if q := r.quantizerOf(in); q != nil {
				row.Parameters = append(row.Parameters, *q)
			}
			if !counted[in] {
				row.Bytes += int64(modelfile.StoredSize(in.Value) + graph.F32.Size()*len(in.Value.Scales) + len(in.Value.Zeros))
				counted[in] = true
			}
		}
		r.Layers, r.Bytes, r.MACs = append(r.Layers, row), r.Bytes+row.Bytes, r.MACs+row.MACs
	}
}

func (r *inspection) write(p *page) {
	var rows [][]string
	for _, l := range r.Layers {
		rows = append(rows, []string{
			l.Name, l.Module, shapeText(l.Shape), fmt.Sprintf("%sa%d", blankIfZero("w%d ", l.WeightBits), l.Bits),
			blankIfZero("%d up to ", l.Scales) + blankIfZero("%.4g", l.Scale), blankIfZero("%d", l.Bytes), l.Kernel,
		})
	}
	p.table([]string{"layer", "module", "shape", ">bits", ">scale", ">bytes", "kernel"}, rows)
	p.line("%s of parameters", summary(r.Stage, r.weighted, r.quantized, r.Bytes))
	if r.Uncalibrated {
		p.line("its activations have no scales yet: calibrate or train it")
	}
	p.line("inputs: %s", portsText(r.Inputs))
	p.line("outputs: %s", portsText(r.Outputs))
	if s := r.Images; s != nil {
		p.line("images: %s%s%s%s%s%s%s%s", shapeText(s.Shape()), map[bool]string{true: ", BGR"}[s.BGR],
			blankIfZero(", letterbox %s", s.Letterbox), blankIfZero(" filled with %d", s.Fill), blankIfZero(", short side %d", s.ShortSide), blankIfZero(", %s", s.Filter),
			blankIfZero(", mean %s", listText(s.Mean)), blankIfZero(", std %s", listText(s.Deviation)))
	}
	if s := r.Sound; s != nil {
		p.line("sound: clips of %d samples at %d Hz%s%s%s", s.Samples, s.Rate, blankIfZero(", %d mels", s.Mels), blankIfZero(", FFT %d", s.FFT), blankIfZero(", hop %d", s.Hop))
	}
	if t := r.Table; t != nil {
		p.line("table: columns %s%s%s%s", printable(strings.Join(t.Columns, ", ")), blankIfZero("; label %s", printable(t.Label)),
			blankIfZero("; windows of %d rows", t.Window), map[bool]string{true: "; standardized"}[t.Mean != nil])
	}
	if shown := min(len(r.Classes), 10); shown > 0 {
		p.line("classes: %s%s", printable(strings.Join(r.Classes[:shown], ", ")), blankIfZero(" and %d more", len(r.Classes)-shown))
	}
	if r.Inputs[0].Shape != nil {
		p.line("one run: %d MACs, %d bytes of working memory", r.MACs, r.Arena)
	}
	p.line("instruction set: %s", r.ISA)
}

func portsText(list []portInfo) string {
	var texts []string
	for _, port := range list {
		texts = append(texts, strings.TrimSpace(fmt.Sprintf("%s %s %s", printable(port.Name), port.Type, shapeText(port.Shape))))
	}
	return strings.Join(texts, ", ")
}
