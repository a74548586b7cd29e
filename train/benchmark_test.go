package train_test

import (
	"testing"

	"github.com/qatkit/qatkit/train"
)

// BenchmarkOverhead steps a model so small that the tape, the loss and the solver are most of the time.
func BenchmarkOverhead(b *testing.B) {
	tr := trainer(preparedBars(8), train.Options{})
	inputs, targets := barBatch(2, 0)
	b.ReportAllocs()
	for b.Loop() {
		must(tr.Step(inputs, targets))
	}
}
