package preprocess_test

import (
	"fmt"
	"image"

	"github.com/qatkit/qatkit/preprocess"
)

func Example() {
	img := &image.Gray{Pix: []uint8{0, 0, 255, 255}, Stride: 4, Rect: image.Rect(0, 0, 4, 1)}
	settings := preprocess.Settings{Channels: 1, Height: 1, Width: 2, Mean: []float32{0.5}, Deviation: []float32{0.5}}
	sample := make([]float32, 2)
	if err := settings.Apply(sample, img); err != nil {
		fmt.Println(err)
	}
	fmt.Printf("%v %.2f\n", settings.Shape(), sample)
	// Output: [1 1 2] [-0.72 0.72]
}
