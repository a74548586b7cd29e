package engine

import (
	"math"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/testkit/kerneltest"
)

func TestSameBitsForNaNOnEveryInstructionSet(t *testing.T) {
	b, none := newBuilder(0), graph.Attrs{}
	x := b.dequantize(b.input(grid(1, 1), 1, 1, 3))
	root, ratio := b.node(graph.Sqrt, none, x), b.node(graph.Div, none, x, x)
	g := b.output(root, ratio, b.node(graph.Log, none, x), b.node(graph.Add, none, root, ratio))
	const nan, one, minusInf = 0x7fc00000, 0x3f800000, 0xff800000
	want := [][]uint32{{nan, 0, one}, {one, nan, one}, {nan, minusInf, 0}, {nan, nan, 0x40000000}}
	for _, isa := range kerneltest.ISAs(t) {
		for i, y := range run(t, load(t, g, Options{ISA: isa}), line(0, 1, 2)) {
			var got []uint32
			for _, v := range y.Floats {
				got = append(got, math.Float32bits(v))
			}
			require.Equal(t, want[i], got, "output %d on %s", i, isa)
		}
	}
}
