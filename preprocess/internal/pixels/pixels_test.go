package pixels

import (
	"image"
	"image/color"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/qatkit/qatkit/internal/rawbytes"
	"github.com/qatkit/qatkit/kernels"
)

// interpolated is libjpeg's upsampling of one pixel's chroma.
func interpolated(img *image.YCbCr, plane []uint8, x, y int) uint8 {
	otherX, otherY, ratio := x, y, img.SubsampleRatio
	if ratio == image.YCbCrSubsampleRatio420 || ratio == image.YCbCrSubsampleRatio422 {
		otherX = neighbour(x, img.Rect.Min.X, img.Rect.Max.X)
	}
	if ratio == image.YCbCrSubsampleRatio420 || ratio == image.YCbCrSubsampleRatio440 {
		otherY = neighbour(y, img.Rect.Min.Y, img.Rect.Max.Y)
	}
	at := func(x, y int) int { return int(plane[img.COffset(x, y)]) }
	return uint8((9*at(x, y) + 3*at(otherX, y) + 3*at(x, otherY) + at(otherX, otherY) + 8 - x&1) >> 4)
}

func TestAnyRunOfAYCbCrImageHasInterpolatedChroma(t *testing.T) {
	random, source := rand.New(rand.NewPCG(1, 1)), rand.NewChaCha8([32]byte{})
	for trial := range 600 {
		corner := image.Pt(random.IntN(9)-3, random.IntN(9)-3)
		size := image.Pt(1+random.IntN(70), 1+random.IntN(5)).Sub(image.Pt(min(corner.X, 0), min(corner.Y, 0))) // or At fails too
		img := image.NewYCbCr(image.Rectangle{corner, corner.Add(size)}, image.YCbCrSubsampleRatio(trial%6))
		for _, plane := range [][]uint8{img.Y, img.Cb, img.Cr} {
			_, _ = source.Read(plane)
		}
		left, top := random.IntN(size.X), random.IntN(size.Y)
		var want []uint8
		for x, y := corner.X+left, corner.Y+top; x < img.Rect.Max.X && (want == nil || random.IntN(50) > 0); x++ {
			red, green, blue := color.YCbCrToRGB(img.Y[img.YOffset(x, y)], interpolated(img, img.Cb, x, y), interpolated(img, img.Cr, x, y))
			want = append(want, red, green, blue, 0xff)
		}
		for _, isa := range kernels.Available() {
			got := make([]int32, len(want)/Size)
			NewReader(img, isa).Read(got, left, top)
			require.Equal(t, want, rawbytes.View[uint8](got), "%v %v from %d on %s", img.SubsampleRatio, img.Rect, left, isa)
		}
	}
}
