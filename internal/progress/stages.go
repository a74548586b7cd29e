package progress

import "io"

// Stages shows a bar for each stage of some work in turn.
type Stages struct {
	w    io.Writer
	name string
	done int
	bar  *Bar
}

// NewStages shows nothing until a stage is set.
func NewStages(w io.Writer) *Stages { return &Stages{w: w, bar: New(io.Discard, "", 0)} }

// Set says how far a stage has come. One that goes back has begun again.
func (s *Stages) Set(name string, done, total int) {
	if name != s.name || done < s.done {
		s.bar.Close()
		s.bar = New(s.w, name, total)
	}
	s.name, s.done = name, done
	s.bar.Set(min(done, total), "")
}

// Close takes the last bar off the screen.
func (s *Stages) Close() { s.bar.Close() }
