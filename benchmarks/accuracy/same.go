package main

import (
	"context"
	"fmt"
	"math"
	"slices"

	"gorgonia.org/tensor"

	"github.com/qatkit/qatkit/data"
	"github.com/qatkit/qatkit/infer"
	"github.com/qatkit/qatkit/modelfile"
	"github.com/qatkit/qatkit/train"
)

const checkBatch = 100

// checkSameOutputs runs the test split through the trainer's forward pass and through the converted
// model. qatctl compare would not do, since it converts a checkpoint in order to run it.
func checkSameOutputs(ctx context.Context, checkpoint, converted, dataPath string) error {
	g, err := modelfile.Load(checkpoint)
	if err != nil {
		return err
	}
	set, err := data.Open(dataPath, data.TestSplit(), data.ForModel(g))
	if err != nil {
		return err
	}
	trainer, err := train.New(g, train.Options{Threads: 1})
	if err != nil {
		return err
	}
	model, err := infer.Load(converted, infer.Threads(1))
	if err != nil {
		return err
	}
	all := make([]int, set.Len())
	for i := range all {
		all[i] = i
	}
	var batch data.Batch
	var got infer.Tensor
	for indices := range slices.Chunk(all, checkBatch) {
		if err := batch.Gather(set, indices); err != nil {
			return err
		}
		x := batch.Inputs[0]
		want, err := trainer.Forward(train.Only(tensor.New(tensor.WithShape(x.Shape...), tensor.WithBacking(x.Floats))))
		if err != nil {
			return err
		}
		if err := model.RunInto(ctx, &got, infer.Tensor{Shape: x.Shape, Floats: x.Floats}); err != nil {
			return err
		}
		if !slices.EqualFunc(want.Only().Float32s(), got.Floats, sameBits) {
			return fmt.Errorf("the converted model differs from its checkpoint on test samples %d to %d", indices[0], indices[len(indices)-1])
		}
	}
	return nil
}

func sameBits(a, b float32) bool { return math.Float32bits(a) == math.Float32bits(b) }
