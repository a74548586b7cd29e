// Search finds the lines of documents.txt that are nearest in meaning to a query, with a model in its own static binary.
//
//	go run ./examples/search my card was stolen
//
// The model here is a stand-in with random weights, which only matches words. For meaning, convert a real encoder in its place, as docs/text.md shows:
//
//	qatctl convert minilm/ --pooling mean --calibrate documents.txt -o model.safetensors
package main

import (
	"context"
	_ "embed"
	"fmt"
	"io"
	"log"
	"os"
	"strings"

	"github.com/qatkit/qatkit/infer/text"
)

//go:generate go run ../../cmd/qatctl convert ../../hub/testdata/encoder --calibrate documents.txt -o model.safetensors

var (
	//go:embed model.safetensors
	modelFile []byte
	//go:embed documents.txt
	documentsFile string
)

func search(ctx context.Context, w io.Writer, query string) error {
	model, err := text.FromBytes(modelFile)
	if err != nil {
		return err
	}
	// A service embeds its documents once, and then each query.
	documents := strings.Split(strings.TrimSpace(documentsFile), "\n")
	vectors, err := model.Embed(ctx, documents...)
	if err != nil {
		return err
	}
	asked, err := model.Embed(ctx, query)
	if err != nil {
		return err
	}
	matches, err := text.Nearest(asked[0], vectors)
	for _, match := range matches[:min(len(matches), 3)] {
		fmt.Fprintf(w, "%.3f %s\n", match.Score, documents[match.Index])
	}
	return err
}

func main() {
	if log.SetFlags(0); len(os.Args) < 2 {
		log.Fatal("usage: search QUERY")
	}
	if err := search(context.Background(), os.Stdout, strings.Join(os.Args[1:], " ")); err != nil {
		log.Fatal(err)
	}
}
