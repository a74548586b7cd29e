package main

import (
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/qatkit/qatkit/data"
	"github.com/qatkit/qatkit/infer/text"
	"github.com/qatkit/qatkit/testkit"
)

// inHub moves to a folder with the tiny BERTs, and questions on three topics as a table and as lines.
func inHub(t *testing.T) (lines []string) {
	folder := t.TempDir()
	require.NoError(t, os.CopyFS(folder, os.DirFS("../../hub/testdata")))
	t.Chdir(folder)
	table, fillers := "topic,question\n", strings.Fields("the how do i my is to can where new")
	for i := range 150 {
		words := []string{"card stolen", "parcel late", "password reset"}[i%3]
		lines = append(lines, fmt.Sprintf("%s, %s %s", fillers[i%10], words, strings.Join(fillers[:i%7], " ")))
		table += fmt.Sprintf("%s,%q\n", []string{"cards", "orders", "accounts"}[i%3], lines[i])
	}
	lines[5] = ""
	writeText(t, "questions.csv", table)
	writeText(t, "lines.txt", strings.Join(lines, "\r\n")+"\r\n\r\n")
	return lines
}

func TestRunGivesEachLineTheBitsOfAService(t *testing.T) {
	lines := inHub(t)
	succeeds(t, "convert encoder/onnx/model.onnx --tokenizer encoder/tokenizer.json --pooling mean --normalize --calibrate lines.txt -o int8")
	succeeds(t, "run int8 --pooling mean --input lines.txt -o y.npz")
	m, err := text.Load("int8")
	require.NoError(t, err)
	want, err := m.Embed(t.Context(), lines...)
	require.NoError(t, err)
	assert.Equal(t, slices.Concat(want...), arraysOf(t, "y.npz")["embedding"].Floats)

	succeeds(t, "compare encoder/onnx/model.onnx int8 --data lines.txt")
	succeeds(t, "train encoder --teacher encoder/onnx/model.onnx --data lines.txt --epochs 1 --lr 1e-5 -o taught")
	assert.Contains(t, succeeds(t, "run encoder/onnx/model.onnx --tokenizer encoder/tokenizer.json --input lines.txt").stdout, "y f32 150x16x32")
	assert.Contains(t, succeeds(t, "run classifier --input lines.txt").stdout, "\n150\tcards\t")
	assert.Contains(t, succeeds(t, "convert encoder --columns question --label topic --calibrate questions.csv -o int8").stderr, `"topic" is ignored`)
	assert.Contains(t, succeeds(t, "convert classifier --columns question --calibrate questions.csv -o int8").stderr, "--label")
}

func TestEncoderLearnsANewHeadFromATable(t *testing.T) {
	inHub(t)
	succeeds(t, "train encoder --data questions.csv --columns question --label topic --new-head --train-only head --lr 0.01 --batch 16 -o tuned")
	succeeds(t, "prepare tuned --calibrate lines.txt -o prepared")
	succeeds(t, "train prepared --data questions.csv --epochs 1 -o trained")
	succeeds(t, "convert trained -o int8")
	assert.Greater(t, accuracyOf(t, "int8", "questions.csv"), 0.95)
	writeText(t, "new.csv", "Question;topic\nparcel late;\nreset my password;?\n")
	assert.Regexp(t, "^1\torders\t.*\n2\taccounts\t", succeeds(t, "run int8 --input new.csv").stdout)
}

func TestTwoColumnsAreAPair(t *testing.T) {
	inHub(t)
	writeText(t, "pairs.tsv", "document\tquery\nI lost my card.\tmy card\n")
	got := jsonOf[struct{ Samples []struct{ Values []float64 } }](t, "run ranker.onnx --tokenizer encoder/tokenizer.json --columns query,document --input pairs.tsv")
	var want struct {
		Results struct{ Relevance [][]float64 }
	}
	require.NoError(t, json.Unmarshal(contentOf(t, "expected.json"), &want))
	testkit.Close(t, want.Results.Relevance[0], got.Samples[0].Values, 2e-5)
}

func TestRefusalsOfText(t *testing.T) {
	inHub(t)
	ones := slices.Repeat([]float32{1}, 60)
	var long []data.Array
	for _, name := range []string{"input_ids", "attention_mask", "token_type_ids"} {
		long = append(long, data.Array{Name: name, Shape: []int{1, 60}, Floats: ones})
	}
	require.NoError(t, data.WriteArrays("long.npz", long...))
	writeText(t, "blank.txt", "\n\n")
	writeText(t, "other.csv", "text,label\nmy card,cards\nmy parcel,parcels\n")
	failsWith(t, 1, "run encoder --input long.npz", "only 48 positions")
	failsWith(t, 2, "run encoder --input lines.txt --max-tokens 60", "takes 48 tokens")
	failsWith(t, 2, "run ranker.onnx --input lines.txt --max-tokens 9", "needs --tokenizer")
	failsWith(t, 2, "convert encoder -o encoder/tokenizer.json", "would replace")
	failsWith(t, 1, "convert ranker.onnx --calibrate lines.txt -o int8", "--tokenizer")
	failsWith(t, 1, "run encoder --input lines.txt --pooling cls", "mean pooling already")
	failsWith(t, 1, "run classifier --input lines.txt --pooling cls", "[1 3]")
	failsWith(t, 1, "run encoder --input blank.txt", "blank.txt: it holds no text")
	failsWith(t, 1, "run encoder --input questions.csv", "questions.csv", "--columns")
	failsWith(t, 1, "eval classifier --data other.csv", `line 3: the label "parcels"`)
	failsWith(t, 1, "train encoder/onnx/model.onnx --tokenizer encoder/tokenizer.json --data other.csv --new-head -o tuned", "--pooling")
}
