// Command service is the least that a program can do with all of package infer.
package main

import (
	"context"
	"fmt"
	"image"
	"os"

	"github.com/qatkit/qatkit/infer"
)

func main() {
	m, err := infer.Load(os.Args[1])
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	fmt.Println(m.RunNamed(context.Background(), nil))
	fmt.Println(m.Classify(image.NewGray(image.Rect(0, 0, 8, 8))))
}
