package autograd

import (
	"errors"
	"slices"

	"github.com/qatkit/qatkit/kernels/geometry"
)

// embedding looks up rows of a quantized table. It holds the table as a linear layer holds its weights, a row to a
// column, so that one quantizer serves both, and a tied layer shares it.
type embedding struct {
	*Unit
	*weights
	indexing *geometry.Indexing
	// rows has the row of each index, in the order of memory.
	rows []int
}

func newEmbedding(u *Unit) (layer, error) {
	e := &embedding{Unit: u, weights: u.model.weightsOf[u.Node]}
	if e.quantizer == nil {
		return nil, errors.New("its table is not quantized; prepare the model again")
	}
	e.indexing = geometry.IndexingOf(u.Node, []int{e.conv.Out, e.conv.In}, u.In[0].Shape)
	u.dependOn(e.master)
	u.dependOn(u.model.scaleOf[e.quantizer.observe.Observer])
	return e, nil
}

// each visits every row that is looked up, with the place of its first value in the result and the distance between its values.
func (e *embedding) each(visit func(row, start, stride int)) {
	channels := 1
	if shape := e.In[0].Shape; len(shape) > 1 {
		channels = shape[1]
	}
	for i, row := range e.rows {
		visit(row, i/channels*channels*e.conv.In+i%channels, channels)
	}
}

func (e *embedding) Forward() error {
	q, packed := e.quantizer, &e.packed[Training] // both modes read the quantizer's own codes
	if packed.version != e.model.version {
		if err := q.quantize(e.Unit); err != nil {
			return err
		}
		packed.version = e.model.version
	}
	e.rows = e.rows[:0]
	if err := e.indexing.Each(asIntegers(e.In[0].floats.data)[:e.In[0].Size()], func(source int) { e.rows = append(e.rows, source/e.conv.In) }); err != nil {
		return err
	}
	y := e.Out.allocFloats()
	e.each(func(row, start, stride int) {
		for i := range e.conv.In {
			y[start+i*stride] = float32(q.codes[i*e.conv.Out+row]) * q.codeScales[row]
		}
	})
	return nil
}

func (e *embedding) Backward(gradient *buffer[float32]) {
	m := e.model
	table := m.tempFloats(len(e.master.Values))
	defer table.release(&m.memory)
	clear(table.data)
	e.each(func(row, start, stride int) {
		if !slices.Contains(e.Node.Dims, row) {
			for i := range e.conv.In {
				table.data[i*e.conv.Out+row] += gradient.data[start+i*stride]
			}
		}
	})
	if e.quantizer.backward(table.data, &norm{}); e.master.Trainable() {
		m.addTo(e.master.Gradient(), table.data)
	}
}
