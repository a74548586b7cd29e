package wordpiece

import (
	"iter"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/unicode/norm"
	"golang.org/x/text/unicode/rangetable"
)

// Normalizer holds the steps of BertNormalizer, in the order in which they run.
type Normalizer struct {
	// Clean drops control characters, and Chinese makes a word of each ideograph.
	Clean        bool `json:"clean,omitempty"`
	Chinese      bool `json:"chinese,omitempty"`
	StripAccents bool `json:"strip_accents,omitempty"`
	Lowercase    bool `json:"lowercase,omitempty"`
}

// categorized has the characters whose category Hugging Face's tables know. Later ones are like letters to it.
var categorized = rangetable.Assigned("8.0.0")

// recategorized gives the category in those tables of the characters that Unicode has moved since.
var recategorized = map[rune]*unicode.RangeTable{0x166D: unicode.P, 0x1734: unicode.Mn, 0x1885: unicode.L, 0x1886: unicode.L, 0xA9BD: unicode.Mc, 0x111C9: unicode.P}

func is(r rune, categories ...*unicode.RangeTable) bool {
	if old, moved := recategorized[r]; moved {
		return slices.Contains(categories, old)
	}
	return unicode.In(r, categories...) && unicode.Is(categorized, r)
}

// ideographs has the blocks that Hugging Face takes for Chinese.
var ideographs = &unicode.RangeTable{
	R16: []unicode.Range16{{Lo: 0x3400, Hi: 0x4DBF, Stride: 1}, {Lo: 0x4E00, Hi: 0x9FFF, Stride: 1}, {Lo: 0xF900, Hi: 0xFAFF, Stride: 1}},
	R32: []unicode.Range32{
		{Lo: 0x20000, Hi: 0x2A6DF, Stride: 1}, {Lo: 0x2A700, Hi: 0x2B81F, Stride: 1}, {Lo: 0x2B920, Hi: 0x2CEAF, Stride: 1}, {Lo: 0x2F800, Hi: 0x2FA1F, Stride: 1},
	},
}

func (n Normalizer) normalize(text string) string {
	var b strings.Builder
	for _, r := range text {
		switch {
		case n.Clean && (r == utf8.RuneError || is(r, unicode.Cc, unicode.Cf, unicode.Co) && !strings.ContainsRune("\t\n\r", r)):
		case n.Clean && unicode.IsSpace(r):
			b.WriteByte(' ')
		case n.Chinese && unicode.Is(ideographs, r):
			b.WriteString(" " + string(r) + " ")
		default:
			b.WriteRune(r)
		}
	}
	if text = b.String(); n.StripAccents {
		text = strings.Map(func(r rune) rune {
			if is(r, unicode.Mn) {
				return -1
			}
			return r
		}, norm.NFD.String(text))
	}
	if n.Lowercase { // İ is the one letter that becomes two, and a final Σ is not special
		text = strings.ToLower(strings.ReplaceAll(text, "İ", "i\u0307"))
	}
	return text
}

// isPunctuation counts the symbols of ASCII too.
func isPunctuation(r rune) bool { return is(r, unicode.P) || r < utf8.RuneSelf && unicode.IsSymbol(r) }

// words splits at white space, and around each punctuation mark.
func words(text string) iter.Seq[string] {
	return func(yield func(string) bool) {
		for field := range strings.FieldsSeq(text) {
			for field != "" {
				end := strings.IndexFunc(field, isPunctuation)
				if end < 0 {
					end = len(field)
				} else if end == 0 {
					_, end = utf8.DecodeRuneInString(field)
				}
				if !yield(field[:end]) {
					return
				}
				field = field[end:]
			}
		}
	}
}
