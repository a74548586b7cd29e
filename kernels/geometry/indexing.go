package geometry

import (
	"fmt"

	"github.com/qatkit/qatkit/graph"
)

// Indexing says where the result of an operation with computed indices lies in its table. All are row-major.
type Indexing struct {
	// Width is how many values in a row are copied together.
	Width int

	// The table is blocks of rows. A row is named by one index for each size in rows.
	blocks int
	rows   []int
	// shared says that every block reads all the indices, and not a part of its own.
	shared bool
	// columns is above 1 where each column of a row has indices of its own.
	columns int
}

// IndexingOf takes shapes that fit the node.
func IndexingOf(n *graph.Node, table, indices []int) *Indexing {
	axis, depth := (n.Axis+len(table))%len(table), 1
	if n.Op == graph.GatherND {
		depth = indices[len(indices)-1]
	}
	x := &Indexing{graph.Elements(table[axis+depth:]), graph.Elements(table[:axis]), table[axis:][:depth], n.Op == graph.Take || n.Op == graph.Embedding, 1}
	if n.Op == graph.GatherElements {
		x.Width, x.columns = 1, x.Width
	}
	return x
}

// Each visits the start in the table of each run of the result, in order, up to an index that is out of range.
func (x *Indexing) Each(indices []int64, visit func(source int)) error {
	for block := range x.blocks {
		own, column := indices, 0
		if count := len(indices) / x.blocks; !x.shared {
			own = indices[block*count:][:count]
		}
		for ; len(own) > 0; own = own[len(x.rows):] {
			row := block
			for i, rows := range x.rows {
				at, err := resolve(own[i], rows)
				if err != nil {
					return err
				}
				row = row*rows + at
			}
			visit((row*x.columns + column) * x.Width)
			if column++; column == x.columns {
				column = 0
			}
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
