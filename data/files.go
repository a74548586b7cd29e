package data

import (
	"cmp"
	"fmt"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/internal/progress"
)

// fileSet holds only paths and labels, and decodes the files that are asked for.
type fileSet struct {
	samples []fileSample
	fields  []Field
	// A target is read by target if that is set, and is otherwise a label.
	input, target decoder
}

type fileSample struct {
	input, target string
	label         float32
}

func newFileSet(paths []string, m *medium, o options) (*fileSet, error) {
	settings, input, err := m.input(o)
	if err != nil {
		return nil, err
	}
	s := &fileSet{fields: []Field{{Name: inputName, Shape: settings.Shape(), Settings: settings}}, input: input}
	for _, path := range paths {
		s.samples = append(s.samples, fileSample{input: path})
	}
	return s, nil
}

func (s *fileSet) Len() int        { return len(s.samples) }
func (s *fileSet) Fields() []Field { return s.fields }

func (s *fileSet) Read(dst []float32, field int, indices []int) error {
	if s.fields[field].Target && s.target == nil {
		for i, index := range indices {
			dst[i] = s.samples[index].label
		}
		return nil
	}
	size := graph.Elements(s.fields[field].Shape)
	err := inParallel(len(indices), func(i int) error { return s.decode(dst[i*size:][:size], field, s.samples[indices[i]]) })
	if err != nil && s.Len() > 1 {
		return fmt.Errorf("%w; mend or remove the file, or leave it out with --skip-broken", err)
	}
	return err
}

// decode reads the file of a field, if it has one.
func (s *fileSet) decode(dst []float32, field int, sample fileSample) error {
	switch {
	case !s.fields[field].Target:
		return s.input(dst, sample.input)
	case s.target != nil:
		return s.target(dst, sample.target)
	}
	return nil
}

// dropBroken reads every sample, and keeps those that could be read.
func (s *fileSet) dropBroken(o options) error {
	const atOnce, mostNamed = 64, 10
	bar := progress.New(o.notes, "check files", s.Len())
	defer bar.Close()
	var kept []fileSample
	var broken []error
	for chunk := range slices.Chunk(s.samples, atOnce) {
		errs := make([]error, len(chunk))
		if err := inParallel(len(chunk), func(i int) error {
			for field, f := range s.fields {
				errs[i] = cmp.Or(errs[i], s.decode(make([]float32, graph.Elements(f.Shape)), field, chunk[i]))
			}
			return o.skipping.Err()
		}); err != nil {
			return err
		}
		for i, err := range errs {
			if err == nil {
				kept = append(kept, chunk[i])
			} else if broken = append(broken, err); len(broken) <= mostNamed {
				bar.Printf("skipped %v", err)
			}
		}
		bar.Set(len(kept)+len(broken), "")
	}
	if len(kept) == 0 {
		return fmt.Errorf("none of its %d samples can be read: %w", s.Len(), broken[0])
	}
	if len(broken) > 0 {
		bar.Printf("%d of %d samples are broken, and left out", len(broken), s.Len())
	}
	s.samples = kept
	return nil
}

// inParallel gives the error of the first job that has one, however the jobs were scheduled.
func inParallel(jobs int, run func(job int) error) error {
	errs := make([]error, jobs)
	var next atomic.Int64
	var workers sync.WaitGroup
	for range min(jobs, runtime.GOMAXPROCS(0)) {
		workers.Go(func() {
			for job := int(next.Add(1)) - 1; job < jobs; job = int(next.Add(1)) - 1 {
				errs[job] = run(job)
			}
		})
	}
	workers.Wait()
	return cmp.Or(errs...)
}
