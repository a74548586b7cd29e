package pass

import (
	"fmt"
	"unsafe"

	"github.com/qatkit/qatkit/internal/rawbytes"
	"github.com/qatkit/qatkit/kernels"
)

// Grain is the number of elements in one task. It takes a few microseconds: long beside the cost of
// handing it out, and short enough for assembly, which cannot be preempted.
const Grain = 16 << 10

// maxSerialTasks is the most tasks that the caller runs alone, since waking other threads would cost more than it
// saves.
const maxSerialTasks = 2

// Part is the share of a job that one task does.
type Part struct {
	Lo, Hi int
	team   *kernels.Team
	thread int
}

// Thread gives the index of the thread that does the part.
func (p Part) Thread() int { return p.thread }

// Runner splits one job after another over a team. The arguments of a job are kept in Job, because a
// closure that held them would be allocated on every call.
type Runner[J any] struct {
	Job J

	team         *kernels.Team
	task         func(thread, index int)
	body         func(*J, Part)
	total, grain int
}

// NewRunner gives a runner for a team, or for the calling goroutine alone if that is nil.
func NewRunner[J any](team *kernels.Team) *Runner[J] {
	if team == nil {
		team = kernels.NewTeam(1)
	}
	r := &Runner[J]{team: team}
	r.task = func(thread, index int) {
		lo := index * r.grain
		r.body(&r.Job, Part{lo, lo + min(r.grain, r.total-lo), r.team, thread})
	}
	return r
}

// Split calls body on parts of [0, total) that are grain long, and then clears Job so that its buffers can be
// collected.
func (r *Runner[J]) Split(total, grain int, body func(*J, Part)) {
	r.body, r.total, r.grain = body, total, grain
	if tasks := ceilDiv(total, grain); tasks > maxSerialTasks || grain == 1 {
		r.team.Run(tasks, r.task)
	} else {
		for i := range tasks {
			r.task(0, i)
		}
	}
	var none J
	r.Job = none
}

func ceilDiv(a, b int) int { return (a + b - 1) / b }

// Scratch gives two buffers of the part's thread, valid until its next call.
func Scratch[A, B kernels.Number](p Part, as, bs int) ([]A, []B) {
	const cacheLine = 64
	first := ceilDiv(as*int(unsafe.Sizeof(A(0))), cacheLine) * cacheLine
	block := p.team.Scratch(p.thread, first+bs*int(unsafe.Sizeof(B(0))))
	return rawbytes.View[A](block[:first])[:as], rawbytes.View[B](block[first:])
}

// Floats is Scratch for one buffer of floats.
func (p Part) Floats(count int) []float32 {
	floats, _ := Scratch[float32, uint8](p, count, 0)
	return floats
}

// CheckLengths panics unless every length is want. A wrong length is a bug in the caller, and assembly would
// run past the buffer.
func CheckLengths(want int, lengths ...int) {
	for _, length := range lengths {
		if length != want {
			panic(fmt.Sprintf("kernels: a buffer has %d elements instead of %d", length, want))
		}
	}
}

const intSize = int(unsafe.Sizeof(0))

// view is rawbytes.View for the types that no tensor has.
func view[T int | float64](scratch []byte) []T {
	return unsafe.Slice((*T)(unsafe.Pointer(unsafe.SliceData(scratch))), len(scratch)/int(unsafe.Sizeof(T(0))))
}

// Loop is a Runner whose job is a closure: a parallel for.
type Loop struct{ *Runner[func(Part)] }

// NewLoop gives a loop on a team.
func NewLoop(team *kernels.Team) Loop { return Loop{NewRunner[func(Part)](team)} }

// For calls body on parts of [0, total) that are grain long.
func (l Loop) For(total, grain int, body func(Part)) {
	l.Job = body
	l.Split(total, grain, func(body *func(Part), p Part) { (*body)(p) })
}

// Repeat fills dst with copies of a pattern.
func Repeat[T any](dst, pattern []T) {
	for done := copy(dst, pattern); done < len(dst); done *= 2 {
		copy(dst[done:], dst[:done])
	}
}
