package infer

import (
	"context"
	"errors"

	"github.com/qatkit/qatkit/engine"
	"github.com/qatkit/qatkit/internal/memory"
)

// ErrMemory is the cause of a run that was refused, since it needs more than MemoryLimit or than the process can get now.
var ErrMemory = memory.ErrMemory

// InputError says that the fault lies with what a model was given: a tensor's shape, size or values, an image, a sound
// or a row. A service answers it as a bad request. Any other error is the program's, the model's or the context's.
type InputError struct{ Err error }

func (e *InputError) Error() string { return e.Err.Error() }

// Unwrap gives the cause.
func (e *InputError) Unwrap() error { return e.Err }

// run marks the errors of the engine that are the input's. Those are all but two, since the model was checked when it was loaded.
func (m *Model) run(ctx context.Context, outputs, inputs []engine.Tensor) error {
	err := m.engine.Run(ctx, outputs, inputs)
	if err == nil || errors.Is(err, engine.ErrSharedMemory) || errors.Is(err, ctx.Err()) {
		return err
	}
	return &InputError{err}
}
