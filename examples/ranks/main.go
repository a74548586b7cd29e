// Ranks trains one model in two stages, on as many processes as mpirun starts:
//
//	go build -tags mpi -o ranks ./examples/ranks
//	mpirun -np 2 --bind-to none ./ranks model.onnx train.npz int8.safetensors
package main

import (
	"context"
	"errors"
	"log"
	"os"

	"github.com/qatkit/qatkit/data"
	"github.com/qatkit/qatkit/qat"
)

func main() {
	if len(os.Args) != 4 {
		log.Fatal("usage: ranks MODEL DATA OUT")
	}
	leave, err := qat.Join() // which a single call of Train would not need
	if err == nil {
		err = errors.Join(run(context.Background(), os.Args[1], os.Args[2], os.Args[3]), leave())
	}
	if err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, model, samples, out string) error {
	float, err := qat.Load(model)
	if err != nil {
		return err
	}
	set, err := data.Open(samples)
	if err != nil {
		return err
	}
	if err := qat.Train(ctx, float, set); err != nil {
		return err
	}
	prepared, err := qat.Prepare(float)
	if err != nil {
		return err
	}
	if err := qat.Train(ctx, prepared, set); err != nil || qat.Rank() > 0 {
		return err
	}
	converted, err := qat.Convert(prepared)
	if err != nil {
		return err
	}
	return converted.Save(out)
}
