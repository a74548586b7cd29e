package main

import (
	"cmp"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/qatkit/qatkit/data"
	"github.com/qatkit/qatkit/detect"
	"github.com/qatkit/qatkit/eval"
	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/infer"
)

type runFlags struct {
	input, output, as    string
	top, threads         int
	minScore, maxOverlap float64
	source               sourceFlags
}

func runCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "run MODEL --input X [-o OUT]",
		Short: "Run inference on arrays, images, audio, a table or text",
		Long: `Run inference: a float model in float, a quantized one in integers.

X is an .npy file, an .npz file with one array per input name, an image, a WAV file, a folder of
images or WAV files, a CSV file, or a text file with one sample per line.

Without -o, it prints the predicted label of each sample. For arrays it prints the first output
values, or all of them with --json. OUT.npz gets one array per output name. OUT.png gets the mask
or image that the model outputs, and FOLDER/ gets one PNG per input image.

A detector prints one line per box: label, score, and left, top, right and bottom in image pixels.
OUT.png gets the image with the boxes drawn on it.`,
		Example: `  qatctl run int8.safetensors --input x.npy -o y.npz
  qatctl run int8.safetensors --input cat.jpg --top 5
  qatctl run int8.safetensors --input photos/`,
	}
	f := runFlags{top: 1, minScore: 0.25, maxOverlap: 0.45}
	pathFlag(cmd, &f.input, "input", "i", "arrays, image, audio, folder, table or lines of text")
	must(cmd.MarkFlagRequired("input"))
	pathFlag(cmd, &f.output, "output", "o", ".npz to write; for a single output also .npy, .png or FOLDER/")
	choiceFlag(cmd, &f.as, "as", []string{asMask, asImage}, "what a PNG shows: %s (default mask if the model has classes)")
	intFlag(cmd, &f.top, "top", 1, unbounded, "print the top N classes of each sample")
	floatFlag(cmd, &f.minScore, "min-score", share, "confidence threshold for boxes")
	floatFlag(cmd, &f.maxOverlap, "max-overlap", share, "IoU threshold for NMS")
	cmd.MarkFlagsMutuallyExclusive("top", "output")
	forceFlag(cmd, "skip the input range check, and overwrite any PNG file in FOLDER/")
	threadsFlag(cmd, &f.threads)
	f.source.registerWithSamples(cmd)
	return define(cmd, 1, f.run)
}

func (f *runFlags) check(c *call) error {
	switch extension := strings.ToLower(filepath.Ext(f.output)); {
	case f.output == "":
		return c.requires("-o", false, "as")
	case isFolder(f.output) && isFolder(f.input):
		return nil
	case slices.Contains(strings.Fields(".jpg .jpeg .bmp .webp .tif .tiff .gif .wav .csv"), extension):
		return wrongCallf("it writes .npz, .npy and .png files, not %s", extension)
	}
	return c.willReplace(f.output, c.models[0], f.input, f.source.samples.classes)
}

func isFolder(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.IsDir() || path != "" && os.IsPathSeparator(path[len(path)-1])
}

func (f *runFlags) run(c *call) error {
	if err := f.check(c); err != nil {
		return err
	}
	g, err := f.source.open(c, c.models[0])
	if err != nil {
		return err
	}
	if g, err = eval.Converted(g); err != nil {
		return about(c.models[0], err)
	}
	m, err := infer.New(g, infer.Threads(f.threads))
	if err != nil {
		return about(c.models[0], err)
	}
	in, err := f.source.openInput(c, f.input, g, m)
	if err == nil && !c.force {
		err = in.checkRanges(c, g)
	}
	if err != nil {
		return err
	}
	draws := f.as != "" || strings.EqualFold(filepath.Ext(f.output), ".png") || isFolder(f.output)
	detects := detect.LayoutIn(g.Meta) != "" && in.files != nil && (draws || f.output == "")
	switch err := cmp.Or(c.requires("--boxes, and images to print or draw", detects, "min-score", "max-overlap"), c.requires("a model without --boxes", !detects, "top", "as")); {
	case err != nil:
		return err
	case detects:
		return f.detect(c, m, in)
	case draws:
		return f.draw(c, g, m, in)
	case f.output == "" && !in.arrays:
		return f.classify(c, m, in)
	}
	outputs, r := map[string]infer.Tensor{}, runResult{File: f.output}
	err = in.each(c, func(s sample) error {
		results, err := m.RunNamed(c.ctx, s.inputs)
		for name, y := range results {
			outputs[name] = stacked(outputs[name], y, in.many)
		}
		if in.many && s.file != "" {
			r.Files = append(r.Files, s.file)
		}
		return err
	})
	if err != nil {
		return err
	}
	return f.deliver(c, m, outputs, r)
}

// stacked puts the output for one more sample behind the earlier ones, along the batch axis.
func stacked(all, y infer.Tensor, many bool) infer.Tensor {
	if !many {
		return y
	}
	if len(y.Shape) > 0 && y.Shape[0] == 1 {
		y.Shape = y.Shape[1:]
	}
	if all.Shape == nil {
		all.Shape = append([]int{0}, y.Shape...)
	}
	all.Shape[0]++
	all.Floats, all.Uint8s, all.Int8s = append(all.Floats, y.Floats...), append(all.Uint8s, y.Uint8s...), append(all.Int8s, y.Int8s...)
	all.Int64s = append(all.Int64s, y.Int64s...)
	return all
}

type runResult struct {
	File    string       `json:"file,omitempty"`
	Outputs []outputInfo `json:"outputs"`
	// Files lists those of a folder, in the order of the outputs' first axis.
	Files []string `json:"files,omitempty"`
}

type outputInfo struct {
	portInfo
	// Values is left out if it went to a file.
	Values []any `json:"values,omitempty"`
}

// jsonFloat is null in JSON if it is not finite.
type jsonFloat float32

func (x jsonFloat) MarshalJSON() ([]byte, error) {
	if math.IsNaN(float64(x)) || math.IsInf(float64(x), 0) {
		return []byte("null"), nil
	}
	return fmt.Append(nil, x), nil
}

func valuesOf(a data.Array) (values []any) {
	for i, v := range a.AsFloats() {
		switch {
		case a.Type == graph.U64:
			values = append(values, uint64(a.Int64s[i]))
		case a.Int64s != nil:
			values = append(values, a.Int64s[i])
		default:
			values = append(values, jsonFloat(v))
		}
	}
	return values
}

func (f *runFlags) deliver(c *call, m *infer.Model, outputs map[string]infer.Tensor, r runResult) error {
	var arrays []data.Array
	for _, port := range m.Outputs() {
		y := outputs[port.Name]
		a := data.Array{Name: port.Name, Shape: y.Shape, Floats: y.Floats, Uint8s: y.Uint8s, Int8s: y.Int8s, Int64s: y.Int64s, Type: port.Whole}
		info := outputInfo{portInfo: portInfo{port.Name, enginePort(port).Type, y.Shape}}
		if f.output == "" {
			info.Values = valuesOf(a)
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
