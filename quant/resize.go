package quant

// BlendWeights gives the weights of the low and the high neighbour of a position that lies the share
// w of the way between them.
func BlendWeights(w float32) [2]float32 { return [2]float32{1 - w, w} }

// Blend gives a·(1 − w) + b·w. A linear resize blends centered codes along each spatial axis in
// turn, from the first to the last, and ends with out(v·(sx/sy)).
func Blend(a, b, w float32) float32 {
	weights := BlendWeights(w)
	return float32(a*weights[0]) + float32(b*weights[1])
}
