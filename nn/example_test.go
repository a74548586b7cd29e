package nn_test

import (
	"fmt"
	"log"

	"gorgonia.org/tensor"

	"github.com/qatkit/qatkit/nn"
)

// Block is a module of one's own: layers in fields, and a Forward method.
type Block struct{ Conv, BN *nn.Layer }

func (b *Block) Forward(x *nn.Value) *nn.Value {
	return x.Apply(b.Conv, b.BN).Add(x).ReLU()
}

func Example() {
	model := nn.Sequential(
		nn.Named("block", &Block{nn.Conv2d(8, 8, 3, nn.Padding(1), nn.Bias(false)), nn.BatchNorm2d(8)}),
		nn.Named("pool", nn.MaxPool2d(2)),
	)
	g, err := nn.Trace(model)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Print(g)
	// Output:
	// x           Input()
	// block.conv  Conv2d(x)
	// block.bn    BatchNorm2d(block.conv)
	// block.add   Add(block.bn, x)
	// block.relu  ReLU(block.add)
	// pool        MaxPool2d(block.relu)
	// y           Output(pool)
}

func ExampleFromTensor() {
	conv := nn.Conv1d(1, 1, 2, nn.SamePadding(), nn.Bias(false))
	copy(conv.Weight.Tensor().Float32s(), []float32{1, 10})
	x := tensor.New(tensor.WithShape(1, 1, 4), tensor.WithBacking([]float32{1, 2, 3, -4}))

	c := conv.Forward(nn.FromTensor(x)) // nothing has run yet
	y, err := c.ReLU().Tensor()         // one kernel does both
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(y.Float32s())
	// Output: [21 32 0 0]
}

func ExampleKeyedSequential() {
	model := nn.KeyedSequential(
		nn.Keyed(nn.Conv1d(3, 8, 5), nn.Keys{"sensors.imu"}, nn.Keys{"features"}).Named("encoder"),
		nn.Keyed(nn.GlobalAvgPool1d(), nn.Keys{"features"}, nn.Keys{"out.summary"}),
	).Select("out.summary")

	d := nn.Dict{"sensors": nn.Dict{"imu": tensor.New(tensor.Of(tensor.Float32), tensor.WithShape(2, 3, 50))}}
	if err := model.Run(d, d); err != nil {
		log.Fatal(err)
	}
	summary, err := d.Get("out.summary")
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(summary.Shape())
	fmt.Println(model.Run(d, nn.Dict{}))
	// Output:
	// (2, 8, 1)
	// the key "sensors.imu" is missing; the dictionary has []
}
