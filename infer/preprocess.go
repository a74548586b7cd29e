package infer

import (
	"errors"
	"fmt"
	"image"
	"slices"
	"time"

	"github.com/qatkit/qatkit/engine"
	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/preprocess"
)

// frontEnds holds the settings that a model carries. An error is no fault until the model is given that kind of input.
type frontEnds struct {
	images                     preprocess.Settings
	sound                      *preprocess.Sound
	table                      *preprocess.Table
	noImages, noSound, noTable error
}

func frontEndsOf(g *graph.Graph) (f frontEnds) {
	f.images, f.noImages = preprocess.ForModel(g)
	if f.sound, f.noSound = preprocess.SoundOf(g); f.sound == nil && f.noSound == nil {
		f.noSound = errors.New("the model has no settings for sound; convert it with --sample-rate, or store a preprocess.Sound")
	}
	if f.table, f.noTable = preprocess.TableOf(g); f.table == nil && f.noTable == nil {
		f.noTable = errors.New("the model has no settings for tables; convert it with --columns, or store a preprocess.Table")
	}
	return f
}

// sample gives the batch of one that apply writes.
func (m *Model) sample(shape []int, apply func(dst []float32) error) (Tensor, error) {
	values := make([]float32, graph.Elements(shape))
	if err := apply(values); err != nil {
		return Tensor{}, &InputError{err}
	}
	return Tensor(m.engine.Inputs()[0].Encode(append([]int{1}, shape...), values)), nil
}

// Preprocess turns an image into a batch of one for a model with one input, by the settings saved in
// the model. Without any, it stretches the image to the input's nominal size, with values in [0, 1].
func (m *Model) Preprocess(img image.Image) (Tensor, error) {
	switch inputs := m.engine.Inputs(); {
	case len(inputs) != 1:
		return Tensor{}, fmt.Errorf("the model takes %q, not one image", names(inputs))
	case m.noImages != nil:
		return Tensor{}, m.noImages
	case img == nil:
		return Tensor{}, &InputError{errors.New("the image is nil")}
	}
	return m.sample(m.images.Shape(), func(dst []float32) error { return m.images.Apply(dst, img) })
}

// PreprocessSound is Preprocess for a clip of one channel, with values from −1 to 1 and a rate in Hz.
func (m *Model) PreprocessSound(sound []float32, rate int) (Tensor, error) {
	if m.noSound != nil {
		return Tensor{}, m.noSound
	}
	return m.sample(m.sound.Shape(), func(dst []float32) error { return m.sound.Apply(dst, sound, rate) })
}

// PreprocessRows is Preprocess for a row of readings, or the rows of a window, in the order of Columns.
func (m *Model) PreprocessRows(rows ...[]float32) (Tensor, error) {
	return preprocessRows(m, rows, preprocess.Table.Apply)
}

// PreprocessRows64 is PreprocessRows for float64, which a model needs if it standardizes readings such as timestamps.
func (m *Model) PreprocessRows64(rows ...[]float64) (Tensor, error) {
	return preprocessRows(m, rows, preprocess.Table.Apply64)
}

func preprocessRows[T any](m *Model, rows [][]T, apply func(t preprocess.Table, dst []float32, readings []T) error) (Tensor, error) {
	if m.noTable != nil {
		return Tensor{}, m.noTable
	}
	for i, row := range rows {
		if len(row) != len(m.table.Columns) {
			return Tensor{}, &InputError{fmt.Errorf("row %d has %d readings, but the model takes %q", i, len(row), m.table.Columns)}
		}
	}
	return m.sample(m.table.Shape(), func(dst []float32) error { return apply(*m.table, dst, slices.Concat(rows...)) })
}

// Columns returns the input columns of a tabular model, or nil.
func (m *Model) Columns() []string {
	if m.table == nil {
		return nil
	}
	return slices.Clone(m.table.Columns)
}

// Listener turns a stream of sound into inputs for a model. It is for one goroutine at a time.
type Listener struct {
	stream *preprocess.Stream
	port   engine.Port
	shape  []int
}

// Listen starts a mono stream with a sample rate in Hz. The first input comes after one clip's length of sound, and
// the next ones about every interval. Preprocessing is bit-identical to that in training.
func (m *Model) Listen(rate int, interval time.Duration) (*Listener, error) {
	if m.noSound != nil {
		return nil, m.noSound
	}
	stream, err := m.sound.Stream(rate, interval)
	if err != nil {
		return nil, &InputError{err}
	}
	return &Listener{stream, m.engine.Inputs()[0], append([]int{1}, m.sound.Shape()...)}, nil
}

// Feed takes a chunk of any size, and calls use with each completed clip and its end time.
// The tensor is read-only, and valid only during the call. Feed returns the first error from use.
func (l *Listener) Feed(chunk []float32, use func(x Tensor, end time.Duration) error) error {
	var failure error
	err := l.stream.Feed(chunk, func(sample []float32, end time.Duration) error {
		failure = use(Tensor(l.port.Encode(l.shape, sample)), end)
		return failure
	})
	if err != nil && failure == nil {
		return &InputError{err}
	}
	return failure
}
