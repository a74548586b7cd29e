package main

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"image"
	"image/color"
	"image/png"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/qatkit/qatkit/engine"
	"github.com/qatkit/qatkit/engine/scores"
	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/infer"
	"github.com/qatkit/qatkit/internal/atomicfile"
	"github.com/qatkit/qatkit/preprocess"
)

const asMask, asImage = "mask", "image"

type drawn struct {
	Pictures []picture `json:"pictures"`
}

type picture struct {
	File   string `json:"file"`
	Kind   string `json:"kind"`
	Width  int    `json:"width"`
	Height int    `json:"height"`
}

func (r drawn) write(p *page) {
	for _, pic := range r.Pictures {
		p.line("%s: %s, %d wide and %d high", printable(pic.File), pic.Kind, pic.Width, pic.Height)
	}
}

func (f *runFlags) draw(c *call, g *graph.Graph, m *infer.Model, in *runInput) error {
	if len(g.Outputs) != 1 {
		return fmt.Errorf("%s has %d outputs, and a PNG shows one; pick it with --outputs, or write OUT.npz", c.models[0], len(g.Outputs))
	}
	var r drawn
	places, err := f.placesFor(c, in)
	if err != nil {
		return err
	}
	err = in.each(c, func(s sample) error {
		outputs, err := m.RunNamed(c.ctx, s.inputs)
		if err != nil {
			return err
		}
		y := engine.Tensor(outputs[g.Outputs[0].Name])
		img, kind, err := f.render(g, y.Shape, y.AppendValues(nil, m.Outputs()[0].Codes), s.size)
		if err != nil {
			return err
		}
		path := places[s.file]
		r.Pictures = append(r.Pictures, picture{path, kind, img.Bounds().Dx(), img.Bounds().Dy()})
		return savePNG(path, img)
	})
	if err != nil {
		return err
	}
	return c.print(r)
}

// placesFor maps each input to its PNG file, before any is written. The images of a folder keep their paths within it.
func (f *runFlags) placesFor(c *call, in *runInput) (map[string]string, error) {
	switch {
	case !in.many || f.output == "":
		return map[string]string{in.path: f.output}, nil
	case !isFolder(f.output):
		return nil, wrongCallf("%s holds many samples, so -o must name a folder for their PNG files, such as masks/", f.input)
	case in.files == nil:
		return nil, wrongCallf("%s holds no images, so there is nothing to draw; write OUT.npz", f.input)
	}
	places, taken := map[string]string{}, map[string]bool{}
	for _, file := range in.files {
		inside, err := filepath.Rel(f.input, file)
		if err != nil {
			return nil, err
		}
		path := filepath.Join(f.output, strings.TrimSuffix(inside, filepath.Ext(inside))+".png")
		switch {
		case sameExisting(filepath.Dir(path), filepath.Dir(file)):
			return nil, about(file, errors.New("its PNG file would be written among the input images, and could replace one; give -o another folder"))
		case taken[path]:
			return nil, fmt.Errorf("%s: %s is already the output of another image; give the two different names", file, path)
		case !c.force && isForeign(path):
			return nil, wrongCallf("the output would replace %s, which qatctl did not draw and may be a true mask; give -o another folder, or --force", path)
		}
		places[file], taken[path] = path, true
	}
	return places, nil
}

// Our PNG files have the chunk signature right after their header, which has headerBytes.
const headerBytes = 33

var signature = func() []byte {
	const chunk = "tEXtSoftware\x00qatctl"
	return binary.BigEndian.AppendUint32(append(binary.BigEndian.AppendUint32(nil, uint32(len(chunk)-4)), chunk...), crc32.ChecksumIEEE([]byte(chunk)))
}()

func savePNG(path string, img image.Image) error {
	var file bytes.Buffer
	if err := cmp.Or(png.Encode(&file, img), os.MkdirAll(filepath.Dir(path), 0o777)); err != nil {
		return err
	}
	return atomicfile.WriteBytes(path, slices.Insert(file.Bytes(), headerBytes, signature...))
}

// isForeign reports whether a file exists that savePNG did not write.
func isForeign(path string) bool {
	start := startOf(path, headerBytes+len(signature))
	return len(start) > 0 && !bytes.HasSuffix(start, signature)
}

// render gives a picture at the size of the output, and a mask at that of its image, if there was one.
func (f *runFlags) render(g *graph.Graph, shape []int, values []float32, size image.Point) (_ image.Image, kind string, _ error) {
	if len(shape) != 4 || shape[0] != 1 {
		return nil, "", fmt.Errorf("the output has the shape %v, which is not that of one mask or picture; write OUT.npz", shape)
	}
	settings, _ := preprocess.ForModel(g) // a model of arrays may have none
	classes, _ := preprocess.Classes(g)
	like := settings.ForOutput(shape)
	if f.as == asImage || f.as == "" && classes == nil && like.Validate() == nil {
		img, err := like.Image(values)
		return img, asImage, err
	}
	if like.Channels > math.MaxUint8 {
		return nil, "", fmt.Errorf("a PNG mask holds %d classes, not %d; write OUT.npz", math.MaxUint8, like.Channels)
	}
	table, scoring := scores.Table{Values: values, Classes: like.Channels, Pixels: like.Height * like.Width}, scores.KindOf(g.Outputs[0].Node)
	if like.ChannelsLast {
		table.Pixels = 1
	}
	if size == (image.Point{}) {
		settings, size = preprocess.Settings{Height: like.Height, Width: like.Width}, image.Pt(like.Width, like.Height)
	}
	mask := image.NewPaletted(image.Rectangle{Max: size}, palette(like.Channels))
	left, top, right, bottom := settings.View(size)
	for i := range mask.Pix {
		x := int(math.Floor((float64(i%size.X) + 0.5 - left) / (right - left) * float64(like.Width)))
		y := int(math.Floor((float64(i/size.X) + 0.5 - top) / (bottom - top) * float64(like.Height)))
		switch position := y*like.Width + x; {
		case !image.Pt(x, y).In(image.Rect(0, 0, like.Width, like.Height)): // it was cropped off
			mask.Pix[i] = math.MaxUint8
		case like.Channels > 1:
			mask.Pix[i] = uint8(table.Best(position))
		case scoring.Yes(values[position]):
			mask.Pix[i] = 1
		}
	}
	return mask, asMask, nil
}

// palette is that of Pascal VOC, which deals the bits of a label out to red, green and blue. Two classes are black and white.
func palette(classes int) (colours color.Palette) {
	for label := range math.MaxUint8 + 1 {
		var rgb [3]uint8
		for bit := range 8 {
			rgb[bit%3] |= uint8(label>>bit&1) << (7 - bit/3)
		}
		colours = append(colours, color.RGBA{rgb[0], rgb[1], rgb[2], math.MaxUint8})
	}
	if classes <= 2 {
		colours[1] = color.White
	}
	return colours
}
