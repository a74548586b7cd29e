package engine

import (
	"context"
	"errors"
	"fmt"
	"math"
	"runtime"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/quant"
)

func TestWarmRunAllocatesNothing(t *testing.T) {
	check := func(b *builder, batch int, options Options) {
		options.ISA = fastest()
		e, inputs := load(t, b.g, options), b.tensors(batch)
		outputs := run(t, e, inputs...)
		require.Zero(t, testing.AllocsPerRun(2, func() { _ = e.Run(t.Context(), outputs, inputs) }), b.g)
	}
	b := newBuilder(0)
	b.everyIntegerOperation()
	check(b, 5, Options{Threads: 1, groupBytes: 10_000})
	check(b, 5, Options{Threads: 2, taskBytes: 64})
	for seed := range uint64(30) {
		b = newBuilder(seed)
		b.random(false)
		check(b, 0, Options{Threads: 1})
	}
}

func TestSharedBetweenGoroutinesWithMixedShapes(t *testing.T) {
	b := newBuilder(0)
	x := b.conv(b.quantize(b.input(nil, 1, 3, 6, 6)), 8, 1, square(3, 1, 1))
	x = b.scaled(graph.Add, graph.Attrs{}, x, b.conv(x, 8, 8, square(3, 1, 1)))
	g := b.output(b.dequantize(x))
	alone, shared := load(t, g, Options{Threads: 1}), load(t, g, Options{ISA: fastest(), Threads: 2, taskBytes: 64})
	var inputs, want [][]Tensor
	for i := range maxSchedules + 4 {
		inputs = append(inputs, []Tensor{b.tensor(g.Nodes[0], []int{1 + i%3, 3, 2 + i, 5})})
		want = append(want, run(t, alone, inputs[i]...))
	}
	var all sync.WaitGroup
	for first := range 64 {
		all.Go(func() {
			outputs := make([]Tensor, 1)
			for turn := range 8 {
				i := (first + 7*turn) % len(inputs)
				assert.NoError(t, shared.Run(t.Context(), outputs, inputs[i]))
				assert.Equal(t, want[i], outputs)
				runtime.Gosched()
			}
		})
	}
	all.Wait()
	require.LessOrEqual(t, len(shared.idle.sessions), shared.idle.limit)
	require.Len(t, alone.idle.sessions[0].schedules, maxSchedules)
}

func TestArenaShrinksWhenItsShapeIsForgotten(t *testing.T) {
	b := newBuilder(0)
	g := b.output(b.dequantize(b.quantize(b.input(nil, 1, 8))))
	e := load(t, g, Options{})
	run(t, e, b.tensor(g.Nodes[0], []int{1, 100_000}))
	for size := range maxSchedules {
		requireReference(t, g, e, []Tensor{b.tensor(g.Nodes[0], []int{1, size + 1})})
	}
	require.Len(t, e.idle.sessions[0].arena, 64)
}

func TestNaNInputIsNamed(t *testing.T) {
	models := map[string]func(b *builder, x *graph.Node) *graph.Node{
		"quantized": func(b *builder, x *graph.Node) *graph.Node { return b.conv(b.quantize(x), 2, 1, square(1, 1, 0)) },
		"float":     func(b *builder, x *graph.Node) *graph.Node { return b.node(graph.Tanh, graph.Attrs{}, x) },
		"sliced": func(b *builder, x *graph.Node) *graph.Node {
			return b.quantize(b.node(graph.Slice, graph.Attrs{Spans: []graph.Span{{Axis: 1, End: 1, Step: 1}}}, x))
		},
	}
	for name, model := range models {
		b := newBuilder(0)
		e := load(t, b.output(model(b, b.input(nil, 1, 3, 3, 3))), Options{ISA: fastest(), groupBytes: 1})
		for at := range 2 * 27 {
			inputs := b.tensors(2)
			inputs[0].Floats[at] = math.Float32frombits(pick[uint32](b, 0x7f800001, 0xffc00000, 0xffffffff))
			want := fmt.Sprintf(`input "input0": the value at index %d is NaN`, at)
			require.ErrorContains(t, e.Run(t.Context(), make([]Tensor, 1), inputs), want, name)
			require.ErrorContains(t, e.Tap(t.Context(), inputs, func(string, Tensor) error { return errors.New("shown") }), want, name)
			inputs[0].Floats[at] = float32(math.Inf(pick(b, -1, 1)))
			run(t, e, inputs...)
		}
	}
}

func TestRawCodesMustBeInRange(t *testing.T) {
	b := newBuilder(0)
	x := b.input(&quant.Params{Scale: 1, Hi: 15}, 1, 2)
	x.Signed = true
	e := load(t, b.output(b.dequantize(x)), Options{})
	require.Equal(t, []float32{0, 15}, run(t, e, Tensor{Shape: []int{1, 2}, Int8s: []int8{-128, -113}})[0].Floats)
	err := e.Run(t.Context(), make([]Tensor, 1), []Tensor{{Shape: []int{1, 2}, Int8s: []int8{-128, -112}}})
	require.ErrorContains(t, err, "the code -112 at index 1 is outside the model's range [-128, -113]")
}

func TestTapStopsOnErrorOrCancellation(t *testing.T) {
	b := newBuilder(0)
	e, inputs, enough := load(t, b.digits(), Options{ISA: fastest()}), b.tensors(1), errors.New("enough")
	require.Equal(t, enough, e.Tap(t.Context(), inputs, func(string, Tensor) error { return enough }))
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	var seen []string
	err := e.Tap(ctx, inputs, func(node string, _ Tensor) error {
		if seen = append(seen, node); len(seen) == 2 {
			cancel()
		}
		return nil
	})
	require.ErrorIs(t, err, context.Canceled)
	require.Equal(t, []string{"input0", "quantize1"}, seen)
	require.ErrorIs(t, e.Run(ctx, make([]Tensor, 1), b.tensors(100)), context.Canceled)
	requireReference(t, b.g, e, inputs)
}

func BenchmarkDigits(t *testing.B) {
	for _, batch := range []int{1, 32} {
		for _, threads := range []int{1, 2} {
			t.Run(fmt.Sprintf("batch=%d/threads=%d", batch, threads), func(t *testing.B) {
				b := newBuilder(0)
				e, inputs := load(t, b.digits(), Options{ISA: fastest(), Threads: threads}), b.tensors(batch)
				outputs := run(t, e, inputs...)
				for t.Loop() {
					_ = e.Run(context.Background(), outputs, inputs)
				}
			})
		}
	}
}

// BenchmarkOverhead runs a model that does next to nothing.
func BenchmarkOverhead(t *testing.B) {
	b := newBuilder(0)
	e, inputs := load(t, b.output(b.quantize(b.input(nil, 1, 16))), Options{ISA: fastest()}), b.tensors(1)
	outputs := run(t, e, inputs...)
	for t.Loop() {
		_ = e.Run(context.Background(), outputs, inputs)
	}
}
