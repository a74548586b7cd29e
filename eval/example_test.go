package eval_test

import (
	"fmt"

	"github.com/qatkit/qatkit/data"
	"github.com/qatkit/qatkit/eval"
)

func ExampleScorer() {
	logits := data.Array{Shape: []int{4, 2}, Floats: []float32{2, 0, 1, 0, 0, 3, 1, 0}}
	labels := data.Array{Shape: []int{4}, Floats: []float32{0, 0, 1, 1}}
	scorer := eval.Scorer{Target: data.Field{Classes: []string{"cat", "dog"}}}
	scorer.Add(logits, labels) // once for each batch

	score, detail := scorer.Result()
	fmt.Println("accuracy", score.Accuracy)
	for _, class := range detail.Classes {
		fmt.Printf("%s: precision %.2f, recall %.2f\n", class.Name, class.Precision, class.Recall)
	}
	// Output:
	// accuracy 0.75
	// cat: precision 0.67, recall 1.00
	// dog: precision 1.00, recall 0.50
}
