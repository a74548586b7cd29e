package preprocess

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/qatkit/qatkit/graph"
)

// The keys of graph.Meta. Their values are JSON.
const (
	settingsKey = "preprocess"
	classesKey  = "classes"
	soundKey    = "sound"
	tableKey    = "table"
	// TextKey is that of the settings of package tokens.
	TextKey = "text"
)

// BoxesKey is the key in graph.Meta of a detect.Layout.
const BoxesKey = "boxes"

// Stored reports whether g has image settings.
func Stored(g *graph.Graph) bool { return g.Meta[settingsKey] != "" }

// ForModel returns the image settings stored in g. The default stretches an image to the nominal shape of the model's input, with
// values in [0, 1].
func ForModel(g *graph.Graph) (Settings, error) {
	var s Settings
	if err := load(g, settingsKey, &s); err != nil {
		return s, err
	}
	return s.completed(g)
}

// Store saves s in g. Channels, Height and Width default to the nominal shape of the model's input. A Mean or Deviation meant for
// pixels from 0 to 255 is an error, which gives the values to use instead.
func (s Settings) Store(g *graph.Graph) error {
	s, err := s.completed(g)
	if err = cmp.Or(err, s.checkUnits()); err != nil {
		return err
	}
	return store(g, settingsKey, s)
}

// mostUnits is the greatest mean or deviation that pixels from 0 to 1 could have, with room to spare.
const mostUnits = 2

// checkUnits refuses a mean or a deviation that was meant for pixels from 0 to 255.
func (s Settings) checkUnits() error {
	if !slices.ContainsFunc(slices.Concat(s.Mean, s.Deviation), func(v float32) bool { return max(v, -v) > mostUnits }) {
		return nil
	}
	text := func(values []float32, otherwise, unit float32) string {
		var words []string
		for i := range max(len(values), 1) {
			words = append(words, fmt.Sprintf("%.4g", pick(values, i, otherwise)/unit))
		}
		return strings.Join(words, ",")
	}
	return fmt.Errorf("the mean %s and the deviation %s are for pixels from 0 to 255, but pixels are divided by 255 first; give the mean %s and the deviation %s",
		text(s.Mean, 0, 1), text(s.Deviation, 1, 1), text(s.Mean, 0, 255), text(s.Deviation, 1, 255))
}

func (s Settings) completed(g *graph.Graph) (Settings, error) {
	in, err := onlyInput(g, "an image")
	if err != nil {
		return s, err
	}
	switch dims := in.Dims; {
	case len(dims) == 4:
		s.ChannelsLast = s.ChannelsLast || !isImageDepth(dims[1]) && isImageDepth(dims[3])
		c, h, w := dims[1], dims[2], dims[3]
		if s.ChannelsLast {
			h, w, c = c, h, w
		}
		s.Channels, s.Height, s.Width = cmp.Or(s.Channels, c), cmp.Or(s.Height, h), cmp.Or(s.Width, w)
	case dims != nil:
		return s, fmt.Errorf("input %q has the shape %v, which is not that of a batch of images", in.Name, dims)
	case s.Channels == 0 || s.Height == 0 || s.Width == 0:
		return s, errors.New("the model does not say what size of image it takes; set the channels, the height and the width")
	}
	return s, fit(g, s)
}

// SoundOf returns the audio settings stored in g, or nil.
func SoundOf(g *graph.Graph) (*Sound, error) { return carried[Sound](g, soundKey) }

// TableOf returns the table settings stored in g, or nil.
func TableOf(g *graph.Graph) (*Table, error) { return carried[Table](g, tableKey) }

// FrontEnd is any kind of preprocessing: Settings, a Sound or a Table.
type FrontEnd interface {
	Validate() error
	Shape() []int
	Store(g *graph.Graph) error
}

func carried[T FrontEnd](g *graph.Graph, key string) (*T, error) {
	if g.Meta[key] == "" {
		return nil, nil
	}
	var s T
	if err := load(g, key, &s); err != nil {
		return nil, err
	}
	if err := s.Validate(); err != nil {
		return nil, fmt.Errorf("the model's metadata %q: %w", key, err)
	}
	return &s, nil
}

func onlyInput(g *graph.Graph, what string) (*graph.Node, error) {
	inputs := g.Inputs()
	if len(inputs) != 1 {
		return nil, fmt.Errorf("%s is one input, but the model takes %d", what, len(inputs))
	}
	return inputs[0], nil
}

// fit checks that the only input of g takes the samples of s.
func fit(g *graph.Graph, s FrontEnd) error {
	in := g.Inputs()[0]
	if err := s.Validate(); err != nil {
		return in.Wrap(err)
	}
	_, err := g.Fit(map[string][]int{in.Name: append([]int{1}, s.Shape()...)})
	return err
}

// Classes returns the class names stored in g, by index, or nil.
func Classes(g *graph.Graph) ([]string, error) {
	var names []string
	err := load(g, classesKey, &names)
	return names, err
}

// SetClasses saves class names in g, or removes them if there are none. A byte that is not UTF-8
// becomes U+FFFD.
func SetClasses(g *graph.Graph, names []string) {
	delete(g.Meta, classesKey)
	if len(names) > 0 {
		_ = store(g, classesKey, names) // strings always have a JSON form
	}
}

func load(g *graph.Graph, key string, value any) error {
	if g.Meta[key] == "" {
		return nil
	}
	d := json.NewDecoder(strings.NewReader(g.Meta[key]))
	d.DisallowUnknownFields()
	if err := d.Decode(value); err != nil {
		return fmt.Errorf("the model's metadata %q cannot be read: %w", key, err)
	}
	return nil
}

func store(g *graph.Graph, key string, value any) error {
	text, err := json.Marshal(value)
	if err != nil {
		return err
	}
	g.SetMeta(key, string(text))
	return nil
}

// Borrow copies to g the image, audio, table, text and box settings that it lacks and from has.
func Borrow(g, from *graph.Graph) {
	for _, key := range []string{settingsKey, soundKey, tableKey, TextKey, BoxesKey} {
		if g.Meta[key] == "" && from.Meta[key] != "" {
			_ = store(g, key, json.RawMessage(from.Meta[key])) // broken JSON is not worth having
		}
	}
}
