package autograd

import (
	"errors"
	"slices"
)

// Loss is the last stage of a tape.
type Loss struct {
	// Forward reads the outputs of the plan, and Backward adds to their gradients.
	Forward, Backward func() error
}

// Stages gives the forward and backward functions of a training plan and its loss, for package tape. afterBackward,
// unless nil, is called after the backward pass of each unit.
func (p *Plan) Stages(loss Loss, afterBackward func(*Unit) error) ([]Stage, error) {
	var stages []Stage
	index, read, learns := map[*Unit]int{}, map[int]bool{}, false
	for i, u := range p.Units {
		s := Stage{Name: u.Node.Name, Learns: len(u.Params) > 0, Forward: u.Forward, Backward: func() error {
			if u.Backward(); afterBackward == nil {
				return nil
			}
			return afterBackward(u)
		}}
		for _, in := range u.In {
			if earlier, made := index[in.Unit]; made {
				s.Reads, read[earlier] = append(s.Reads, earlier), true
			}
		}
		slices.Sort(s.Reads)
		s.Reads = slices.Compact(s.Reads)
		stages, index[u], learns = append(stages, s), i, learns || s.Learns
	}
	if !learns {
		return nil, errors.New("the model has no trainable parameter")
	}
	// Reading every unit that no other reads puts the loss after all forward work, and before all backward work.
	last := Stage{Name: "loss", Forward: loss.Forward, Backward: loss.Backward}
	for i := range stages {
		if !read[i] {
			last.Reads = append(last.Reads, i)
		}
	}
	return append(stages, last), nil
}

// Stage is one node of a tape: a fused layer or, last of all, the loss.
type Stage struct {
	Name string
	// Reads lists the earlier stages whose results it takes, each once.
	Reads []int
	// Learns is set if it has parameters.
	Learns            bool
	Forward, Backward func() error
}
