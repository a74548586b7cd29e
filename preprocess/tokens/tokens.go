// Package tokens joins a tokenizer to a model: it has the settings for text that a model carries, pads sequences into
// its inputs, and pools an encoder's tokens into one vector.
package tokens

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"sort"
	"strings"

	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/preprocess"
	"github.com/qatkit/qatkit/preprocess/wordpiece"
)

// defaultMaxTokens is BERT's, for a tokenizer that does not truncate.
const defaultMaxTokens = 512

// ErrNoTokenizer is returned when a model without text settings is given text.
var ErrNoTokenizer = errors.New("the model has no tokenizer; convert it with --tokenizer, or store a tokens.Settings")

// Settings say how a text becomes a model's inputs.
type Settings struct {
	Tokenizer wordpiece.Config `json:"tokenizer"`
	// Fixed pads every sequence to the tokenizer's MaxTokens. Store sets it for a model that takes no other length.
	Fixed bool `json:"fixed,omitempty"`
	// Columns names the one or two text columns of a CSV file, and Label the target column.
	Columns []string `json:"columns,omitempty"`
	Label   string   `json:"label,omitempty"`
}

// Of returns the settings in the Meta of a model, or ErrNoTokenizer.
func Of(meta map[string]string) (s Settings, _ error) {
	if meta[preprocess.TextKey] == "" {
		return s, ErrNoTokenizer
	}
	d := json.NewDecoder(strings.NewReader(meta[preprocess.TextKey]))
	d.DisallowUnknownFields()
	if err := d.Decode(&s); err != nil {
		return s, fmt.Errorf("the model's metadata %q cannot be read: %w", preprocess.TextKey, err)
	}
	return s, nil
}

// Store saves s in g. It lowers the tokenizer's MaxTokens to the most that the model takes.
func (s Settings) Store(g *graph.Graph) error {
	s.Tokenizer.MaxTokens = cmp.Or(s.Tokenizer.MaxTokens, defaultMaxTokens)
	e, err := s.encoder(inputNames(g))
	if err != nil {
		return err
	}
	ids := g.Find(e.Inputs[slices.Index(e.roles, roleIDs)])
	if len(ids.Dims) != 2 {
		return fmt.Errorf("input %q has the shape %v, but token ids are (batch, tokens)", ids.Name, ids.Dims)
	}
	fit := func(length int) (map[*graph.Node][]int, error) {
		shapes := map[string][]int{}
		for _, name := range e.Inputs {
			shapes[name] = []int{1, length}
		}
		return g.Shapes(shapes)
	}
	refuses := func(length int) bool { _, err := fit(length); return err != nil }
	nominal, most := ids.Dims[1], &s.Tokenizer.MaxTokens
	shapes, err := fit(nominal)
	if err != nil {
		return err
	}
	if s.Fixed = refuses(nominal - 1); s.Fixed {
		*most = nominal
	} else if *most > nominal && refuses(*most) {
		*most = nominal + sort.Search(*most-nominal, func(more int) bool { return refuses(nominal + more + 1) })
	}
	for _, n := range g.Users()[ids] {
		if n == nil || n.Op != graph.Embedding && (n.Op != graph.Take || n.Inputs[1] != ids || n.Axis != 0) {
			continue
		}
		if rows := shapes[n.Inputs[1-slices.Index(n.Inputs, ids)]][0]; rows < e.Size() {
			return n.Wrap(fmt.Errorf("it has %d rows, but the tokenizer has %d tokens; give the one that the model was trained with", rows, e.Size()))
		}
	}
	text, err := json.Marshal(s)
	g.SetMeta(preprocess.TextKey, string(text))
	return err
}

func inputNames(g *graph.Graph) (names []string) {
	for _, in := range g.Inputs() {
		names = append(names, in.Name)
	}
	return names
}

// The roles of inputs.
const (
	roleIDs = iota
	roleMask
	roleTypes
)

// rolesOf goes by the names that exporters give.
func rolesOf(inputs []string) ([]int, error) {
	roles := make([]int, len(inputs))
	for i, name := range inputs {
		switch name = strings.ToLower(name); {
		case strings.Contains(name, "mask"):
			roles[i] = roleMask
		case strings.Contains(name, "type") || strings.Contains(name, "segment"):
			roles[i] = roleTypes
		}
	}
	if len(roles) < 2 || len(roles) > 3 || !slices.Equal(slices.Sorted(slices.Values(roles)), []int{roleIDs, roleMask, roleTypes}[:len(roles)]) {
		return nil, fmt.Errorf("the model takes %q, but a text gives input_ids, attention_mask and perhaps token_type_ids; export it with those", inputs)
	}
	return roles, nil
}

// Encoder turns text into the inputs of one model. It is safe for concurrent use.
type Encoder struct {
	*wordpiece.Tokenizer
	// Inputs names the model's inputs.
	Inputs   []string
	Settings Settings
	roles    []int
}

// NewEncoder returns the Encoder for the settings that g carries, or ErrNoTokenizer.
func NewEncoder(g *graph.Graph) (*Encoder, error) {
	s, err := Of(g.Meta)
	if err != nil {
		return nil, err
	}
	return s.encoder(inputNames(g))
}

func (s Settings) encoder(inputs []string) (*Encoder, error) {
	t, err := wordpiece.New(s.Tokenizer)
	switch {
	case err != nil:
		return nil, fmt.Errorf("the tokenizer: %w", err)
	case len(s.Columns) > 2:
		return nil, fmt.Errorf("a sample is one text or a pair, not the columns %q", s.Columns)
	}
	roles, err := rolesOf(inputs)
	return &Encoder{t, inputs, s, roles}, err
}

// Length returns the padded length for a number of tokens. Lengths are bucketed, since the model is planned once for each.
func (e *Encoder) Length(tokens int) int {
	length := 8
	for length < tokens {
		length += max(8, length/32*8)
	}
	if most := e.Settings.Tokenizer.MaxTokens; most > 0 && (e.Settings.Fixed || length > most) {
		return most
	}
	return length
}

// Pad writes the padded values of Inputs[input] for a sequence to dst, which is at least as long as the sequence.
func (e *Encoder) Pad(dst []float32, input int, s wordpiece.Sequence) {
	for i := range dst {
		values := [...]int{roleIDs: e.Settings.Tokenizer.Pad, roleTypes: 0}
		if i < len(s.IDs) {
			values = [...]int{roleIDs: s.IDs[i], roleMask: 1, roleTypes: s.Types[i]}
		}
		dst[i] = float32(values[e.roles[input]])
	}
}
