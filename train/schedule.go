package train

import "math"

// Clock is the position in a run.
type Clock struct {
	// Step counts the optimizer steps taken, of Steps in all.
	Step, Steps int
	// Epoch counts the passes over the data that are complete, of Epochs in all.
	Epoch, Epochs int
}

// Schedule gives the factor on the learning rate for the next step, as in LambdaLR. It must be a pure function, so that a
// resumed run repeats it.
type Schedule func(Clock) float64

// Constant keeps the learning rate.
func Constant() Schedule { return func(Clock) float64 { return 1 } }

// Cosine is cosine annealing to zero, updated at every step.
func Cosine() Schedule {
	return func(c Clock) float64 { return (1 + math.Cos(math.Pi*float64(c.Step)/float64(c.Steps))) / 2 }
}

// StepDecay multiplies the learning rate by factor every so many epochs, like StepLR.
func StepDecay(epochs int, factor float64) Schedule {
	return func(c Clock) float64 { return math.Pow(factor, math.Floor(float64(c.Epoch)/float64(epochs))) }
}

// Warmup raises the learning rate linearly over a fraction of the run, and follows another schedule over the rest.
func Warmup(share float64, then Schedule) Schedule {
	return func(c Clock) float64 {
		ramp := int(share * float64(c.Steps))
		if c.Step < ramp {
			return float64(c.Step+1) / float64(ramp+1)
		}
		c.Step, c.Steps = c.Step-ramp, c.Steps-ramp
		return then(c)
	}
}
