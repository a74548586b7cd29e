package train

import "math"

// Clock says how far a run has come.
type Clock struct {
	// Step counts the optimizer steps taken, of Steps in all.
	Step, Steps int
	// Epoch counts the passes over the data that are complete, of Epochs in all.
	Epoch, Epochs int
}

// Schedule gives the share of the learning rate with which the next step is taken. It must depend on
// its argument alone, so that a resumed run goes on as it would have.
type Schedule func(Clock) float64

// Constant keeps the rate.
func Constant() Schedule { return func(Clock) float64 { return 1 } }

// Cosine lowers the rate to zero along half a cosine, a little at every step.
func Cosine() Schedule {
	return func(c Clock) float64 { return (1 + math.Cos(math.Pi*float64(c.Step)/float64(c.Steps))) / 2 }
}

// StepDecay multiplies the rate by factor whenever that many epochs have passed.
func StepDecay(epochs int, factor float64) Schedule {
	return func(c Clock) float64 { return math.Pow(factor, math.Floor(float64(c.Epoch)/float64(epochs))) }
}

// Warmup raises the rate in a straight line over a share of the run, and then follows another
// schedule over the steps that are left.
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
