package main

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/qatkit/qatkit/data"
	"github.com/qatkit/qatkit/engine"
	"github.com/qatkit/qatkit/eval"
	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/infer"
	"github.com/qatkit/qatkit/internal/cores"
	"github.com/qatkit/qatkit/internal/memory"
	"github.com/qatkit/qatkit/kernels"
)

type benchFlags struct {
	source        sourceFlags
	shapes        shapeFlags
	input         string
	threads       int
	duration      time.Duration
	train, layers bool
}

func benchCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "bench MODEL",
		Short: "Measure the latency of inference or of a training step",
		Long: `Measure latency as a Go program sees it, from float input to float output.

The input is random, or the first sample of --input, which takes the same files as run does.
The speed of some kernels depends on the data.

With --train, it times a whole Adam step, with batch norm statistics and observers updating.`,
		Example: `  qatctl bench int8.safetensors --threads 1
  qatctl bench int8.safetensors --input cat.jpg --layers
  qatctl bench int8.safetensors --shape 1x3x320x320
  qatctl bench prepared.safetensors --train --batch 32 --json`,
	}
	var f benchFlags
	threadsFlag(cmd, &f.threads)
	f.shapes.register(cmd)
	cmd.Flags().DurationVar(&f.duration, "duration", time.Second, "how long to measure")
	cmd.Flags().BoolVar(&f.train, "train", false, "time a training step instead of inference")
	cmd.Flags().BoolVar(&f.layers, "layers", false, "also time each layer")
	pathFlag(cmd, &f.input, "input", "i", "arrays, image, audio, folder or table (default random data)")
	cmd.MarkFlagsMutuallyExclusive("train", "layers")
	for _, other := range []string{"train", "shape", "batch"} {
		cmd.MarkFlagsMutuallyExclusive("input", other)
	}
	f.source.registerWithSamples(cmd)
	return define(cmd, 1, f.run)
}

type benchResult struct {
	MedianMS float64          `json:"median_ms"`
	MinMS    float64          `json:"min_ms"`
	P90MS    float64          `json:"p90_ms"`
	Runs     int              `json:"runs"`
	Rate     float64          `json:"samples_per_second"`
	ISA      string           `json:"isa"`
	Threads  int              `json:"threads"`
	Shapes   map[string][]int `json:"shapes"`
	Train    bool             `json:"train"`
	Layers   []layerTime      `json:"layers,omitempty"`
}

type layerTime struct {
	Name      string  `json:"name"`
	Operation string  `json:"operation"`
	Shape     []int   `json:"shape"`
	MedianMS  float64 `json:"median_ms"`
	MACs      int64   `json:"macs"`
	GMACs     float64 `json:"gmac_per_second"`
	Kernel    string  `json:"kernel"`
}

func (f *benchFlags) run(c *call) error {
	if f.duration <= 0 {
		return wrongCallf("--duration must be positive, not %v", f.duration)
	}
	g, err := f.source.open(c, c.models[0])
	if err != nil {
		return err
	}
	r, err := f.measure(c, g)
	if err != nil {
		return about(c.models[0], err)
	}
	return c.print(r)
}

func (f *benchFlags) measure(c *call, g *graph.Graph) (r *benchResult, err error) {
	isa, _ := kernels.DefaultISA() // define has checked it
	r = &benchResult{ISA: isa.String(), Threads: cmp.Or(f.threads, cores.Count()), Train: f.train}
	if f.input == "" {
		if r.Shapes, err = f.shapes.resolve(g); err != nil {
			return nil, err
		}
	}
	var elements int64
	for _, shape := range r.Shapes {
		elements += int64(graph.Elements(shape))
	}
	if err := memory.Check("the random data", 8*elements); err != nil { // as floats, and in the port's type
		return nil, err
	}
	if f.train {
		step, err := trainingStep(g, r.Shapes, r.Threads)
		if err != nil {
			return nil, err
		}
		return r, r.time(c.ctx, g, f.duration, step)
	}
	if g, err = eval.Converted(g); err != nil {
		return nil, err
	}
	m, err := infer.New(g, infer.Threads(r.Threads))
	if err != nil {
		return nil, err
	}
	inputs, err := f.inputs(c, g, m, r.Shapes)
	if err != nil {
		return nil, err
	}
	r.Shapes = map[string][]int{}
	for _, port := range m.Inputs() {
		r.Shapes[port.Name] = inputs[port.Name].Shape
	}
	if err = r.time(c.ctx, g, f.duration, inference(c.ctx, m, inputs)); err == nil && f.layers {
		r.Layers, err = timeLayers(c.ctx, g, inputs, engine.Options{ISA: isa, Threads: r.Threads}, f.duration)
	}
	return r, err
}

// inputs gives the first sample of --input, or else random data of these shapes.
func (f *benchFlags) inputs(c *call, g *graph.Graph, m *infer.Model, shapes map[string][]int) (map[string]infer.Tensor, error) {
	if f.input == "" {
		inputs := map[string]infer.Tensor{}
		for _, port := range m.Inputs() {
			inputs[port.Name] = infer.Tensor(randomInput(enginePort(port), shapes[port.Name]))
		}
		return inputs, nil
	}
	in, err := f.source.openInput(c, f.input, g, m)
	if err != nil {
		return nil, err
	}
	s, err := in.read(0)
	return s.inputs, err
}

func (r *benchResult) time(ctx context.Context, g *graph.Graph, duration time.Duration, work func() error) error {
	times, err := repeat(ctx, duration, work)
	if err != nil {
		return err
	}
	r.Runs, r.MinMS, r.MedianMS, r.P90MS = len(times), ms(times[0]), ms(times[len(times)/2]), ms(times[len(times)*9/10])
	first, samples := g.Inputs()[0], 1
	if shape := r.Shapes[first.Name]; len(shape) > 0 {
		samples = shape[min(first.Axis, len(shape)-1)]
	}
	r.Rate = 1000 * float64(samples) / r.MedianMS
	return nil
}

// repeat warms work up, and gives the sorted times of as many calls as fill the duration.
func repeat(ctx context.Context, duration time.Duration, work func() error) (times []time.Duration, err error) {
	for _, phase := range []time.Duration{duration / 10, duration} {
		runtime.GC() // what loading left behind is not the model's cost
		times = times[:0]
		for began := time.Now(); len(times) == 0 || time.Since(began) < phase; {
			start := time.Now()
			err := work()
			times = append(times, max(time.Since(start), 1)) // a coarse clock may not have moved
			if err = cmp.Or(err, ctx.Err()); err != nil {
				return nil, err
			}
		}
	}
	slices.Sort(times)
	return times, nil
}

func ms(d time.Duration) float64 { return float64(d) / float64(time.Millisecond) }

func inference(ctx context.Context, m *infer.Model, inputs map[string]infer.Tensor) func() error {
	if len(inputs) > 1 || len(m.Outputs()) > 1 {
		outputs := map[string]infer.Tensor{}
		return func() error { return m.RunNamedInto(ctx, outputs, inputs) }
	}
	x, y := inputs[m.Inputs()[0].Name], new(infer.Tensor)
	return func() error { return m.RunInto(ctx, y, x) }
}

func timeLayers(ctx context.Context, g *graph.Graph, named map[string]infer.Tensor, options engine.Options, duration time.Duration) ([]layerTime, error) {
	e, err := engine.New(g, options)
	if err != nil {
		return nil, err
	}
	var inputs []engine.Tensor
	for _, port := range e.Inputs() {
		inputs = append(inputs, engine.Tensor(named[port.Name]))
	}
	layers, err := e.Time(ctx, inputs, duration)
	rows := make([]layerTime, len(layers))
	for i, l := range layers {
		rows[i] = layerTime{l.Name, l.Kind, l.Shape, ms(l.Time), l.StepMACs, 0, l.Kernel}
		if l.Kernel != "fused" {
			rows[i].GMACs = float64(l.StepMACs) / float64(max(l.Time, 1))
		}
	}
	return rows, err
}

func randomInput(port engine.Port, shape []int) engine.Tensor {
	values := randomFloats(shape)
	for i := 0; port.IsInteger() && i < len(values); i++ { // 0 and 1 suit booleans, and nearly every table of tokens
		values[i] = float32(math.Float32bits(values[i]) >> 31)
	}
	t, _ := eval.Encode(port, data.Array{Shape: shape, Floats: values}) // finite floats suit every port
	return t
}

func randomFloats(shape []int) []float32 {
	random, values := rand.New(rand.NewPCG(1, 1)), make([]float32, graph.Elements(shape))
	for i := range values {
		values[i] = float32(random.NormFloat64())
	}
	return values
}

func (r *benchResult) write(p *page) {
	if r.Layers != nil {
		var total float64
		for _, l := range r.Layers {
			total += l.MedianMS
		}
		var rows [][]string
		for _, l := range r.Layers {
			rows = append(rows, []string{
				l.Name, l.Operation, shapeText(l.Shape), fmt.Sprintf("%.4f", l.MedianMS),
				fmt.Sprintf("%.1f%%", 100*l.MedianMS/max(total, ms(1))), blankIfZero("%.1f", l.GMACs), l.Kernel,
			})
		}
		p.table([]string{"layer", "operation", "shape", ">ms", ">share", ">GMAC/s", "kernel"}, rows)
	}
	unit := "run"
	if r.Train {
		unit = "training step"
	}
	var inputs []string
	for _, name := range slices.Sorted(maps.Keys(r.Shapes)) {
		inputs = append(inputs, printable(name)+"="+shapeText(r.Shapes[name]))
	}
	p.line("median %.4f ms, min %.4f ms, p90 %.4f ms over %s; %.1f samples/s", r.MedianMS, r.MinMS, r.P90MS, counted(r.Runs, unit), r.Rate)
	p.line("%s on %s, %s", strings.Join(inputs, " "), r.ISA, counted(r.Threads, "thread"))
}
