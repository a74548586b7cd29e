package main

import (
	"math/rand/v2"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/qatkit/qatkit/data"
	"github.com/qatkit/qatkit/nn"
	"github.com/qatkit/qatkit/qat"
)

func TestTheCheckTellsAConvertedModelFromAnother(t *testing.T) {
	folder, random := t.TempDir(), rand.New(rand.NewPCG(1, 1))
	samples := filepath.Join(folder, "samples.npz")
	x := data.Array{Name: "x", Shape: []int{checkBatch + 1, 8}}
	for range x.Shape[0] * x.Shape[1] {
		x.Floats = append(x.Floats, random.Float32())
	}
	require.NoError(t, data.WriteArrays(samples, x))
	set, err := data.Open(samples)
	require.NoError(t, err)
	module := nn.Sequential(nn.Linear(8, 8), nn.ReLU(), nn.Linear(8, 8), nn.ReLU(), nn.Linear(8, 3))
	require.NoError(t, nn.Initialize(module, 1))

	write := func(name string, bits int) (checkpoint, converted string) {
		checkpoint, converted = filepath.Join(folder, name+".checkpoint"), filepath.Join(folder, name+".converted")
		model, err := qat.Prepare(module, qat.WeightBits(bits))
		require.NoError(t, err)
		require.NoError(t, qat.Calibrate(t.Context(), model, set))
		require.NoError(t, model.Save(checkpoint))
		model, err = qat.Convert(model)
		require.NoError(t, err)
		require.NoError(t, model.Save(converted))
		return checkpoint, converted
	}
	checkpoint, converted := write("a", 8)
	_, other := write("b", 7)
	require.NoError(t, checkSameOutputs(t.Context(), checkpoint, converted, samples))
	require.ErrorContains(t, checkSameOutputs(t.Context(), checkpoint, other, samples), "differs from its checkpoint")
}
