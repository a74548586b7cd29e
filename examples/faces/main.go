// Faces draws a box around each face in a photo. Its model is an UltraFace, which scores boxes that it decodes itself:
//
//	qatctl convert slim-320.onnx --calibrate photos/ --mean 0.498 --std 0.502 --letterbox centre -o faces.safetensors
//	go run ./examples/faces faces.safetensors photo.jpg boxes.png
package main

import (
	"context"
	"errors"
	"fmt"
	"image"
	"image/color"
	"image/draw"
	"image/png"
	"log"
	"os"

	"github.com/qatkit/qatkit/infer"
	"github.com/qatkit/qatkit/preprocess/imagefile"
)

const leastScore, mostOverlap = 0.7, 0.3

func detect(ctx context.Context, m *infer.Model, photo image.Image) ([]infer.Box, error) {
	x, err := m.Preprocess(photo)
	if err != nil {
		return nil, err
	}
	y, err := m.RunNamed(ctx, map[string]infer.Tensor{m.Inputs()[0].Name: x})
	if err != nil {
		return nil, err
	}
	// Each candidate has the scores of no face and of a face, and its corners as shares of the input.
	scores, corners, height, width := y["scores"].Floats, y["boxes"].Floats, float32(x.Shape[2]), float32(x.Shape[3])
	if len(scores) == 0 || len(corners) != 2*len(scores) {
		return nil, errors.New("the model does not give the scores and boxes of an UltraFace")
	}
	var faces []infer.Box
	for i := range len(scores) / 2 {
		if c := corners[4*i:]; scores[2*i+1] >= leastScore {
			face, err := m.ToImage(infer.Box{Left: c[0] * width, Top: c[1] * height, Right: c[2] * width, Bottom: c[3] * height, Score: scores[2*i+1]}, photo.Bounds())
			if err != nil {
				return nil, err
			}
			faces = append(faces, face)
		}
	}
	return infer.Suppress(faces, mostOverlap), nil
}

func outline(photo image.Image, faces []infer.Box) image.Image {
	canvas := image.NewRGBA(photo.Bounds())
	draw.Draw(canvas, canvas.Rect, photo, canvas.Rect.Min, draw.Src)
	for _, f := range faces {
		r := image.Rect(int(f.Left), int(f.Top), int(f.Right), int(f.Bottom))
		for _, edge := range []image.Rectangle{
			{r.Min, image.Pt(r.Max.X, r.Min.Y+2)}, {r.Min, image.Pt(r.Min.X+2, r.Max.Y)}, {image.Pt(r.Min.X, r.Max.Y-2), r.Max}, {image.Pt(r.Max.X-2, r.Min.Y), r.Max},
		} {
			draw.Draw(canvas, edge, image.NewUniform(color.RGBA{0, 255, 0, 255}), image.Point{}, draw.Src)
		}
	}
	return canvas
}

func run(ctx context.Context, model, input, output string) error {
	m, err := infer.Load(model)
	if err != nil {
		return err
	}
	photo, err := imagefile.Load(input)
	if err != nil {
		return err
	}
	faces, err := detect(ctx, m, photo)
	if err != nil {
		return err
	}
	fmt.Println("faces:", len(faces))
	file, err := os.Create(output)
	if err != nil {
		return err
	}
	return errors.Join(png.Encode(file, outline(photo, faces)), file.Close())
}

func main() {
	if len(os.Args) != 4 {
		log.Fatal("usage: faces MODEL PHOTO OUT.png")
	}
	if err := run(context.Background(), os.Args[1], os.Args[2], os.Args[3]); err != nil {
		log.Fatal(err)
	}
}
