package main

import (
	"cmp"
	"errors"
	"slices"

	"github.com/spf13/cobra"

	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/preprocess"
	"github.com/qatkit/qatkit/preprocess/tokens"
	"github.com/qatkit/qatkit/preprocess/wordpiece"
)

// textFlags say how a text becomes a model's inputs, and its tokens one vector.
type textFlags struct {
	tokenizer string
	maxTokens int
	pooling   tokens.Pooling
	normalize bool
}

func (f *textFlags) register(cmd *cobra.Command) {
	beginGroup(cmd, "Text input")
	pathFlag(cmd, &f.tokenizer, "tokenizer", "", "Hugging Face tokenizer.json, for a model that takes text")
	intFlag(cmd, &f.maxTokens, "max-tokens", 1, wordpiece.MaxTokens, "truncate to N tokens (default the tokenizer's or the model's limit)")
	choiceFlag(cmd, &f.pooling, "pooling", []tokens.Pooling{tokens.Mean, tokens.CLS, tokens.Max}, "pool an encoder's tokens into one embedding: %s")
	cmd.Flags().BoolVar(&f.normalize, "normalize", false, "L2-normalize the embedding")
}

func takesText(g *graph.Graph) bool { return g.Meta[preprocess.TextKey] != "" }

// apply lays the flags over what g carries. For a model of text, those of a table name its columns.
func (f *textFlags) apply(c *call, g *graph.Graph, table preprocess.Table) error {
	if f.pooling != "" {
		if err := tokens.Pool(g, f.pooling); err != nil {
			return err
		}
	}
	if f.normalize {
		if err := tokens.Normalize(g); err != nil {
			return err
		}
	}
	s, err := tokens.Of(g.Meta)
	if f.tokenizer != "" {
		s.Tokenizer, err = wordpiece.Load(f.tokenizer)
		err = cmp.Or(c.willRead(f.tokenizer), err)
	}
	if errors.Is(err, tokens.ErrNoTokenizer) {
		return c.requires("--tokenizer", false, "max-tokens")
	}
	err = cmp.Or(err, c.requires("a table of numbers, but the model takes text", false, "window", "window-step", "standardize"))
	if err != nil || !slices.ContainsFunc([]string{"tokenizer", "max-tokens", "columns", "label"}, c.given) {
		return err
	}
	if table.Columns != nil {
		s.Columns = table.Columns
	}
	s.Label, s.Tokenizer.MaxTokens = cmp.Or(table.Label, s.Label), cmp.Or(f.maxTokens, s.Tokenizer.MaxTokens)
	if err := s.Store(g); err != nil {
		return err
	}
	if s, err = tokens.Of(g.Meta); err == nil && f.maxTokens > 0 && s.Tokenizer.MaxTokens != f.maxTokens {
		return wrongCallf("the model takes %d tokens, so --max-tokens cannot be %d", s.Tokenizer.MaxTokens, f.maxTokens)
	}
	return err
}
