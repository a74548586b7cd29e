package tile

import "unsafe"

// Winograd holds the kernels of F(Size×Size, 3×3), which gets Size² outputs of a 3×3 convolution
// from (Size+2)² products in place of 9·Size². InputDown and OutputAlong alone are F(Size, 3).
type Winograd struct {
	Size int
	// Products multiplies transformed inputs by transformed weights. It is dense, on Words or Floats.
	Products *Family
	// Each transform is one pass down the columns of a tile and one along its rows. In integers,
	// InputDown reads codes and writes words, and OutputAlong divides by the factor that the weights carry.
	InputDown, InputAlong, OutputDown, OutputAlong func(*Transform)
}

// Transform asks for a one-dimensional transform of the Size+2 vectors at Src, Src+SrcStep, ... into
// those at Dst, Dst+DstStep, ...; Dst may be Src. That is repeated along Run bytes of Dst, a whole
// number of registers, and for Lines lines that are Line bytes apart on both sides.
type Transform struct {
	Src, Dst         unsafe.Pointer
	SrcStep, DstStep int
	Run              int
	Lines, Line      int
	// Inverse undoes, modulo 2^32, the odd part of the factor that the weights of F(4, 3) carry.
	// The rest is 64. For F(2, 3) the factor is 4.
	Inverse uint32
}

// Winograds gives copies of some transforms with their products.
func Winograds(products *Family, transforms ...Winograd) (forms []*Winograd) {
	for _, w := range transforms {
		w.Products = products
		forms = append(forms, &w)
	}
	return forms
}
