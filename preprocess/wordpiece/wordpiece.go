// Package wordpiece turns text into the token ids of BERT and its kin, as Hugging Face's tokenizers do.
package wordpiece

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"
)

// Limits far above real use.
const (
	// MaxVocabulary bounds the ids.
	MaxVocabulary = 1 << 20
	// MaxTokens bounds the length of a sequence.
	MaxTokens         = 1 << 16
	maxAdded, maxWord = 1 << 14, 1000
)

// Config is all that a Tokenizer is made from. Its JSON form is what a model stores.
type Config struct {
	// Vocabulary has the tokens in id order, separated by spaces. No token contains a space.
	Vocabulary string `json:"vocabulary"`
	// Prefix marks the tokens that continue a word.
	Prefix string `json:"prefix"`
	// Unknown is the id of a word that has no tokens, or more than MaxWord characters. Pad is that of padding.
	Unknown int `json:"unknown"`
	MaxWord int `json:"max_word"`
	Pad     int `json:"pad"`
	Normalizer
	Added []Added `json:"added,omitempty"`
	// Single and Pair are the templates of a sequence of one text and of two.
	Single []Piece `json:"single"`
	Pair   []Piece `json:"pair"`
	// MaxTokens is the length to which a sequence is truncated, special tokens included, or 0 for none.
	MaxTokens int `json:"max_tokens,omitempty"`
}

// Added is a token that is matched whole, ahead of the splitting into words: in the text as it is, or once that is Normalized.
type Added struct {
	ID         int    `json:"id"`
	Content    string `json:"content"`
	Normalized bool   `json:"normalized,omitempty"`
}

// Piece is a part of a template: the first or the second Text, or if that is 0 the special token ID. Type is its token type.
type Piece struct {
	Text int `json:"text,omitempty"`
	ID   int `json:"id,omitempty"`
	Type int `json:"type,omitempty"`
}

// Tokenizer is a WordPiece tokenizer. It is safe for concurrent use.
type Tokenizer struct {
	config Config
	// starts and continuations give the ids of the tokens of a word, the latter without their prefix.
	starts, continuations map[string]int
	raw, normalized       addedTokens
	size, longest         int
}

// New checks a configuration, and indexes its vocabulary.
func New(c Config) (*Tokenizer, error) {
	t := &Tokenizer{config: c, starts: map[string]int{}, continuations: map[string]int{}, size: strings.Count(c.Vocabulary, " ") + 1}
	ids := []int{t.size - 1, c.Unknown, c.Pad}
	for _, a := range c.Added {
		ids = append(ids, a.ID)
	}
	for texts, template := range [][]Piece{c.Single, c.Pair} {
		var found []int
		for _, p := range template {
			if ids = append(ids, p.ID, p.Type); p.Text != 0 {
				found = append(found, p.Text)
			}
		}
		if slices.Sort(found); !slices.Equal(found, []int{1, 2}[:texts+1]) {
			return nil, fmt.Errorf("the template for %d texts must hold each of them once", texts+1)
		}
	}
	switch least := max(len(c.Single), len(c.Pair)); {
	case slices.Min(ids) < 0 || slices.Max(ids) >= MaxVocabulary:
		return nil, fmt.Errorf("its ids run from %d to %d, but must be from 0 and below the limit of %d", slices.Min(ids), slices.Max(ids), MaxVocabulary)
	case len(c.Added) > maxAdded || c.MaxWord > maxWord:
		return nil, fmt.Errorf("%d added tokens or words of %d characters are past the limits of %d and %d", len(c.Added), c.MaxWord, maxAdded, maxWord)
	case c.MaxTokens != 0 && (c.MaxTokens < least || c.MaxTokens > MaxTokens):
		return nil, fmt.Errorf("it truncates to %d tokens, but that must be from %d to %d", c.MaxTokens, least, MaxTokens)
	}
	for id, token := range strings.Split(c.Vocabulary, " ") {
		t.starts[token], t.longest = id, max(t.longest, len(token))
		if rest, continues := strings.CutPrefix(token, c.Prefix); continues {
			t.continuations[rest] = id
		}
	}
	t.size = slices.Max(ids) + 1
	var err error
	if t.raw, err = c.addedTokens(false); err == nil {
		t.normalized, err = c.addedTokens(true)
	}
	return t, err
}

// Size returns the vocabulary size, which is the number of rows that an embedding table needs.
func (t *Tokenizer) Size() int { return t.size }

// Sequence is what a model takes for one text or a pair. Both lists have one length.
type Sequence struct{ IDs, Types []int }

// Encode returns the tokens of a text, with the special ones. Bytes that are not UTF-8 count as U+FFFD.
func (t *Tokenizer) Encode(text string) Sequence { return t.fill(t.config.Single, t.ids(text), nil) }

// EncodePair is Encode for two texts. Truncation takes from the longer one first.
func (t *Tokenizer) EncodePair(first, second string) Sequence {
	return t.fill(t.config.Pair, t.ids(first), t.ids(second))
}

func (t *Tokenizer) fill(template []Piece, a, b []int) (s Sequence) {
	room := t.config.MaxTokens
	for _, p := range template {
		if p.Text == 0 {
			room--
		}
	}
	if t.config.MaxTokens > 0 && len(a)+len(b) > room {
		short, long := &a, &b
		if len(a) > len(b) {
			short, long = long, short
		}
		*short = (*short)[:min(len(*short), room/2)]
		*long = (*long)[:room-len(*short)]
	}
	for _, p := range template {
		ids := [][]int{{p.ID}, a, b}[p.Text]
		s.IDs, s.Types = append(s.IDs, ids...), append(s.Types, slices.Repeat([]int{p.Type}, len(ids))...)
	}
	return s
}

func (t *Tokenizer) ids(text string) []int {
	return t.raw.split(nil, text, func(ids []int, text string) []int {
		return t.normalized.split(ids, t.config.normalize(text), func(ids []int, text string) []int {
			for word := range words(text) {
				ids = t.appendWord(ids, word)
			}
			return ids
		})
	})
}

// appendWord takes the longest token that fits, again and again.
func (t *Tokenizer) appendWord(ids []int, word string) []int {
	if utf8.RuneCountInString(word) > t.config.MaxWord {
		return append(ids, t.config.Unknown)
	}
	before, tokens := len(ids), t.starts
	for end := min(len(word), t.longest); end > 0; end-- {
		if id, found := tokens[word[:end]]; found {
			ids, word, tokens = append(ids, id), word[end:], t.continuations
			end = min(len(word), t.longest) + 1
		}
	}
	if word != "" {
		return append(ids[:before], t.config.Unknown)
	}
	return ids
}

// addedTokens finds the leftmost of some tokens, and of those the longest.
type addedTokens struct {
	pattern *regexp.Regexp
	ids     map[string]int
}

func (c Config) addedTokens(normalized bool) (addedTokens, error) {
	a, choices := addedTokens{ids: map[string]int{}}, []string(nil)
	for _, token := range c.Added {
		if normalized {
			token.Content = c.normalize(token.Content)
		}
		if token.Normalized == normalized && token.Content != "" {
			a.ids[token.Content], choices = token.ID, append(choices, regexp.QuoteMeta(token.Content))
		}
	}
	if choices == nil {
		return a, nil
	}
	var err error
	if a.pattern, err = regexp.Compile(strings.Join(choices, "|")); err != nil {
		return a, fmt.Errorf("its added tokens cannot be matched: %.100w", err)
	}
	a.pattern.Longest()
	return a, nil
}

// split appends the ids of the added tokens in text, and has between append those of the rest.
func (a addedTokens) split(ids []int, text string, between func(ids []int, text string) []int) []int {
	start := 0
	if a.pattern != nil {
		for _, match := range a.pattern.FindAllStringIndex(text, -1) {
			ids, start = append(between(ids, text[start:match[0]]), a.ids[text[match[0]:match[1]]]), match[1]
		}
	}
	return between(ids, text[start:])
}
