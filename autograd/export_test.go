package autograd

// Idle gives a tape of the same graph whose stages do nothing, so that running it costs only what gorgonia does.
func (t *Tape) Idle() (*Tape, error) {
	var stages []stage
	for _, s := range t.stages {
		s.forward, s.backward = func() error { return nil }, func() error { return nil }
		stages = append(stages, s)
	}
	return newTape(stages)
}
