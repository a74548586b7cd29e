package prepare_test

import (
	"fmt"
	"log"

	"github.com/qatkit/qatkit/nn"
	"github.com/qatkit/qatkit/prepare"
)

func Example() {
	g, err := nn.Trace(nn.Sequential(
		nn.Named("conv", nn.Conv2d(1, 8, 3)), nn.BatchNorm2d(8), nn.ReLU(),
		nn.Named("flatten", nn.Flatten()), nn.Named("fc", nn.Linear(8*26*26, 10)),
	))
	if err != nil {
		log.Fatal(err)
	}
	g, err = prepare.Graph(g, prepare.Config{Layers: []prepare.Rule{{Type: "linear", Weights: prepare.Quantizer{Bits: 4}}}})
	if err != nil {
		log.Fatal(err)
	}
	for _, n := range g.Nodes {
		if o := n.Observer; o != nil {
			fmt.Printf("%s (%s): %d bits, %s\n", n.Inputs[0].Name, n.Inputs[0].Kind(), o.Bits, o.Kind)
		}
	}
	// Output:
	// x (input): 8 bits, moving_average
	// conv.weight (param): 8 bits, min_max
	// conv (conv_bn_relu): 8 bits, moving_average
	// fc.weight (param): 4 bits, learned
}
