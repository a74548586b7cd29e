package prepare

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/qatkit/qatkit/observers"
)

// Limits on the work that aliases of aliases can ask for.
const (
	maxConfigKeys = 1 << 17
	maxMergeDepth = 32
)

// reader walks the YAML tree itself, since decoding into structs knows neither other spellings of a
// key nor the line of a value that turns out to be wrong.
type reader struct {
	name        string
	keys, depth int
}

// A field reads the value of one key.
type field func(value *yaml.Node) error

func (r *reader) place(n *yaml.Node) string { return fmt.Sprintf("%s: line %d", r.name, n.Line) }

func (r *reader) at(n *yaml.Node, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s: %w", r.place(n), err)
}

func (r *reader) config(c *Config) field {
	return r.mapping(map[string]field{
		"weights": r.quantizer(&c.Weights, true), "activations": r.quantizer(&c.Activations, false),
		"edge_bits": r.bits(&c.EdgeBits), "equalize": r.boolean(func(b bool) { c.Equalize = b }),
		"target": r.target(&c.Target), "symmetric": r.boolean(func(b bool) { c.Symmetric = b }), "power_of_two": r.boolean(func(b bool) { c.PowerOfTwo = b }),
		"max_size": r.size(&c.MaxSize), "layers": r.rules(&c.Layers),
	})
}

func (r *reader) rules(rules *[]Rule) field {
	return func(list *yaml.Node) error {
		if isNull(list) {
			return nil
		}
		if list.Kind != yaml.SequenceNode {
			return r.at(list, errors.New(`layers is a list of rules: start each with "- name:" or "- type:"`))
		}
		for _, item := range list.Content {
			rule := Rule{origin: r.place(item)}
			err := r.mapping(map[string]field{
				"name": r.path(&rule.Name), "type": r.text(&rule.Type), "float": r.boolean(func(b bool) { rule.Float = &b }),
				"weights": r.quantizer(&rule.Weights, true), "activations": r.quantizer(&rule.Activations, false),
			})(resolve(item))
			if err != nil {
				return err
			}
			if err := rule.validate(); err != nil {
				return r.at(item, err)
			}
			*rules = append(*rules, rule)
		}
		return nil
	}
}

func (r *reader) quantizer(q *Quantizer, weight bool) field {
	return func(n *yaml.Node) error {
		*q = Quantizer{}
		err := r.mapping(map[string]field{
			"bits": r.bits(&q.Bits), "observer": r.observer(&q.Observer), "options": r.options(&q.Options),
			"per_channel": r.boolean(func(b bool) { q.PerChannel = &b }),
		})(n)
		if err != nil {
			return err
		}
		return r.at(n, q.validate(weight))
	}
}

func (r *reader) mapping(fields map[string]field) field {
	return func(n *yaml.Node) error {
		known := slices.Sorted(maps.Keys(fields))
		return r.entries(n, known[0], func(key, value *yaml.Node) error {
			if name := spelled(key.Value, known); name != "" {
				return fields[name](value)
			}
			return r.at(key, fmt.Errorf("the key %q is unknown here; the nearest of %s is %q",
				key.Value, strings.Join(known, ", "), nearest(key.Value, known)))
		})
	}
}

// entries visits a mapping, with what it merges ("<<") first, so that its own keys win.
func (r *reader) entries(n *yaml.Node, example string, visit func(key, value *yaml.Node) error) error {
	if isNull(n) {
		return nil
	}
	if n.Kind != yaml.MappingNode {
		return r.at(n, fmt.Errorf(`expected keys with values, such as "%s: ...", with a space after each colon`, example))
	}
	for _, merging := range []bool{true, false} {
		lines := map[string]int{}
		for pair := range slices.Chunk(n.Content, 2) {
			key, value := pair[0], resolve(pair[1])
			if (key.ShortTag() == "!!merge") != merging {
				continue
			}
			var err error
			switch r.keys++; {
			case r.keys > maxConfigKeys || r.depth > maxMergeDepth:
				err = r.at(key, errors.New("its aliases repeat or nest too often"))
			case lines[plain(key.Value)] > 0:
				err = r.at(key, fmt.Errorf("the key %q is already set on line %d", key.Value, lines[plain(key.Value)]))
			case merging:
				r.depth++
				err = r.entries(value, example, visit)
				r.depth--
			default:
				err = visit(key, value)
			}
			if err != nil {
				return err
			}
			lines[plain(key.Value)] = key.Line
		}
	}
	return nil
}

func resolve(n *yaml.Node) *yaml.Node {
	if n.Kind == yaml.AliasNode {
		return n.Alias
	}
	return n
}

func isNull(n *yaml.Node) bool { return n.ShortTag() == "!!null" }

// spelled gives the word that text is a spelling of, or "".
func spelled[T ~string](text string, words []T) T {
	if i := slices.IndexFunc(words, func(word T) bool { return plain(string(word)) == plain(text) }); i >= 0 {
		return words[i]
	}
	return ""
}

var errNoValue = errors.New("expected a single value")

// scalar hands over a value as it was typed, less the spaces around it.
func (r *reader) scalar(parse func(text string) error) field {
	return func(n *yaml.Node) error {
		if text := strings.TrimSpace(n.Value); n.Kind == yaml.ScalarNode && !isNull(n) && text != "" {
			return r.at(n, parse(text))
		}
		return r.at(n, errNoValue)
	}
}

func (r *reader) text(into *string) field {
	return r.scalar(func(text string) error {
		*into = text
		return nil
	})
}

// path takes a name exactly: 1.10 is not the number 1.1, and spaces inside quotes count.
func (r *reader) path(into *string) field {
	return func(n *yaml.Node) error {
		if n.Kind == yaml.ScalarNode && !isNull(n) && n.Value != "" {
			*into = n.Value
			return nil
		}
		return r.at(n, errNoValue)
	}
}

func (r *reader) bits(into *int) field {
	return r.scalar(func(text string) (err error) {
		if *into, err = strconv.Atoi(strings.TrimSuffix(text, ".0")); err != nil {
			return fmt.Errorf("%q is not a whole number of bits", text)
		}
		if *into == 0 {
			return widthError(0)
		}
		return checkBits(*into)
	})
}

func (r *reader) target(into *Target) field {
	return r.scalar(func(text string) error {
		if *into = spelled(text, Targets()); *into == "" {
			return fmt.Errorf("the target %q is not one of %q", text, Targets())
		}
		return nil
	})
}

func (r *reader) size(into *int64) field {
	return r.scalar(func(text string) (err error) {
		if *into, err = ParseSize(text); err != nil {
			return fmt.Errorf("the size %q: %w", text, err)
		}
		return nil
	})
}

func (r *reader) boolean(set func(bool)) field {
	return r.scalar(func(text string) error {
		switch strings.ToLower(text) {
		case "true", "yes", "on":
			set(true)
		case "false", "no", "off":
			set(false)
		default:
			return fmt.Errorf("%q is neither true nor false", text)
		}
		return nil
	})
}

func (r *reader) observer(into *string) field {
	return r.scalar(func(text string) error {
		kinds := observers.Kinds()
		if *into = spelled(text, kinds); *into == "" {
			return fmt.Errorf("the observer %q is not one of %s", text, strings.Join(kinds, ", "))
		}
		return nil
	})
}

func (r *reader) options(into *map[string]float64) field {
	return func(n *yaml.Node) error {
		*into = map[string]float64{}
		return r.entries(n, "percentile", func(key, value *yaml.Node) error {
			return r.scalar(func(text string) (err error) {
				if (*into)[strings.ToLower(key.Value)], err = strconv.ParseFloat(text, 64); err != nil {
					return fmt.Errorf("%q is not a number such as 0.5", text)
				}
				return nil
			})(value)
		})
	}
}
