// Package passes holds the passes that training makes over activations, gradients and weights.
//
// Every tensor has its channels last. A pass takes its per-channel operands as slices of one
// length, which is 1 for a pass that treats all values alike. Sums are split and joined in an order
// that depends only on the sizes and the number of threads, so they are the same on every run and
// every instruction set.
package passes

import (
	"fmt"

	"github.com/qatkit/qatkit/kernels"
	"github.com/qatkit/qatkit/kernels/pass"
	"github.com/qatkit/qatkit/kernels/training"
)

const (
	// lanes is the length of the widest vector of floats.
	lanes = 16
	// minWidth is the shortest row, and maxWidth the longest that is made only to fill vectors.
	minWidth, maxWidth = 64, 2048
	// tasksPerThread allows some load balancing. Each task adds partial sums to reduce.
	tasksPerThread = 2
	// maxRowsPerTask keeps float32 sums accurate; they are joined in float64.
	maxRowsPerTask = 1 << 12
	// blockSize is how many values a kernel gets at once. They stay in the first-level cache, for
	// a kernel that walks down columns and for a second kernel after the first.
	blockSize = 1 << 11
	// minBlockRows spreads the cost of loading and storing sums.
	minBlockRows = 4
)

// Passes runs passes on a team, for one goroutine at a time. Once warm it allocates nothing. Its
// methods panic on a slice of the wrong length.
type Passes struct {
	team    *kernels.Team
	kernels *training.Kernels
	loop    pass.Loop
	task    func(pass.Part)

	job  job
	body func(*job, block)
	// A row is a whole number of pixels, so that kernels run on full vectors whatever the channels.
	total, channels, width, tasks int
	widened, partial              []float32
	pooling                       poolJob
}

// job holds the arguments of the pass that is running.
type job struct {
	*training.Kernels
	dst, src, weights []float32
	codes, others     []uint8
	signed            []int8
	marks             []int16
	scalars           [4]float32
	zero              int32
	// columns holds the per-channel operands.
	columns     columns
	initialSums []float32
}

type columns = [9][]float32

// block is the rows of width values from lo up to hi, and the sums of its task.
type block struct {
	lo, hi, rows, width int
	sums                [4][]float32
}

// New gives the passes for an instruction set that is available.
func New(isa kernels.ISA, team *kernels.Team) *Passes {
	s := &Passes{team: team, kernels: training.KernelsFor(isa), loop: pass.NewLoop(team)}
	s.task, s.pooling.task = s.runTask, s.runPoolTask
	return s
}

// run calls body on blocks that cover total values.
func (s *Passes) run(total, channels int, j job, body func(*job, block)) {
	if total%channels != 0 {
		panic(fmt.Sprintf("passes: %d values do not fill %d channels", total, channels))
	}
	s.total, s.channels, s.width = total, channels, rowWidth(channels)
	rows := (total + s.width - 1) / s.width
	s.tasks = max(min(total/pass.Grain, rows, s.taskLimit()), 1+rows/maxRowsPerTask)
	s.widened = grown(s.widened, len(j.columns)*s.stride())
	s.partial = grown(s.partial, s.tasks*len(j.initialSums)*s.stride())
	for i, column := range j.columns {
		if column != nil {
			pass.CheckLengths(channels, len(column))
			j.columns[i] = s.widened[i*s.stride():][:s.width]
			pass.Repeat(j.columns[i], column)
		}
	}
	j.Kernels = s.kernels
	s.job, s.body = j, body
	s.loop.For(s.tasks, 1, s.task)
}

func (s *Passes) taskLimit() int {
	if threads := s.team.Threads(); threads > 1 {
		return tasksPerThread * threads
	}
	return 1
}

func rowWidth(channels int) int {
	unit := channels
	for unit%lanes != 0 && 2*unit <= maxWidth {
		unit *= 2
	}
	return (minWidth + unit - 1) / unit * unit
}

// stride starts every row of operands or sums on a cache line.
func (s *Passes) stride() int { return (s.width + lanes - 1) / lanes * lanes }

// sums gives one task's row of a sum.
func (s *Passes) sums(task, sum int) []float32 {
	return s.partial[(task*len(s.job.initialSums)+sum)*s.stride():][:s.width]
}

func (s *Passes) runTask(part pass.Part) {
	task, b := part.Lo, block{width: s.width}
	for i := range s.job.initialSums {
		b.sums[i] = s.sums(task, i)
		pass.Repeat(b.sums[i], s.job.initialSums[i:i+1])
	}
	rows, step := s.total/s.width, max(blockSize/s.width, minBlockRows)
	row, end := splitPoint(rows, task, s.tasks), splitPoint(rows, task+1, s.tasks)
	for ; row < end; row += step {
		b.rows = min(step, end-row)
		b.lo, b.hi = row*s.width, (row+b.rows)*s.width
		s.body(&s.job, b)
	}
	if rest := s.total - rows*s.width; rest > 0 && task == s.tasks-1 {
		b.lo, b.hi, b.rows, b.width = s.total-rest, s.total, 1, rest
		s.body(&s.job, b)
	}
}

// splitPoint gives the start of part i of n.
func splitPoint(total, i, n int) int { return int(int64(total) * int64(i) / int64(n)) }

// reduceSums adds up one sum of the last pass, by channel.
func (s *Passes) reduceSums(totals []float64, sum int) {
	clear(totals)
	for task := range s.tasks {
		for row := s.sums(task, sum); len(row) > 0; row = row[len(totals):] {
			for c, v := range row[:len(totals)] {
				totals[c] += float64(v)
			}
		}
	}
}

func grown(s []float32, length int) []float32 {
	if len(s) < length {
		return kernels.Aligned[float32](length)
	}
	return s
}
