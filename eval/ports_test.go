package eval

import (
	"math"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/qatkit/qatkit/data"
	"github.com/qatkit/qatkit/engine"
	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/quant"
)

func TestIntegersAreCodesAndFloatsAreQuantized(t *testing.T) {
	codes := &quant.Params{Scale: 0.5, Zero: 130, Hi: 255}
	signed, unsigned := engine.Port{Name: "x", Type: graph.I8, Codes: codes}, engine.Port{Name: "x", Type: graph.U8, Codes: codes}
	for _, c := range []struct {
		port  engine.Port
		array data.Array
		want  engine.Tensor
		real  []float32
	}{
		{signed, data.Array{Floats: []float32{-1, 1000}}, engine.Tensor{Int8s: []int8{0, 127}}, []float32{-1, 62.5}},
		{signed, data.Array{Floats: []float32{-128, 4}, Integer: true}, engine.Tensor{Int8s: []int8{-128, 4}}, []float32{-65, 1}},
		{signed, data.Array{Int8s: []int8{2}}, engine.Tensor{Int8s: []int8{2}}, []float32{0}},
		{unsigned, data.Array{Uint8s: []uint8{255}}, engine.Tensor{Uint8s: []uint8{255}}, []float32{62.5}},
		{engine.Port{Type: graph.F32}, data.Array{Uint8s: []uint8{255}}, engine.Tensor{Floats: []float32{255}}, []float32{255}},
	} {
		got, err := Encode(c.port, c.array)
		require.NoError(t, err)
		assert.Equal(t, c.want, got)
		assert.Equal(t, c.real, got.AppendValues(nil, c.port.Codes))
	}
	_, err := Encode(signed, data.Array{Uint8s: []uint8{200}})
	assert.ErrorContains(t, err, `input "x" takes int8 codes, but is given the integer 200`)
	_, err = Encode(signed, data.Array{Floats: []float32{float32(math.NaN())}})
	assert.ErrorContains(t, err, "NaN")
}
