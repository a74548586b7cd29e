package wordpiece

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/qatkit/qatkit/internal/textfile"
)

// MaxFileBytes is the limit on a tokenizer.json.
const MaxFileBytes = 64 << 20

// usualMaxWord is the default of Hugging Face's tokenizers. With 0, every word would be unknown.
const usualMaxWord = 100

// file is the part of a tokenizer.json that decides the ids.
type file struct {
	Model struct {
		Type    string
		Vocab   json.RawMessage
		Merges  json.RawMessage
		Unknown string `json:"unk_token"`
		Prefix  string `json:"continuing_subword_prefix"`
		MaxWord int    `json:"max_input_chars_per_word"`
	}
	Normalizer struct {
		Type         string
		Clean        bool  `json:"clean_text"`
		Chinese      bool  `json:"handle_chinese_chars"`
		StripAccents *bool `json:"strip_accents"`
		Lowercase    bool
	}
	PreTokenizer  struct{ Type string } `json:"pre_tokenizer"`
	PostProcessor postProcessor         `json:"post_processor"`
	Added         []struct {
		Added
		SingleWord bool `json:"single_word"`
	} `json:"added_tokens"`
	Truncation struct {
		Direction, Strategy string
		MaxLength           int `json:"max_length"`
	}
	Padding struct {
		Direction string
		ID        *int `json:"pad_id"`
	}
}

// Load reads Hugging Face's tokenizer.json.
func Load(path string) (Config, error) {
	text, err := textfile.Read(path, MaxFileBytes)
	if err != nil {
		return Config{}, err
	}
	c, err := Parse([]byte(text))
	if err != nil {
		return c, fmt.Errorf("%s: %w", path, err)
	}
	return c, nil
}

// Parse is Load for the content of a file. It refuses other kinds of tokenizer by name.
func Parse(content []byte) (Config, error) {
	var f file
	err := json.Unmarshal(content, &f)
	if err == nil && f.Model.Vocab == nil {
		err = errors.New("it has no vocabulary")
	}
	if err != nil {
		return Config{}, fmt.Errorf("it is not a tokenizer.json, as the save_pretrained of a fast tokenizer writes it: %w", err)
	}
	if err := f.checkKinds(); err != nil {
		return Config{}, err
	}
	n := f.Normalizer
	c := Config{
		Prefix: f.Model.Prefix, MaxWord: cmp.Or(f.Model.MaxWord, usualMaxWord), MaxTokens: f.Truncation.MaxLength,
		Normalizer: Normalizer{n.Clean, n.Chinese, *cmp.Or(n.StripAccents, &n.Lowercase), n.Lowercase},
	}
	for _, a := range f.Added {
		if c.Added = append(c.Added, a.Added); a.SingleWord {
			return c, fmt.Errorf("the added token %.40q is single_word, which is not supported; add it without that", a.Content)
		}
	}
	var ids map[string]int
	if err := json.Unmarshal(f.Model.Vocab, &ids); err != nil {
		return c, fmt.Errorf("its vocabulary is damaged: %w", err)
	}
	var found bool
	if c.Unknown, found = ids[f.Model.Unknown]; !found {
		return c, fmt.Errorf("its vocabulary lacks the unknown token %.40q", f.Model.Unknown)
	}
	c.Pad = *cmp.Or(f.Padding.ID, new(cmp.Or(ids["[PAD]"], ids["<pad>"]))) // under a mask, any id would do
	if c.Vocabulary, err = joined(ids); err != nil {
		return c, err
	}
	if c.Single, c.Pair, err = f.PostProcessor.templates(); err != nil {
		return c, err
	}
	_, err = New(c)
	return c, err
}

func (f *file) checkKinds() error {
	model := "WordPiece" // old files do not name it
	if f.Model.Merges != nil {
		model = "BPE"
	} else if f.Model.Vocab[0] == '[' {
		model = "Unigram"
	}
	for _, part := range [][]string{ // its name, its kind, and those that are supported
		{"model", cmp.Or(f.Model.Type, model), "WordPiece"},
		{"normalizer", cmp.Or(f.Normalizer.Type, "null"), "BertNormalizer", "null"},
		{"pre_tokenizer", cmp.Or(f.PreTokenizer.Type, "null"), "BertPreTokenizer"},
		{"post_processor", cmp.Or(f.PostProcessor.Type, "null"), "TemplateProcessing", "BertProcessing", "RobertaProcessing", "null"},
		{"truncation", cmp.Or(f.Truncation.Strategy, "LongestFirst"), "LongestFirst"},
		{"side of truncation", cmp.Or(f.Truncation.Direction, "Right"), "Right"},
		{"side of padding", cmp.Or(f.Padding.Direction, "Right"), "Right"},
	} {
		if !slices.Contains(part[2:], part[1]) {
			return fmt.Errorf("its %s is %.40s, and qatkit has only %s; tokenize elsewhere, and give the ONNX file the ids as arrays",
				part[0], part[1], strings.Join(part[2:], ", "))
		}
	}
	return nil
}

// joined leaves out the tokens with a space, which match no word.
func joined(ids map[string]int) (string, error) {
	var tokens []string
	for token, id := range ids {
		if id < 0 || id >= MaxVocabulary {
			return "", fmt.Errorf("the id %d must be from 0 and below the limit of %d", id, MaxVocabulary)
		}
		if tokens = append(tokens, make([]string, max(id+1-len(tokens), 0))...); token == "" || strings.Contains(token, " ") {
			continue
		}
		if tokens[id] != "" {
			return "", fmt.Errorf("two tokens have the id %d", id)
		}
		tokens[id] = token
	}
	return strings.Join(tokens, " "), nil
}

type postProcessor struct {
	Type string
	// A step of a template has one key, Sequence or SpecialToken.
	Single, Pair []map[string]struct {
		ID   string
		Type int `json:"type_id"`
	}
	Special map[string]struct{ IDs []int } `json:"special_tokens"`
	// CLS and SEP are a token and its id.
	CLS, SEP [2]any
}

func (p postProcessor) templates() (single, pair []Piece, _ error) {
	a, b := Piece{Text: 1}, Piece{Text: 2, Type: 1}
	cls, hasCLS := p.CLS[1].(float64)
	sep, hasSEP := p.SEP[1].(float64)
	start, end := Piece{ID: int(cls)}, Piece{ID: int(sep)}
	switch {
	case p.Type == "":
		return []Piece{a}, []Piece{a, b}, nil
	case p.Type == "TemplateProcessing":
	case !hasCLS || !hasSEP:
		return nil, nil, fmt.Errorf("its %s lacks the id of cls or sep", p.Type)
	case p.Type == "BertProcessing":
		return []Piece{start, a, end}, []Piece{start, a, end, b, {ID: end.ID, Type: 1}}, nil
	default:
		return []Piece{start, a, end}, []Piece{start, a, end, end, {Text: 2}, end}, nil
	}
	var templates [2][]Piece
	for i, step := range slices.Concat(p.Single, p.Pair) {
		template := &templates[min(max(i+1-len(p.Single), 0), 1)]
		text, special := step["Sequence"], step["SpecialToken"]
		switch ids := p.Special[special.ID].IDs; {
		case text.ID == "A" || text.ID == "B":
			*template = append(*template, Piece{Text: 1 + strings.Index("AB", text.ID), Type: text.Type})
		case len(ids) == 1:
			*template = append(*template, Piece{ID: ids[0], Type: special.Type})
		default:
			return nil, nil, fmt.Errorf("the special token %.40q of its template has %d ids, and must have one", special.ID, len(ids))
		}
	}
	return templates[0], templates[1], nil
}
