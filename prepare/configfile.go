package prepare

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"regexp"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/qatkit/qatkit/internal/atomicfile"
)

// MaxConfigSize is the limit on a configuration file, in bytes.
const MaxConfigSize = 1 << 20

// LoadConfig reads a YAML file. Keys, observers and types may be in any letter case, with or without _ or -. An unknown or
// repeated key, or a bad value, is an error that names its line.
func LoadConfig(path string) (Config, error) {
	file, err := os.Open(path)
	if err != nil {
		return Config{}, err
	}
	defer func() { _ = file.Close() }() // it was only read
	text, err := io.ReadAll(io.LimitReader(file, MaxConfigSize+1))
	if err != nil {
		return Config{}, err
	}
	return ParseConfig(path, text)
}

// ParseConfig is LoadConfig for text in memory. Errors call it by the given name.
func ParseConfig(name string, text []byte) (Config, error) {
	if len(text) > MaxConfigSize {
		return Config{}, fmt.Errorf("%s: a configuration is limited to %d bytes", name, MaxConfigSize)
	}
	if len(bytes.TrimSpace(text)) == 0 { // more likely a failed copy than a wish for the defaults
		return Config{}, fmt.Errorf("%s: the file is empty; for the defaults, give no configuration", name)
	}
	var c Config
	r, decoder, read := &reader{name: name}, yaml.NewDecoder(bytes.NewReader(text)), false
	for {
		var document yaml.Node
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			return c, nil
		} else if err != nil {
			return Config{}, fmt.Errorf("%s: %s", name, explainSyntax(text, err))
		}
		root := document.Content[0]
		if isNull(root) {
			continue
		}
		if read {
			return Config{}, r.at(root, errors.New("a second document starts here; keep all settings in one"))
		}
		if err := r.config(&c)(root); err != nil {
			return Config{}, err
		}
		read = true
	}
}

// slips lists common ways to break YAML, of which the parser gives no remedy and at times no line.
var slips = []struct{ message, line, remedy string }{
	{`alphabetic|unknown anchor`, `(?im)^[^#\n]*name *: +\*`, "put quotes around a pattern that starts with *"},
	{`cannot start any token|tab`, `(?m)^ *\t`, "indent with spaces, not tabs"},
	{`cannot start any token`, "(?m)^```", "remove the Markdown fence"},
}

func explainSyntax(text []byte, err error) string {
	for _, slip := range slips {
		if at := regexp.MustCompile(slip.line).FindIndex(text); at != nil && regexp.MustCompile(slip.message).MatchString(err.Error()) {
			return fmt.Sprintf("line %d: %s", 1+bytes.Count(text[:at[0]], []byte("\n")), slip.remedy)
		}
	}
	return strings.TrimPrefix(err.Error(), "yaml: ")
}

// Encode returns the configuration as YAML that ParseConfig reads.
func (c Config) Encode() ([]byte, error) {
	if err := c.Validate(); err != nil {
		return nil, err
	}
	var text bytes.Buffer
	encoder := yaml.NewEncoder(&text)
	encoder.SetIndent(2)
	err := errors.Join(encoder.Encode(c), encoder.Close())
	return text.Bytes(), err
}

// Save writes the configuration as a file that LoadConfig reads.
func (c Config) Save(path string) error {
	text, err := c.Encode()
	if err != nil {
		return err
	}
	return atomicfile.WriteBytes(path, text)
}
