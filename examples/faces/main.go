// Faces draws a box around each face in a photo, with an UltraFace:
//
//	qatctl convert slim-320.onnx --calibrate photos/ --mean 0.498 --std 0.502 --letterbox centre --boxes ssd -o faces.safetensors
//	go run ./examples/faces faces.safetensors photo.jpg boxes.png
package main

import (
	"errors"
	"fmt"
	"image/png"
	"log"
	"os"

	"github.com/qatkit/qatkit/detect/drawing"
	"github.com/qatkit/qatkit/infer"
	"github.com/qatkit/qatkit/preprocess/imagefile"
)

func run(model, input, output string) error {
	m, err := infer.Load(model)
	if err != nil {
		return err
	}
	photo, err := imagefile.Load(input)
	if err != nil {
		return err
	}
	faces, err := m.Detect(photo, infer.MinScore(0.7), infer.MaxOverlap(0.3))
	if err != nil {
		return err
	}
	fmt.Println("faces:", len(faces))
	file, err := os.Create(output)
	if err != nil {
		return err
	}
	return errors.Join(png.Encode(file, drawing.Boxes(photo, faces)), file.Close())
}

func main() {
	if len(os.Args) != 4 {
		log.Fatal("usage: faces MODEL PHOTO OUT.png")
	}
	if err := run(os.Args[1], os.Args[2], os.Args[3]); err != nil {
		log.Fatal(err)
	}
}
