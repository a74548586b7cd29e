package main

import (
	"fmt"
	"io"
	"math"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/qatkit/qatkit/data"
	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/infer"
	"github.com/qatkit/qatkit/internal/engine"
	"github.com/qatkit/qatkit/internal/runner"
	"github.com/qatkit/qatkit/preprocess/imagefile"
)

type runFlags struct {
	input, output string
	top, threads  int
	source        sourceFlags
}

func runCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "run MODEL --input X [-o OUT.npz]",
		Short: "Run a model on arrays or on an image",
		Long: `Run a model: a float one in float, and a quantized one in integers.

X is an .npy file, an .npz file with an array named after each input, or a PNG or JPEG image.
OUT gets an array named after each output. Without -o, an image gets its label printed, and arrays
their outputs: the first values as text, or all of them with --json.`,
		Example: `  qatctl run int8.safetensors --input x.npy -o y.npz
  qatctl run int8.safetensors --input cat.jpg --top 5`,
	}
	f := runFlags{top: 1}
	pathFlag(cmd, &f.input, "input", "i", "arrays or an image")
	must(cmd.MarkFlagRequired("input"))
	pathFlag(cmd, &f.output, "output", "o", ".npz file to write, or .npy for a model with one output")
	intFlag(cmd, &f.top, "top", 1, unbounded, "how many of an image's likeliest classes to print")
	cmd.MarkFlagsMutuallyExclusive("top", "output")
	threadsFlag(cmd, &f.threads)
	f.source.registerWithImages(cmd)
	return define(cmd, 1, f.run)
}

func (f *runFlags) run(c *call) error {
	if f.output != "" {
		if err := checkOutput(f.output, c.models[0], f.input, f.source.images.classes); err != nil {
			return err
		}
	}
	g, err := f.source.open(c, c.models[0])
	if err != nil {
		return err
	}
	if g, err = runner.Converted(g); err != nil {
		return about(c.models[0], err)
	}
	m, err := infer.New(g, infer.Threads(f.threads))
	if err != nil {
		return about(c.models[0], err)
	}
	read, image := readArrays, isImage(f.input)
	switch {
	case image && f.output == "":
		return f.classify(c, m)
	case image:
		read = readImage
	}
	inputs, err := read(m, f.input)
	if err != nil {
		return err
	}
	if err := c.requires("a PNG or JPEG image; arrays reach the model as they are", image, append([]string{"top"}, imageSettingNames...)...); err != nil {
		return err
	}
	outputs, err := m.RunNamed(c.ctx, inputs)
	if err != nil {
		return about(c.models[0]+" on "+f.input, err)
	}
	return f.deliver(c, m, outputs)
}

// isImage leaves a file that cannot be read for the reader of arrays to report.
func isImage(path string) bool {
	file, err := os.Open(path)
	if err != nil {
		return false
	}
	defer func() { _ = file.Close() }()
	start, _ := io.ReadAll(io.LimitReader(file, 8))
	return imagefile.Recognize(start)
}

func readImage(m *infer.Model, path string) (map[string]infer.Tensor, error) {
	img, err := imagefile.Load(path)
	if err != nil {
		return nil, err
	}
	x, err := m.Preprocess(img)
	return map[string]infer.Tensor{m.Inputs()[0].Name: x}, about(path, err)
}

// readArrays finds each input by its name. A model's only input may also be x, or the only array.
func readArrays(m *infer.Model, path string) (map[string]infer.Tensor, error) {
	arrays, err := data.ReadArrays(path)
	if err != nil {
		return nil, err
	}
	var names []string
	for _, a := range arrays {
		names = append(names, a.Name)
	}
	inputs := map[string]infer.Tensor{}
	for _, a := range arrays { // for the model to check those that it was imported for
		inputs[a.Name] = infer.Tensor{Shape: a.Shape, Floats: a.AsFloats()}
	}
	for _, port := range m.Inputs() {
		i := slices.Index(names, port.Name)
		if i < 0 && len(m.Inputs()) == 1 {
			if i = slices.Index(names, "x"); len(names) == 1 {
				i = 0
			}
		}
		if i < 0 {
			return nil, fmt.Errorf("%s holds %q, but nothing for the input %q; name an array after each input", path, names, port.Name)
		}
		x, err := runner.Encode(engine.Port(port), arrays[i])
		if err != nil {
			return nil, about(path, err)
		}
		inputs[port.Name] = infer.Tensor(x)
	}
	return inputs, nil
}

type runResult struct {
	File    string       `json:"file,omitempty"`
	Outputs []outputInfo `json:"outputs"`
}

type outputInfo struct {
	portInfo
	// Values is left out if it went to a file.
	Values []jsonFloat `json:"values,omitempty"`
}

// jsonFloat is null in JSON if it is not finite.
type jsonFloat float32

func (x jsonFloat) MarshalJSON() ([]byte, error) {
	if math.IsNaN(float64(x)) || math.IsInf(float64(x), 0) {
		return []byte("null"), nil
	}
	return fmt.Append(nil, x), nil
}

func (f *runFlags) deliver(c *call, m *infer.Model, outputs map[string]infer.Tensor) error {
	r := runResult{File: f.output}
	var arrays []data.Array
	for _, port := range m.Outputs() {
		y := outputs[port.Name]
		a := data.Array{Name: port.Name, Shape: y.Shape, Floats: y.Floats, Uint8s: y.Uint8s, Int8s: y.Int8s, Integer: port.Type != graph.F32 || port.Whole != ""}
		info := outputInfo{portInfo: portInfo{port.Name, port.Type, y.Shape}}
		if f.output == "" {
			for _, v := range a.AsFloats() {
				info.Values = append(info.Values, jsonFloat(v))
			}
		}
		arrays, r.Outputs = append(arrays, a), append(r.Outputs, info)
	}
	if f.output != "" {
		if err := data.WriteArrays(f.output, arrays...); err != nil {
			return err
		}
	}
	return c.print(r)
}

func (r runResult) write(p *page) {
	const shown = 10
	for _, o := range r.Outputs {
		switch port := portsText([]portInfo{o.portInfo}); {
		case r.File != "":
			p.line("%s: %s", r.File, port)
		case len(o.Values) > shown:
			p.line("%s: %s ...", port, strings.Trim(fmt.Sprint(o.Values[:shown]), "[]"))
		default:
			p.line("%s: %s", port, strings.Trim(fmt.Sprint(o.Values), "[]"))
		}
	}
}
