package modelfile

import (
	"slices"
	"strings"

	"github.com/qatkit/qatkit/graph"
)

// firstOperations are those of format version 1.
var firstOperations = strings.Fields(`input param observe quantize dequantize conv conv_transpose addmm linear batch_norm affine
	prelu clip leaky_relu hard_sigmoid hard_swish sigmoid silu tanh exp lookup dropout add sub mul div max_pool avg_pool
	global_max_pool global_avg_pool resize pixel_shuffle concat slice pad reshape flatten transpose softmax log_softmax`)

// versionFor gives the oldest format version that can hold g.
func versionFor(g *graph.Graph) int {
	for _, n := range g.Nodes {
		o := n.Observer
		if o != nil && (o.Split != "" || o.FullRange || len(o.Shifts)+len(o.Compensation) > 0 || o.PerChannel && !o.Weight) {
			return 2
		}
		if n.Sizes != nil || n.Requires != nil || n.Whole != "" || n.Op == graph.Input && n.Axis != 0 || n.Op.Weighted() && n.Window == nil && n.Rank != 0 {
			return 2
		}
		if n.Type().IsPerChannel() || !slices.Contains(firstOperations, string(n.Op)) {
			return 2
		}
	}
	if slices.ContainsFunc(g.Outputs, func(out graph.Output) bool { return out.Squeeze }) {
		return 2
	}
	return 1
}
