package geometry

import (
	"fmt"

	"github.com/qatkit/qatkit/graph"
)

// Indexing says where the result of an operation with computed indices lies in its table. All are row-major.
type Indexing struct {
	// Width is how many values in a row are copied together.
	Width int

	op             graph.Op
	table, indices []int
	axis           int
}

// IndexingOf takes shapes that fit the node.
func IndexingOf(n *graph.Node, table, indices []int) *Indexing {
	x := &Indexing{op: n.Op, table: table, indices: indices, axis: (n.Axis + len(table)) % len(table)}
	x.Width = graph.Elements(table[x.axis+1:])
	return x
}

// Each visits the start in the table of each run of the result, in order, up to an index that is out of range.
func (x *Indexing) Each(indices []int64, visit func(source int)) error {
	for block := range graph.Elements(x.table[:x.axis]) {
		for _, index := range indices {
			row, err := resolve(index, x.table[x.axis])
			if err != nil {
				return err
			}
			visit((block*x.table[x.axis] + row) * x.Width)
		}
	}
	return nil
}

func resolve(index int64, rows int) (int, error) {
	switch {
	case index < int64(-rows) || index >= int64(rows):
		return 0, fmt.Errorf("the index %d is outside its table of %d entries", index, rows)
	case index < 0:
		return int(index) + rows, nil
	}
	return int(index), nil
}
