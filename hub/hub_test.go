package hub_test

import (
	"errors"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/qatkit/qatkit/hub"
	"github.com/qatkit/qatkit/onnx"
	"github.com/qatkit/qatkit/preprocess"
	"github.com/qatkit/qatkit/preprocess/tokens"
)

func Example() {
	g, err := hub.Load("testdata/classifier")
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(preprocess.Classes(g))
	// Output: [cards orders accounts] <nil>
}

// changed copies the encoder's folder, and gives a file another content, or removes it for "".
func changed(t *testing.T, name, content string) string {
	folder := t.TempDir()
	require.NoError(t, os.CopyFS(folder, os.DirFS("testdata/encoder")))
	if require.NoError(t, os.RemoveAll(filepath.Join(folder, name))); content != "" {
		require.NoError(t, os.WriteFile(filepath.Join(folder, name), []byte(content), 0o600))
	}
	return folder
}

func TestTruncatesAsTheFolderSaysOrAtTheLastPosition(t *testing.T) {
	for folder, want := range map[string]int{"testdata/encoder": 40, "testdata/classifier": 40, changed(t, "sentence_bert_config.json", ""): 48} {
		g, err := hub.Load(folder)
		require.NoError(t, err)
		s, err := tokens.Of(g.Meta)
		require.NoError(t, err)
		assert.Equal(t, want, s.Tokenizer.MaxTokens, folder)
	}
}

func TestFindsTheSnapshotOfACache(t *testing.T) {
	cache := t.TempDir()
	require.NoError(t, os.CopyFS(filepath.Join(cache, "snapshots", "abc"), os.DirFS("testdata/classifier")))
	require.NoError(t, os.Mkdir(filepath.Join(cache, "refs"), 0o700))
	require.NoError(t, os.WriteFile(filepath.Join(cache, "refs", "main"), []byte("abc"), 0o600))
	var read []string
	_, err := hub.Load(cache, onnx.OnRead(func(path string) error { read = append(read, filepath.Base(path)); return nil }))
	require.NoError(t, err)
	assert.ElementsMatch(t, []string{"model.onnx", "tokenizer.json", "tokenizer_config.json", "config.json"}, read)
	_, err = hub.Load(cache, onnx.OnRead(func(string) error { return errors.ErrUnsupported }))
	assert.ErrorIs(t, err, errors.ErrUnsupported)
}

func TestRefusals(t *testing.T) {
	for _, c := range [][3]string{
		{"onnx", "", "has no ONNX file"},
		{"1_Pooling", "", "config.json is missing"},
		{"1_Pooling/config.json", `{"pooling_mode_lasttoken": true}`, `"lasttoken" is none of`},
		{"1_Pooling/config.json", `{"pooling_mode_cls_token": true, "pooling_mode_mean_tokens": true}`, `"cls+mean"`},
		{"modules.json", `[{"type": "sentence_transformers.models.Dense"}]`, "has a Dense"},
		{"modules.json", `[{`, "modules.json: unexpected end"},
		{"tokenizer.json", `{"model": {"type": "BPE", "vocab": {}}}`, "its model is BPE"},
		{"tokenizer.json", `{"model": {"vocab": {"": 999}}, "pre_tokenizer": {"type": "BertPreTokenizer"}}`, "but the tokenizer has 1000 tokens"},
	} {
		_, err := hub.Load(changed(t, c[0], c[1]))
		assert.ErrorContains(t, err, c[2])
	}
	_, err := hub.Load("testdata")
	assert.ErrorContains(t, err, "give the path of one")
}
