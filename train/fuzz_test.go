package train_test

import (
	"context"
	"maps"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/modelfile"
	"github.com/qatkit/qatkit/testkit/mutate"
	"github.com/qatkit/qatkit/train"
)

// FuzzCheckpoint changes what a checkpoint holds of its run, optimizer and observers, under a right
// checksum. Going on from it may fail, but must not panic.
func FuzzCheckpoint(f *testing.F) {
	set, options := barSet(8, 0), train.Options{Threads: 1}
	resume := func(ctx context.Context, path string, progress func(train.Progress)) error {
		loop := train.Loop{Epochs: 3, Batch: 4, Validation: set, KeepBest: true, Checkpoint: path, Resume: true, Progress: progress}
		_, err := trainer(preparedBars(4), options).Run(ctx, set, loop)
		return err
	}
	original := filepath.Join(f.TempDir(), "original")
	ctx, cancel := context.WithCancel(f.Context())
	defer cancel()
	require.ErrorIs(f, resume(ctx, original, func(p train.Progress) {
		if p.Step == 3 {
			cancel()
		}
	}), context.Canceled)
	records := must(modelfile.LoadFile(original)).State
	for seed := range uint64(20) {
		f.Add(records["run"], records["optimizer"], seed, uint8(seed), uint8(seed/4), float64(seed)-5)
	}

	f.Fuzz(func(t *testing.T, run, optimizer string, seed uint64, part, index uint8, number float64) {
		file := must(modelfile.LoadFile(original))
		file.State = map[string]string{"run": run, "optimizer": optimizer}
		switch part % 4 {
		case 0:
			file.State["run"] = mutate.JSON(run, seed)
		case 1:
			file.State["optimizer"] = mutate.JSON(optimizer, seed)
		case 2:
			names := slices.Sorted(maps.Keys(file.Tensors))
			spoilTensor(file.Tensors[names[int(index)%len(names)]], seed, float32(number))
		default:
			observed := slices.DeleteFunc(slices.Clone(file.Graph.Nodes), func(n *graph.Node) bool { return n.Observer == nil })
			spoilObserver(observed[int(index)%len(observed)].Observer, seed, number)
		}
		path := filepath.Join(t.TempDir(), "changed")
		if file.Save(path) != nil {
			return
		}
		if tr, err := train.Load(path, options); err == nil {
			x, y := bars(4, 1)
			_, _ = tr.Step(train.Only(x), train.Only(y))
		}
		err := resume(t.Context(), path, nil)
		if part%4 == 0 && seed == 0 && run == records["run"] && optimizer == records["optimizer"] {
			require.NoError(t, err, "nothing was changed")
		}
	})
}

func spoilTensor(x *graph.Tensor, how uint64, number float32) {
	switch how % 3 {
	case 0:
		*x = *graph.Floats([]float32{number}, 1)
	case 1:
		*x = graph.Tensor{DType: graph.I32, Shape: x.Shape, Int32s: make([]int32, len(x.Floats))}
	default:
		x.Floats[how%uint64(len(x.Floats))] = number
	}
}

func spoilObserver(o *graph.Observer, how uint64, number float64) {
	switch how % 5 {
	case 0:
		o.State = o.State[:len(o.State)/2]
	case 1:
		o.Scales = nil
	case 2:
		o.Frozen, o.Zero = true, uint8(how>>8)
	case 3:
		o.Scales[0] = float32(number)
	default:
		o.State = append(o.State[:len(o.State):len(o.State)], number)[min(len(o.State), 1):]
	}
}
