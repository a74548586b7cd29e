package observers_test

import (
	"fmt"
	"log"
	"math"

	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/observers"
)

func Example() {
	state := &graph.Observer{Kind: observers.MinMax, Bits: 2}
	o, err := observers.New(state)
	if err != nil {
		log.Fatal(err)
	}
	x := []float32{-1, 0.4, 1.3, 2}
	if err := o.Update(x); err != nil {
		log.Fatal(err)
	}
	if err := o.FakeQuantize(x, x); err != nil {
		log.Fatal(err)
	}
	fmt.Println(state.Scales, state.Zero, x)
	// Output: [1] 1 [-1 0 1 2]
}

// sigmas covers a multiple of the root mean square of all values seen.
type sigmas float64

func newSigmas(s observers.Settings) (observers.Statistic, error) {
	return sigmas(s.Options["count"]), nil
}

func (sigmas) Needs() observers.Need { return observers.Values }
func (sigmas) Memory() int           { return 2 }

func (s sigmas) Update(memory []float64, b observers.Batch) (lo, hi float32) {
	for _, v := range b.Values {
		memory[0]++
		memory[1] += float64(v) * float64(v)
	}
	reach := float32(float64(s) * math.Sqrt(memory[1]/memory[0]))
	return -reach, reach
}

var errRegister = observers.Register("sigmas", map[string]float64{"count": 3}, newSigmas)

func ExampleRegister() {
	if errRegister != nil {
		log.Fatal(errRegister)
	}
	state := &graph.Observer{Kind: "sigmas", Bits: 2}
	o, err := observers.New(state)
	if err != nil {
		log.Fatal(err)
	}
	if err := o.Update([]float32{-2, 2}); err != nil {
		log.Fatal(err)
	}
	fmt.Println(state.Scales)
	// Output: [4]
}
