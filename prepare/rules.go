package prepare

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/internal/naming"
	"github.com/qatkit/qatkit/prepare/lowering"
	"github.com/qatkit/qatkit/quant"
)

// choice is the configuration of one node.
type choice struct {
	// floatTable is float as the rules alone have it. The result of a lookup is float in any case.
	float, floatTable    bool
	weights, activations Quantizer
	// forLayers is how layers with weights read the result, which may be narrower than it is.
	forLayers Quantizer
}

func (p *preparation) configure(g *graph.Graph) error {
	c, constant := p.config, constants(g)
	layers := slices.DeleteFunc(slices.Clone(g.Nodes), func(n *graph.Node) bool { return constant[n] })
	edgeWeights, edgeActivations := edges(g)
	carried, exact := carriedValues(g), exactValues(g)
	widened := func(q Quantizer, edge bool) Quantizer {
		if edge && q.Bits != 0 {
			q.Bits = max(q.Bits, cmp.Or(c.EdgeBits, quant.MaxBits))
		}
		return q
	}
	p.choices = make(map[*graph.Node]choice, len(layers))
	byPath := map[string][]*graph.Node{} // keeps a rule for each layer from taking quadratic time
	for _, n := range layers {
		forLayers := widened(c.Activations, edgeActivations[n])
		p.choices[n] = choice{float: exact[n], weights: widened(c.Weights, edgeWeights[n]), activations: widened(forLayers, carried[n]), forLayers: forLayers}
		for _, path := range naming.Paths(n.Name) {
			byPath[path] = append(byPath[path], n)
		}
	}
	for i, rule := range c.Layers {
		candidates := layers
		if rule.Name != "" && !strings.Contains(rule.Name, "*") {
			candidates = byPath[rule.Name]
		}
		matched := slices.DeleteFunc(slices.Clone(candidates), func(n *graph.Node) bool { return !rule.matches(n) })
		if len(matched) == 0 {
			return rule.wrap(i, p.noMatch(rule, layers))
		}
		if inputs := slices.DeleteFunc(slices.Clone(matched), func(n *graph.Node) bool { return n.Op != graph.Input }); rule.Float != nil && len(inputs) > 0 {
			_ = p.apply(Rule{Float: rule.Float}, firstLayers(g, inputs)) // which sets no weights
		}
		if err := p.apply(rule, matched); err != nil {
			return rule.wrap(i, err)
		}
	}
	return nil
}

// firstLayers gives the layers that are the first to read some inputs. An input is float only if they are.
func firstLayers(g *graph.Graph, inputs []*graph.Node) (layers []*graph.Node) {
	reached := map[*graph.Node]bool{}
	for _, n := range g.Nodes {
		reads := slices.ContainsFunc(n.Activations(), func(x *graph.Node) bool { return reached[x] })
		if reached[n] = slices.Contains(inputs, n) || reads && !lowering.IsLayer(n); reads && lowering.IsLayer(n) {
			layers = append(layers, n)
		}
	}
	return layers
}

func (p *preparation) apply(r Rule, layers []*graph.Node) error {
	setsWeights := r.Weights.Bits != 0 || r.Weights.Observer != "" || r.Weights.PerChannel != nil
	if setsWeights && !slices.ContainsFunc(layers, lowering.IsLayer) && !slices.ContainsFunc(layers, isLookup) {
		return fmt.Errorf("it sets weights, but matches only layers that have none to quantize, such as %q", layers[0].Name)
	}
	for _, n := range layers {
		old := p.choices[n]
		p.choices[n] = choice{
			*cmp.Or(r.Float, &old.float), *cmp.Or(r.Float, &old.floatTable), old.weights.override(r.Weights), old.activations.override(r.Activations), old.forLayers.override(r.Activations),
		}
	}
	return nil
}

func (r Rule) matches(n *graph.Node) bool {
	return r.matchesName(n.Name) && (r.Type == "" || slices.Contains(types(n), plain(r.Type)))
}

func (r Rule) matchesName(name string) bool {
	return r.Name == "" || naming.Matches(r.Name, name)
}

// typeName gives the kind of n as users know it.
func typeName(n *graph.Node) string {
	return strings.Replace(n.Kind(), string(graph.AddMM), "linear", 1)
}

// types lists the plain spellings of the types that n has.
func types(n *graph.Node) []string {
	list := []string{plain(string(n.Op)), plain(typeName(n))}
	rank := n.Rank
	if n.Window != nil {
		rank = len(n.Window.Size)
	}
	if rank > 0 && n.Op != graph.AddMM {
		suffix := strconv.Itoa(rank) + "d"
		list = append(list, list[0]+suffix, list[1]+suffix)
	}
	if n.Op == graph.AddMM {
		list = append(list, "linear")
	} else if isLookup(n) {
		list = append(list, string(graph.Embedding))
	}
	return list
}

var separators = strings.NewReplacer("_", "", "-", "", " ", "")

// plain drops what people vary when they type a word.
func plain(word string) string { return separators.Replace(strings.ToLower(word)) }

func (p *preparation) noMatch(r Rule, layers []*graph.Node) error {
	var names, kinds []string
	for _, n := range layers {
		if names = append(names, naming.Paths(n.Name)...); r.matchesName(n.Name) {
			kinds = append(kinds, typeName(n))
		}
	}
	if len(kinds) > 0 {
		slices.Sort(kinds)
		among := "the model"
		if r.Name != "" {
			among = strconv.Quote(r.Name)
		}
		return fmt.Errorf("the type %q matches no layer; once fused, %s has %s", r.Type, among, strings.Join(slices.Compact(kinds), ", "))
	}
	for _, name := range slices.Sorted(maps.Keys(p.fusedInto)) {
		if r.matchesName(name) {
			return fmt.Errorf("the name %q matches no layer: %q is fused into %q, so name that", r.Name, name, p.fusedInto[name])
		}
	}
	if len(names) == 0 {
		return errors.New("the model has no layers")
	}
	return fmt.Errorf("the name %q matches no layer; the nearest is %q", r.Name, nearest(r.Name, names))
}

// nearest gives the first of the words that are the fewest edits away.
func nearest(word string, words []string) string {
	word = plain(word)
	return slices.MinFunc(words, func(a, b string) int { return edits(word, plain(a)) - edits(word, plain(b)) })
}

// edits gives the Levenshtein distance.
func edits(a, b string) int {
	row := make([]int, len(b)+1)
	for j := range row {
		row[j] = j
	}
	for i := range len(a) {
		diagonal := row[0]
		row[0]++
		for j := range len(b) {
			if a[i] != b[j] {
				diagonal++
			}
			diagonal, row[j+1] = row[j+1], min(diagonal, row[j]+1, row[j+1]+1)
		}
	}
	return row[len(b)]
}
