package pixels

import (
	"fmt"
	"image"

	"github.com/qatkit/qatkit/internal/rawbytes"
	"github.com/qatkit/qatkit/kernels"
)

// Visible returns img as a viewer shows it. What is transparent lies on white, or on black if nothing would show on white.
func Visible(img image.Image, isa kernels.ISA) (image.Image, error) {
	if err := checkDepth(img); err != nil {
		return nil, err
	}
	if known, ok := img.(interface{ Opaque() bool }); ok && known.Opaque() {
		if rgba, ok := img.(*image.RGBA); ok { // so that no row is checked again
			return (*image.NRGBA)(rgba), nil
		}
		return img, nil
	}
	// faint is the most contrast that white ink has on white: at an edge that was resized together with transparent black.
	const faint = 64 * 255
	flat := &image.NRGBA{Stride: Size * img.Bounds().Dx(), Rect: image.Rectangle{Max: img.Bounds().Size()}}
	flat.Pix = make([]uint8, flat.Stride*flat.Rect.Dy())
	reader := NewReader(img, isa)
	for y := range flat.Rect.Dy() {
		reader.Read(rawbytes.View[int32](flat.Pix[y*flat.Stride:][:flat.Stride]), 0, y)
	}
	contrast, alpha, uniform := 0, uint8(0), true
	for i := 0; i < len(flat.Pix); i += Size {
		p := [Size]uint8(flat.Pix[i:])
		contrast, alpha = max(contrast, int(p[3])*int(255-min(p[0], p[1], p[2]))), max(alpha, p[3])
		uniform = uniform && p == [Size]uint8(flat.Pix)
	}
	if alpha == 0 && !uniform { // the program that wrote it did not use alpha
		return flat, nil
	}
	backdrop := 255
	if alpha > 0 && contrast <= faint {
		backdrop = 0
	}
	for i := 0; i < len(flat.Pix); i += Size {
		p := flat.Pix[i:][:Size]
		for c, level := range p[:3] {
			p[c] = uint8((int(level)*int(p[3]) + backdrop*int(255-p[3]) + 127) / 255)
		}
	}
	return flat, nil
}

// checkDepth refuses 16-bit pixels that hold a sensor's 14 bits or fewer, since no file says which level is white.
func checkDepth(img image.Image) error {
	switch img.(type) {
	case *image.Gray16, *image.RGBA64, *image.NRGBA64:
	default:
		return nil
	}
	deep, peak, widened := img.(image.RGBA64Image), uint16(0), true
	for y := img.Bounds().Min.Y; y < img.Bounds().Max.Y; y++ {
		for x := img.Bounds().Min.X; x < img.Bounds().Max.X; x++ {
			c := deep.RGBA64At(x, y)
			if peak = max(peak, c.R, c.G, c.B); peak >= 1<<14 || c.A != 0xffff {
				return nil
			}
			widened = widened && (c.G%256 == 0 || c.G%257 == 0) // a dark image that had 8 bits
		}
	}
	if widened {
		return nil
	}
	return fmt.Errorf("the 16-bit image reaches only %d of 65535, as a sensor's 10 to 14 bits do, and would be nearly black; "+
		"scale its levels so that white is 65535, or save it at 8 bits", peak)
}
