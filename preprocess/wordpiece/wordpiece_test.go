package wordpiece_test

import (
	"cmp"
	"encoding/json"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/qatkit/qatkit/preprocess/wordpiece"
)

func Example() {
	config, err := wordpiece.Load("testdata/uncased.json")
	if err != nil {
		log.Fatal(err)
	}
	tokenizer, err := wordpiece.New(config)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(tokenizer.EncodePair("Thé", "quick!").Types)
	// Output: [0 0 0 1 1 1]
}

func contentOf(t testing.TB, path string) string {
	content, err := os.ReadFile(path)
	require.NoError(t, err)
	return string(content)
}

func TestIDsAreHuggingFaces(t *testing.T) {
	paths, _ := filepath.Glob(filepath.Join(cmp.Or(os.Getenv("QAT_TOKENIZERS"), "testdata"), "*.json"))
	require.NotEmpty(t, paths)
	for _, path := range paths {
		config, err := wordpiece.Load(path)
		require.NoError(t, err)
		tokenizer, err := wordpiece.New(config)
		require.NoError(t, err)
		lines := 0
		for line := range strings.Lines(contentOf(t, path+"l")) {
			var want struct {
				wordpiece.Sequence
				Texts []string
			}
			require.NoError(t, json.Unmarshal([]byte(line), &want))
			got := tokenizer.Encode(want.Texts[0])
			if lines++; len(want.Texts) == 2 {
				got = tokenizer.EncodePair(want.Texts[0], want.Texts[1])
			}
			assert.Equal(t, want.Sequence, got, "%sl:%d: %+q", path, lines, want.Texts)
		}
		t.Logf("%s: %d lines", path, lines)
	}
}

func TestRefusesByName(t *testing.T) {
	good := contentOf(t, "testdata/uncased.json")
	for _, c := range [][3]string{
		{`"WordPiece"`, `"Unigram"`, "its model is Unigram"},
		{`"type":"WordPiece"`, `"merges":[]`, "its model is BPE"},
		{`"BertNormalizer"`, `"NFKC"`, "its normalizer is NFKC"},
		{`"BertPreTokenizer"`, `"Metaspace"`, "its pre_tokenizer is Metaspace"},
		{`"TemplateProcessing"`, `"ByteLevel"`, "its post_processor is ByteLevel"},
		{`"LongestFirst"`, `"OnlySecond"`, "OnlySecond"},
		{`"Right"`, `"Left"`, "truncation is Left"},
		{`"single_word":false`, `"single_word":true`, `"[CLS]" is single_word`},
		{`"[UNK]":1`, `"[OOV]":1`, `lacks the unknown token "[UNK]"`},
		{`"[PAD]":0`, `"[PAD]":1`, "two tokens have the id 1"},
		{`"[PAD]":0`, `"[PAD]":2000000000`, "limit of 1048576"},
		{`"id":"B"`, `"id":"A"`, "each of them once"},
		{`"max_length":160`, `"max_length":2`, "from 5 to 65536"},
		{`"vocab"`, `"words"`, "not a tokenizer.json"},
	} {
		_, err := wordpiece.Parse([]byte(strings.Replace(good, c[0], c[1], 1)))
		assert.ErrorContains(t, err, c[2])
	}
}

func TestTheLongestWordHasADefault(t *testing.T) {
	config, err := wordpiece.Parse([]byte(strings.Replace(contentOf(t, "testdata/uncased.json"), "max_input_chars_per_word", "other", 1)))
	require.NoError(t, err)
	assert.Equal(t, 100, config.MaxWord)
}

func FuzzTokenizer(f *testing.F) {
	for _, name := range []string{"uncased", "cased", "unclean"} {
		f.Add(contentOf(f, "testdata/"+name+".json"), "The qui\xffck [MASK] İ 你好", strings.Repeat("é, ", 99))
	}
	f.Fuzz(func(t *testing.T, file, a, b string) {
		config, err := wordpiece.Parse([]byte(file))
		if err != nil {
			return
		}
		tokenizer, err := wordpiece.New(config)
		require.NoError(t, err)
		for _, s := range []wordpiece.Sequence{tokenizer.Encode(a), tokenizer.EncodePair(a, b)} {
			require.Len(t, s.Types, len(s.IDs))
			require.LessOrEqual(t, len(s.IDs), cmp.Or(config.MaxTokens, len(s.IDs)))
			for _, id := range s.IDs {
				require.Less(t, id, tokenizer.Size())
			}
		}
	})
}
