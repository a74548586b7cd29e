package report_test

import (
	"context"
	"fmt"
	"log"
	"strings"

	"github.com/qatkit/qatkit/analyze"
	"github.com/qatkit/qatkit/analyze/report"
	"github.com/qatkit/qatkit/data"
	"github.com/qatkit/qatkit/nn"
)

func Example() {
	float, err := nn.Trace(nn.Linear(2, 3))
	if err != nil {
		log.Fatal(err)
	}
	set, err := data.FromArrays([]data.Array{{Name: "x", Shape: []int{2, 2}, Floats: []float32{1, 2, 3, 4}}}, nil)
	if err != nil {
		log.Fatal(err)
	}
	a, err := analyze.Model(context.Background(), float, set, analyze.Options{})
	if err != nil {
		log.Fatal(err)
	}
	var page strings.Builder // or a file
	if err := (report.Page{Title: "One layer", Analysis: a}).Write(&page); err != nil {
		log.Fatal(err)
	}
	for line := range strings.Lines(page.String()) {
		if strings.HasPrefix(line, "<h2>") {
			fmt.Print(line)
		}
	}
	// Output:
	// <h2>Size against error</h2>
	// <h2>Sensitivity</h2>
	// <h2>Error by layer</h2>
	// <h2>Ranges against clipping bounds</h2>
}
