package train

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/qatkit/qatkit/data"
	"github.com/qatkit/qatkit/graph"
)

func TestAugmentationMovesAnImageAndItsMaskAlike(t *testing.T) {
	const samples, height, width = 200, 3, 4
	image := make([]float32, 2*height*width)
	for i := range image {
		image[i] = float32(1 + i)
	}
	batch := data.Batch{
		Inputs: []data.Array{{Shape: []int{samples, 2, height, width}, Floats: slices.Repeat(image, samples)}},
		Targets: []data.Array{
			{Shape: []int{samples, height, width}, Floats: slices.Repeat(image[:height*width], samples), Integer: true},
			{Shape: []int{samples, 2}, Floats: slices.Repeat([]float32{1, 2}, samples)},
		},
	}
	a := augmenter{Augmentation: Augmentation{Crop: 1, Flip: true}}
	require.NoError(t, a.apply(&batch, 0, rand.New(rand.NewPCG(1, 2))))
	require.Equal(t, slices.Repeat([]float32{1, 2}, samples), batch.Targets[1].Floats)

	moved := func(planes, variant int, fill float32) (sample []float32) {
		for i := range planes * height * width {
			row, column := i/width%height+variant%3-1, i%width
			if variant >= 9 {
				column = width - 1 - column
			}
			if column += variant/3%3 - 1; row < 0 || row >= height || column < 0 || column >= width {
				sample = append(sample, fill)
			} else {
				sample = append(sample, image[(i/width/height*height+row)*width+column])
			}
		}
		return sample
	}
	var images [][]float32
	for variant := range 18 {
		images = append(images, moved(2, variant, 0))
	}
	seen := map[int]bool{}
	for i := range samples {
		got := batch.Inputs[0].Floats[i*len(image):][:len(image)]
		variant := slices.IndexFunc(images, func(want []float32) bool { return slices.Equal(want, got) })
		require.GreaterOrEqual(t, variant, 0, "%v is no crop or flip", got)
		require.Equal(t, moved(1, variant, Unlabeled), batch.Targets[0].Floats[i*height*width:][:height*width])
		seen[variant] = true
	}
	require.Len(t, seen, 18)

	batch.Targets[1] = data.Array{Name: "large", Shape: []int{samples, 1, 2 * height, 3 * width}}
	require.ErrorContains(t, a.apply(&batch, 0, nil), `"large" has the shape`)
}

func TestAugmentationMovesLargerAndSmallerTargetsAlike(t *testing.T) {
	const samples, side = 30, 4
	// A pixel holds the number of the cell of a 4×4 grid that it lies in, from 1.
	cells := func(scale int) data.Array {
		a := data.Array{Shape: []int{samples, 1, side * scale, side * scale}}
		for i := range graph.Elements(a.Shape) {
			a.Floats = append(a.Floats, float32(1+i/(side*scale)%(side*scale)/scale*side+i%(side*scale)/scale))
		}
		return a
	}
	batch := data.Batch{Inputs: []data.Array{cells(2)}, Targets: []data.Array{cells(1), cells(6)}}
	a := augmenter{Augmentation: Augmentation{Crop: 3, Flip: true}}
	require.NoError(t, a.apply(&batch, 0, rand.New(rand.NewPCG(1, 1))))
	coarse := batch.Targets[0].Floats
	require.Contains(t, coarse, float32(0), "nothing was cropped")
	for scale, fine := range map[int]data.Array{2: batch.Inputs[0], 6: batch.Targets[1]} {
		for i, v := range fine.Floats {
			require.Equal(t, coarse[i/(side*scale)/scale*side+i%(side*scale)/scale], v)
		}
	}
	a.Crop = 1
	require.ErrorContains(t, a.apply(&batch, 0, nil), "less than one pixel of a target")
}
