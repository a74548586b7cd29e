package prepare_test

import (
	"encoding/binary"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/qatkit/qatkit/prepare"
)

func sample(t testing.TB) string {
	text, err := os.ReadFile("testdata/config.yaml")
	require.NoError(t, err)
	return strings.ReplaceAll(string(text), "\r\n", "\n")
}

func encoded(t *testing.T, c prepare.Config) string {
	text, err := c.Encode()
	require.NoError(t, err)
	return string(text)
}

func TestFileAsPeopleTypeIt(t *testing.T) {
	want := encoded(t, prepare.Config{
		Weights:     prepare.Quantizer{Bits: 4},
		Activations: prepare.Quantizer{Bits: 4, Observer: "percentile", Options: map[string]float64{"percentile": 99.9}},
		Layers: []prepare.Rule{
			{Name: "layer1.*", Weights: prepare.Quantizer{Bits: 2, PerChannel: new(false)}}, {Type: "linear", Float: new(true)},
		},
	})
	clean, wide := sample(t), []byte{0xff, 0xfe}
	for _, r := range clean {
		wide = binary.LittleEndian.AppendUint16(wide, uint16(r))
	}
	for name, text := range map[string]string{
		"clean":           clean,
		"byte order mark": "\ufeff" + clean,
		"CRLF":            strings.ReplaceAll(clean, "\n", "\r\n"),
		"UTF-16":          string(wide),
		"case":            strings.NewReplacer("weights", "Weights", "bits", "BITS", "percentile", "Percentile", "per_channel", "perChannel").Replace(clean),
		"other spellings": strings.NewReplacer("per_channel: false", "per-channel: No", "bits: 4", `bits: "4"`, "true", "YES").Replace(clean),
		"markers":         "---\n" + clean + "---\n",
		"anchors":         strings.NewReplacer("weights:\n  bits: 4", "weights: &low\n  bits: 4", "activations:\n  bits: 4", "activations:\n  <<: *low").Replace(clean),
	} {
		c, err := prepare.ParseConfig("q.yaml", []byte(text))
		require.NoError(t, err, name)
		assert.Equal(t, want, encoded(t, c), name)
	}
}

func TestSavedFileReadsBack(t *testing.T) {
	path := filepath.Join(t.TempDir(), "q.yaml")
	for _, name := range []string{"1.10", "0", "*.conv", "null", "a: b", "/block/Conv@2", " conv", "conv ", " ", "conv\u00a0", "conv\n"} {
		saved := prepare.Config{EdgeBits: 6, Equalize: true, Layers: []prepare.Rule{{Name: name, Float: new(false)}}}
		require.NoError(t, saved.Save(path))
		c, err := prepare.LoadConfig(path)
		require.NoError(t, err)
		assert.Equal(t, name, c.Layers[0].Name)
		assert.Equal(t, encoded(t, saved), encoded(t, c))
	}
	c, err := prepare.ParseConfig("q.yaml", []byte("layers:\n- name: 1.10\n"))
	require.NoError(t, err)
	assert.Equal(t, "1.10", c.Layers[0].Name, "a path is not a number")
}

func TestMistakesNameTheirLine(t *testing.T) {
	for text, message := range map[string]string{
		"weights:\n  bist: 4":                                      `line 2: the key "bist".* is "bits"`,
		"\nweighst:\n  bits: 4":                                    `line 2: the key "weighst".* is "weights"`,
		"weights:\nbits: 4":                                        `line 2: the key "bits" is unknown here`,
		"weights:\n  bits: 4\n  Bits: 5":                           `line 3: .*already set on line 2`,
		"weights:\n  bits:4":                                       `line 2: .*space after each colon`,
		"weights:\n  bits:":                                        `line 2: expected a single value`,
		"weights:\n  bits: 4.5":                                    `line 2: "4.5" is not a whole number`,
		"weights:\n  bits: 0":                                      `line 2: a width of 0 bits`,
		"weights:\n\tbits: 4":                                      `line 2: .*spaces`,
		"activations:\n  bits: 4\n  observer: kl":                  `line 3: the observer "kl" is not one of`,
		"activations:\n  options: {rate: 1}":                       `line 2: options need their observer`,
		"activations:\n  observer: fixed\n  options:\n   max: 0,5": `line 4: "0,5" is not a number`,
		"\n":                                 "the file is empty",
		"```yaml\nedge_bits: 4\n```":         "line 1: remove the Markdown fence",
		"equalize: maybe":                    `line 1: "maybe" is neither`,
		"layers:\n  name: fc":                `line 2: layers is a list`,
		"layers:\n- name: fc\n- float: true": `line 3: a rule needs a name or a type`,
		"layers:\n- name: *.conv":            `line 2: .*quotes`,
		"layers:\n- name: *conv":             `line 2: .*quotes`,
		"edge_bits: 4\n---\nedge_bits: 5":    `line 3: a second document`,
		"weights: &a\n  <<: *a":              `line 2: its aliases`,
	} {
		_, err := prepare.ParseConfig("q.yaml", []byte(text))
		if assert.Error(t, err, text) {
			assert.Regexp(t, "^q.yaml: "+message, err.Error())
		}
	}
	c, err := prepare.ParseConfig("q.yaml", []byte("layers:\n- name: fc\n- name: head\n"))
	require.NoError(t, err)
	_, err = prepare.Graph(network(t), c)
	require.ErrorContains(t, err, `q.yaml: line 3: the name "head" matches no layer`)
	_, err = prepare.ParseConfig("q.yaml", make([]byte, prepare.MaxConfigSize+1))
	require.ErrorContains(t, err, "limited to")
}

func FuzzParseConfig(f *testing.F) {
	f.Add([]byte(sample(f)))
	f.Add([]byte("weights: &a {bits: 3}\nactivations: {<<: *a, observer: fixed, options: {min: -1}}\n"))
	f.Fuzz(func(t *testing.T, text []byte) {
		c, err := prepare.ParseConfig("q.yaml", text)
		if err != nil {
			require.ErrorContains(t, err, "q.yaml")
			return
		}
		again, err := prepare.ParseConfig("q.yaml", []byte(encoded(t, c)))
		require.NoError(t, err)
		assert.Equal(t, encoded(t, c), encoded(t, again))
		_, _ = prepare.Graph(network(t), c) // rules need not match, but must not panic
	})
}
