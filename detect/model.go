package detect

import (
	"fmt"
	"slices"
	"strconv"

	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/graph/op"
	"github.com/qatkit/qatkit/preprocess"
)

// LayoutIn returns the layout in the metadata of a model, or "".
func LayoutIn(meta map[string]string) Layout {
	text := meta[preprocess.BoxesKey]
	if name, err := strconv.Unquote(text); err == nil {
		text = name
	}
	return Layout(text)
}

// Store saves l in g; store the image settings first. If l does not fit the outputs, the error names the layouts that do.
func (l Layout) Store(g *graph.Graph) error {
	decodes := decodesBoxes(g)
	// The shapes of YOLOX do not show whether it was exported with its decoding.
	if _, err := l.table(g, func(other Layout) bool { return other != YOLOX && other != YOLOv5 || decodes == (other == YOLOv5) }); err != nil {
		return err
	}
	g.SetMeta(preprocess.BoxesKey, strconv.Quote(string(l)))
	return nil
}

// Of returns a Table without values for the layout that g carries, or nil if it has none.
func Of(g *graph.Graph) (*Table, error) {
	l := LayoutIn(g.Meta)
	if l == "" {
		return nil, nil
	}
	return l.table(g, func(Layout) bool { return true })
}

func (l Layout) table(g *graph.Graph, possible func(Layout) bool) (*Table, error) {
	settings, err := preprocess.ForModel(g)
	if err != nil {
		return nil, fmt.Errorf("a detector takes images: %w", err)
	}
	shapes, err := g.Shapes(map[string][]int{g.Inputs()[0].Name: append([]int{1}, settings.Shape()...)})
	if err != nil {
		return nil, err
	}
	var outputs []Output
	for _, out := range g.Outputs {
		outputs = append(outputs, Output{Shape: shapes[out.Node]})
	}
	return Detector{l, settings.Width, settings.Height}.read(outputs, possible)
}

// CheckNames returns an error unless there is one name per class, or none.
func (t *Table) CheckNames(names []string) error {
	if t.Classes() == 0 || len(names) == 0 || len(names) == t.Classes() {
		return nil
	}
	return fmt.Errorf("there are names for %d classes, which begin with %q, but in the layout %s the model has %d; name all of the model's classes with --classes",
		len(names), names[:min(len(names), 10)], t.Layout, t.Classes())
}

// decodesBoxes reports whether a part of the first output is a product, as a box in pixels is.
func decodesBoxes(g *graph.Graph) bool {
	reached := map[*graph.Node]bool{g.Outputs[0].Node: true}
	for _, n := range slices.Backward(g.Nodes) {
		switch {
		case !reached[n]:
		case slices.Contains([]graph.Op{graph.Mul, graph.Div, graph.Affine, graph.Exp}, n.Op):
			return true
		case n.Traits().Reach == op.Copy, slices.Contains([]graph.Op{graph.Concat, graph.Observe, graph.Quantize, graph.Dequantize}, n.Op):
			for _, x := range n.Activations() {
				reached[x] = true
			}
		}
	}
	return false
}
