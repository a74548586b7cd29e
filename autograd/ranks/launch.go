package ranks

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"runtime"
	"strconv"
	"sync"

	"github.com/qatkit/qatkit/internal/cores"
	"github.com/qatkit/qatkit/internal/memory"
)

// setting names the MPI library to load, or is "off" for a process that is to ignore its launcher.
const setting = "QAT_MPI"

// launcher is a program that starts ranks, known by the variables that it sets.
type launcher struct {
	rank, size, localSize string
	libraries             []string
}

var (
	openMPI = []string{"libmpi.so.40"}
	mpich   = []string{"libmpi.so.12", "libmpich.so.12", "libmpi_abi.so.1"}

	launchers = []launcher{
		{"OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_LOCAL_SIZE", openMPI},
		{"PMI_RANK", "PMI_SIZE", "MPI_LOCALNRANKS", mpich},
		{"PMIX_RANK", slurmSize, "", append(openMPI, mpich...)},
	}
)

// slurmSize is set by srun, and not in the script that sbatch runs.
const slurmSize = "SLURM_STEP_NUM_TASKS"

// launch is what a launcher has told this process. Its localSize is 0 if it was not told.
type launch struct {
	rank, size, localSize int
	libraries             []string
	// problem says why a process that was numbered cannot join the others.
	problem string
}

// launched has a size of 1 for a process that is on its own.
func launched() launch {
	number := func(variable string) int {
		n, _ := strconv.Atoi(os.Getenv(variable))
		return max(n, 0)
	}
	chosen := os.Getenv(setting)
	if chosen == "off" {
		return launch{size: 1}
	}
	for _, l := range launchers {
		if os.Getenv(l.rank) == "" && (l.size == slurmSize || os.Getenv(l.size) == "") {
			continue
		}
		if number(l.rank) >= number(l.size) {
			return launch{size: 1, problem: fmt.Sprintf("%s is %q, but %s is %q", l.rank, os.Getenv(l.rank), l.size, os.Getenv(l.size))}
		}
		if chosen != "" {
			l.libraries = []string{chosen}
		}
		return launch{rank: number(l.rank), size: number(l.size), localSize: number(l.localSize), libraries: l.libraries}
	}
	if tasks := number(slurmSize); tasks > 1 {
		return launch{size: 1, problem: fmt.Sprintf("srun started %d tasks without MPI", tasks)}
	}
	return launch{size: 1}
}

// Rank gives the rank of this process, without joining the job.
func Rank() int { return launched().rank }

// neighbours counts the ranks on the machine of this name, since not every launcher tells.
func (g *Group) neighbours(machine string) (count int) {
	Gather(g, []byte(machine), func(other []byte) {
		if string(other) == machine {
			count++
		}
	})
	return count
}

// Threads gives this rank's share of the machine's processors. Idle is how many more it would be if its launcher had not
// bound it to a few.
func Threads() (threads, idle int) {
	l := launched()
	if l.size == 1 || l.localSize == 0 {
		return cores.Count(), 0
	}
	share := max(max(launcherCPUs(), runtime.NumCPU())/l.localSize, 1)
	return min(share, cores.Count()), max(share-runtime.NumCPU(), 0)
}

// world is the job that this process was started in. MPI starts and ends once in a process.
var world struct {
	sync.Mutex
	group *Group
	end   func() error
	users int
	ended bool
}

// Join gives the group of this process, which is nil unless a launcher started it beside others. MPI ends when the
// last caller leaves.
func Join() (g *Group, leave func() error, err error) {
	l := launched()
	if l.problem != "" {
		return nil, nil, fmt.Errorf("a launcher numbered this process, but it cannot join the others: %s; start it with mpirun, "+
			"or srun --mpi=pmix or --mpi=pmi2. If each process is meant to train on its own, set %s=off", l.problem, setting)
	}
	if l.size == 1 {
		return nil, func() error { return nil }, nil
	}
	world.Lock()
	defer world.Unlock()
	if world.ended {
		return nil, nil, errors.New("MPI ended with this program's first run; to train several times, call qat.Join before the first")
	}
	if world.group == nil {
		if world.group, world.end, err = connect(l); err != nil {
			return nil, nil, fmt.Errorf("it was started as one of %d ranks, but %w", l.size, err)
		}
		machine, _ := os.Hostname()
		memory.Sharers.Store(int64(max(world.group.neighbours(machine), l.localSize)))
	}
	world.users++
	return world.group, sync.OnceValue(leaveWorld), nil
}

func leaveWorld() error {
	world.Lock()
	defer world.Unlock()
	if world.users--; world.users > 0 {
		return nil
	}
	world.ended = true
	world.group.exchange(leaving, nil, nil) // in case another rank is still at work
	return world.end()
}

type groupKey struct{}

// Run does work as one rank of the job, and gives all ranks the same outcome. Calls may nest.
func Run(ctx context.Context, work func(*Group) error) error {
	if g, found := ctx.Value(groupKey{}).(*Group); found {
		return g.Agree(work(g))
	}
	g, leave, err := Join()
	if err != nil {
		return err
	}
	return cmp.Or(g.Agree(work(g)), leave())
}

// Describe says how the job is laid out, and is empty for a process on its own.
func Describe() string {
	l := launched()
	if l.size == 1 {
		return ""
	}
	text := fmt.Sprintf("ranks: %d\n", l.size)
	if threads, idle := Threads(); idle > 0 {
		text += fmt.Sprintf("warning: the launcher has bound this rank to %d of the %d cores that it could have; give it --bind-to none\n", threads, threads+idle)
	}
	return text
}
