package graph

import (
	"fmt"
	"strings"
	"text/tabwriter"
)

// Kind names the operation of n together with what is fused into it: "conv_bn_relu".
func (n *Node) Kind() string {
	activation := "clip"
	switch {
	case n.Clip == nil:
		activation = ""
	case *n.Clip == *ReLU():
		activation = "relu"
	case *n.Clip == *ReLU6():
		activation = "relu6"
	}
	if n.Op == Clip {
		return activation
	}
	kind := string(n.Op)
	if n.Op.Weighted() && n.Normalizes() {
		kind += "_bn"
	}
	if activation != "" {
		kind += "_" + activation
	}
	return kind
}

// String prints the graph, one node to a line.
func (g *Graph) String() string {
	var text strings.Builder
	table := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	for _, n := range g.Nodes {
		var operands []string
		for _, in := range n.Inputs {
			if in != nil {
				operands = append(operands, in.Name)
			}
		}
		fmt.Fprintf(table, "%s\t%s(%s)\n", n.Name, n.Kind(), strings.Join(operands, ", "))
	}
	for _, out := range g.Outputs {
		fmt.Fprintf(table, "%s\toutput(%s)\n", out.Name, out.Node.Name)
	}
	_ = table.Flush() // a strings.Builder takes every write
	return text.String()
}
