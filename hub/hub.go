// Package hub reads a model from a folder as Hugging Face publishes it: its ONNX file, with its tokenizer, pooling and class names.
// It downloads nothing.
package hub

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/qatkit/qatkit/engine/scores"
	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/internal/textfile"
	"github.com/qatkit/qatkit/onnx"
	"github.com/qatkit/qatkit/preprocess"
	"github.com/qatkit/qatkit/preprocess/tokens"
	"github.com/qatkit/qatkit/preprocess/wordpiece"
)

// maxConfigBytes is the limit on each file of settings.
const maxConfigBytes = 8 << 20

// folder keeps the first error of reading its settings.
type folder struct {
	path string
	tell func(path string) error
	err  error
}

// Load reads a downloaded model folder, or a model's folder in the Hugging Face cache. onnx.OnRead is called for every
// file that it reads.
func Load(path string, options ...onnx.Option) (*graph.Graph, error) {
	if revision, err := textfile.Read(filepath.Join(path, "refs", "main"), maxConfigBytes); err == nil {
		path = filepath.Join(path, "snapshots", filepath.Base(strings.TrimSpace(revision)))
	}
	f := &folder{path: path, tell: onnx.Listener(options...)}
	model, err := f.findModel()
	if err = cmp.Or(err, f.tell(model)); err != nil {
		return nil, err
	}
	g, err := onnx.Load(model, options...)
	if err != nil {
		return nil, err
	}
	for _, step := range []func(*graph.Graph) error{f.tokenize, f.pool, f.nameClasses} {
		if err := step(g); f.err != nil {
			return nil, f.err
		} else if err != nil {
			return nil, fmt.Errorf("%s: %w", path, err)
		}
	}
	return g, nil
}

// findModel prefers model.onnx, which is the float one.
func (f *folder) findModel() (string, error) {
	for _, pattern := range []string{"model.onnx", "onnx/model.onnx", "*.onnx", "onnx/*.onnx"} {
		switch names, _ := fs.Glob(os.DirFS(f.path), pattern); {
		case len(names) == 1:
			return filepath.Join(f.path, names[0]), nil
		case len(names) > 1:
			return "", fmt.Errorf("%s: the folder has %q, and no model.onnx; give the path of one", f.path, names)
		}
	}
	return "", fmt.Errorf("%s: the folder has no ONNX file; download one, or make it with optimum-cli export onnx", f.path)
}

// find gives the path of a file, or "" if the folder lacks it.
func (f *folder) find(name string) string {
	path := filepath.Join(f.path, name)
	if _, err := os.Lstat(path); errors.Is(err, fs.ErrNotExist) || !filepath.IsLocal(name) {
		return ""
	}
	f.err = cmp.Or(f.err, f.tell(path))
	return path
}

// read leaves a value as it is if the folder lacks the file.
func (f *folder) read(name string, value any) {
	if path := f.find(name); path != "" && f.err == nil {
		var text string
		if text, f.err = textfile.Read(path, maxConfigBytes); f.err != nil {
			return
		}
		if err := json.Unmarshal([]byte(text), value); err != nil {
			f.err = fmt.Errorf("%s: %w; download it again", path, err)
		}
	}
}

// tokenize truncates as sentence-transformers or transformers would, which both overrule tokenizer.json.
func (f *folder) tokenize(g *graph.Graph) error {
	path := cmp.Or(f.find("tokenizer.json"), f.find("onnx/tokenizer.json"))
	if path == "" {
		return nil
	}
	config, err := wordpiece.Load(path)
	if f.err = cmp.Or(f.err, err); f.err != nil {
		return f.err
	}
	var sentences struct {
		Length    int  `json:"max_seq_length"`
		Lowercase bool `json:"do_lower_case"`
	}
	var tokenizer struct {
		Length float64 `json:"model_max_length"` // 1e30 if there is none
	}
	f.read("sentence_bert_config.json", &sentences)
	if f.read("tokenizer_config.json", &tokenizer); tokenizer.Length > wordpiece.MaxTokens {
		tokenizer.Length = 0
	}
	config.MaxTokens, config.Lowercase = cmp.Or(sentences.Length, int(tokenizer.Length), config.MaxTokens), config.Lowercase || sentences.Lowercase
	return tokens.Settings{Tokenizer: config}.Store(g)
}

var poolings = map[string]tokens.Pooling{"mean_tokens": tokens.Mean, "cls_token": tokens.CLS, "max_tokens": tokens.Max}

// pool adds the modules of sentence-transformers, unless the ONNX file has them.
func (f *folder) pool(g *graph.Graph) error {
	if at := slices.IndexFunc(g.Outputs, func(out graph.Output) bool { return out.Name == "sentence_embedding" }); at >= 0 {
		return g.EndWith(g.Outputs[at].Name, g.Outputs[at].Node)
	}
	var modules []struct{ Path, Type string }
	f.read("modules.json", &modules)
	for _, module := range modules {
		var err error
		switch kind := module.Type[strings.LastIndex(module.Type, ".")+1:]; kind {
		case "Transformer":
		case "Pooling":
			err = tokens.Pool(g, f.pooling(filepath.Join(module.Path, "config.json")))
		case "Normalize":
			err = tokens.Normalize(g)
		default:
			err = fmt.Errorf("modules.json has a %.40s, which is not supported; export the whole SentenceTransformer to ONNX", kind)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// pooling names all the modes that a file turns on, for Pool to refuse any but one that it has.
func (f *folder) pooling(name string) tokens.Pooling {
	var config map[string]any
	if f.read(name, &config); config == nil {
		f.err = cmp.Or(f.err, fmt.Errorf("%s: modules.json names a pooling, but %s is missing; download it too", f.path, name))
	}
	var modes []string
	for key, value := range config {
		if mode, is := strings.CutPrefix(key, "pooling_mode_"); is && value == true {
			modes = append(modes, cmp.Or(string(poolings[mode]), mode))
		} else if mode, is := value.(string); is && key == "pooling_mode" {
			modes = append(modes, mode)
		}
	}
	slices.Sort(modes)
	return tokens.Pooling(strings.Join(modes, "+"))
}

// nameClasses passes over the names that every configuration has by default, and those of a head that the file lacks.
func (f *folder) nameClasses(g *graph.Graph) error {
	var config struct{ ID2Label map[int]string }
	f.read("config.json", &config)
	names := make([]string, len(config.ID2Label))
	for class := range names {
		if names[class] = config.ID2Label[class]; names[class] == "" {
			return fmt.Errorf("id2label in config.json has no name for class %d", class)
		}
	}
	shapes, err := g.Shapes(nil)
	if err == nil && len(names) > 1 && names[0] != "LABEL_0" && !tokens.IsEncoder(g) && scores.Fits(shapes[g.Outputs[0].Node], len(names)) {
		preprocess.SetClasses(g, names)
	}
	return err
}
