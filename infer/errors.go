package infer

import (
	"context"
	"errors"

	"github.com/qatkit/qatkit/engine"
	"github.com/qatkit/qatkit/internal/memory"
)

// ErrMemory means that a run needs more memory than MemoryLimit allows, or than is available.
var ErrMemory = memory.ErrMemory

// InputError reports a bad input: a tensor's shape or values, an image, a sound or a row. A service should answer it
// as a bad request.
type InputError struct{ Err error }

func (e *InputError) Error() string { return e.Err.Error() }

// Unwrap returns the cause.
func (e *InputError) Unwrap() error { return e.Err }

// run wraps the engine's errors in InputError. The model was checked at load, so all but two are caused by the input.
func (m *Model) run(ctx context.Context, outputs, inputs []engine.Tensor) error {
	err := m.engine.Run(ctx, outputs, inputs)
	if err == nil || errors.Is(err, engine.ErrSharedMemory) || errors.Is(err, ctx.Err()) {
		return err
	}
	return &InputError{err}
}
