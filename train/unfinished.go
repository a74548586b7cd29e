package train

import (
	"errors"
	"fmt"
	"io/fs"
	"os"

	"github.com/qatkit/qatkit/internal/atomicfile"
	"github.com/qatkit/qatkit/modelfile"
)

// UnfinishedSuffix is appended to Loop.Checkpoint while a run must not yet replace the model at that path.
const UnfinishedSuffix = ".unfinished"

// Unfinished reports whether a file holds a run that has not ended, and gives its last Progress.
func Unfinished(f *modelfile.File) (last Progress, is bool) {
	var saved record
	if f == nil || getRecord(f, keyRun, &saved) != nil {
		return last, false
	}
	return saved.Last, !saved.Finished
}

// findCheckpoint chooses where the run is kept until it ends, and gives the file to go on from, or nil.
func (r *run) findCheckpoint() (*modelfile.File, error) {
	if r.file = r.Checkpoint; !r.writes() {
		return nil, nil
	}
	path := r.Checkpoint
	if err := atomicfile.Check(path); err != nil || atomicfile.IsStream(path) {
		return nil, err
	}
	beside := path + UnfinishedSuffix
	if _, err := os.Stat(beside); err == nil {
		path = beside
	} else if info, err := os.Stat(path); errors.Is(err, fs.ErrNotExist) || err == nil && info.Size() == 0 {
		return nil, nil
	}
	f, err := modelfile.LoadFile(path)
	last, unfinished := Unfinished(f)
	switch r.file = path; {
	case r.Resume:
		return f, err
	case unfinished && last.Step > 0:
		return nil, fmt.Errorf("%s holds a run that stopped after step %d of %d; go on with --resume, or Resume in Go, or delete the file to start over", path, last.Step, last.Steps)
	case !unfinished && path == beside:
		return nil, fmt.Errorf("%s is in the way of the run's checkpoints; move it", path)
	case !unfinished:
		r.file = beside
	}
	return nil, nil
}

// saveFinished puts the trained model in its place, and then removes the run from beside it.
func (r *run) saveFinished(f *modelfile.File) error {
	if err := f.Save(r.Checkpoint); err != nil || r.file == r.Checkpoint {
		return err
	}
	if err := os.Remove(r.file); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("%s is trained, but its run is left over: %w", r.Checkpoint, err)
	}
	return nil
}
