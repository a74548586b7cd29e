package quant

// Blend gives a·(1 − w) + b·w. A linear resize blends centered codes along each spatial axis in
// turn, from the first to the last, and ends with out(v·(sx/sy)).
func Blend(a, b, w float32) float32 { return float32(a*(1-w)) + float32(b*w) }
