package prepare

import (
	"cmp"
	"errors"
	"fmt"
	"maps"

	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/observers"
	"github.com/qatkit/qatkit/quant"
)

// Config says how a model is quantized. The zero value means 8 bits throughout, per-channel weights, and per-channel activations
// where that helps.
type Config struct {
	// Target sets the constraints of a runtime. With it, a model that is prepared or trained already can be prepared again.
	Target Target `yaml:"target,omitempty"`
	// Symmetric quantizes activations as signed values with zero point 0, and PowerOfTwo makes every scale of the converted model a
	// power of two. Either one makes activations per-tensor.
	Symmetric   bool      `yaml:"symmetric,omitempty"`
	PowerOfTwo  bool      `yaml:"power_of_two,omitempty"`
	Weights     Quantizer `yaml:"weights,omitempty"`
	Activations Quantizer `yaml:"activations,omitempty"`
	// EdgeBits is the minimum bit width of the model's inputs, the first layer's weights, embedding tables with under 5% of the
	// parameters, the last layer's weights, input and output, and the operands of sums, products and averages, such as residual paths.
	// 0 means 8. A Rule overrides it.
	EdgeBits int `yaml:"edge_bits,omitempty"`
	// Equalize applies cross-layer equalization where scales are per-tensor. Weights are equalized at once, by factors of at most 32,
	// across ReLU, leaky ReLU, PReLU, pooling and flattening, but not across ReLU6, a branch or shared weights. Activations are
	// equalized in calibration, which also fits their ranges to the model's outputs.
	Equalize bool `yaml:"equalize,omitempty"`
	// MaxSize, if not 0, is the maximum size in bytes of the converted file, also after training. Calibration then picks a weight
	// scale for each output channel by its sensitivity, and bit widths are only upper bounds.
	MaxSize int64 `yaml:"max_size,omitempty"`
	// Layers holds per-layer overrides. If several rules set the same field for a layer, the last one wins.
	Layers []Rule `yaml:"layers,omitempty"`
}

// Quantizer holds settings for weights or for activations. Zero fields are inherited.
type Quantizer struct {
	// Bits is from 2 to 8. The default is 8.
	Bits int `yaml:"bits,omitempty"`
	// Observer is a kind from package observers. The default is learned below 8 bits; at 8 it is
	// min_max for weights and moving_average for activations.
	Observer string `yaml:"observer,omitempty"`
	// Options configures the Observer named beside it.
	Options map[string]float64 `yaml:"options,omitempty"`
	// PerChannel, if false, quantizes per tensor, as other runtimes require of activations; those are then also quantized before each
	// activation function. If it is nil, weights are per-channel, and activations are per-channel where calibration finds their ranges
	// uneven.
	PerChannel *bool `yaml:"per_channel,omitempty"`
}

// Rule overrides the settings of the layers that match both its Name and its Type. It needs at least one of the two.
//
// Rules see the model after fusion, where a convolution with its batch norm and ReLU has the convolution's name. A rule that
// matches nothing is an error, which gives the nearest name or says what the layer was fused into.
type Rule struct {
	// Name is a case-sensitive module path: "layer1" covers "layer1.0.conv" and the second call "layer1@2", but not "layer10". * is a
	// wildcard.
	Name string `yaml:"name,omitempty"`
	// Type is an operation, with or without its rank and what is fused into it: "linear", "conv", "Conv2d", "conv_bn_relu",
	// "embedding", "add", "input". Case, underscores and hyphens are ignored.
	Type string `yaml:"type,omitempty"`
	// Float leaves the layers unquantized; false undoes an earlier rule. For an input, it applies to the first layers that read it.
	Float   *bool     `yaml:"float,omitempty"`
	Weights Quantizer `yaml:"weights,omitempty"`
	// Activations applies to the outputs of the layers.
	Activations Quantizer `yaml:"activations,omitempty"`

	// origin is the file and line that the rule was read from.
	origin string
}

// Validate reports settings that are invalid for any model.
func (c Config) Validate() error {
	_, err := c.constrained()
	if err := cmp.Or(err, checkBits(c.EdgeBits), checkPair(c.Weights, c.Activations)); err != nil {
		return fmt.Errorf("configuration: %w", err)
	}
	if c.MaxSize < 0 {
		return errors.New("configuration: the most bytes of the file must be positive")
	}
	for i, rule := range c.Layers {
		if err := rule.validate(); err != nil {
			return rule.wrap(i, err)
		}
	}
	return nil
}

func (r Rule) validate() error {
	if r.Name == "" && r.Type == "" {
		return errors.New("a rule needs a name or a type to match")
	}
	return checkPair(r.Weights, r.Activations)
}

func (r Rule) wrap(index int, err error) error {
	return fmt.Errorf("%s: %w", cmp.Or(r.origin, fmt.Sprintf("configuration, rule %d", index+1)), err)
}

func checkBits(bits int) error {
	if bits != 0 && (bits < quant.MinBits || bits > quant.MaxBits) {
		return widthError(bits)
	}
	return nil
}

func widthError(bits int) error {
	return fmt.Errorf("a width of %d bits is not between %d and %d; for more, leave the layer in float", bits, quant.MinBits, quant.MaxBits)
}

func checkPair(weights, activations Quantizer) error {
	return cmp.Or(weights.validate(true), activations.validate(false))
}

func (q Quantizer) validate(weight bool) error {
	if err := checkBits(q.Bits); err != nil {
		return err
	}
	if q.Observer == "" && len(q.Options) > 0 {
		return errors.New("options need their observer named beside them")
	}
	_, err := observers.New(q.observer(weight))
	return err
}

// override gives q with the settings that top has.
func (q Quantizer) override(top Quantizer) Quantizer {
	q.Bits, q.PerChannel = cmp.Or(top.Bits, q.Bits), cmp.Or(top.PerChannel, q.PerChannel)
	if top.Observer != "" {
		q.Observer, q.Options = top.Observer, top.Options
	}
	return q
}

// observer gives a new observer with these settings, and the defaults for the rest.
func (q Quantizer) observer(weight bool) *graph.Observer {
	o := &graph.Observer{
		Kind: q.Observer, Options: maps.Clone(q.Options), Bits: cmp.Or(q.Bits, quant.MaxBits),
		Weight: weight, PerChannel: weight && !q.perTensor(),
	}
	switch {
	case weight || q.perTensor() || o.Kind == observers.Fixed:
	case q.PerChannel == nil:
		o.Split = graph.SplitIfUneven
	default:
		o.Split = graph.SplitAlways
	}
	switch {
	case o.Kind != "":
	case o.Bits < quant.MaxBits:
		o.Kind = observers.Learned
	case weight:
		o.Kind = observers.MinMax
	default:
		o.Kind = observers.MovingAverage
	}
	o.FullRange = weight && o.Bits < quant.MaxBits && o.Kind == observers.Learned
	return o
}

func (q Quantizer) perTensor() bool { return q.PerChannel != nil && !*q.PerChannel }

func sameSettings(a, b *graph.Observer) bool {
	return a.Kind == b.Kind && a.Bits == b.Bits && a.Split == b.Split && maps.Equal(a.Options, b.Options)
}
