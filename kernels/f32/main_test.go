package f32

import (
	"testing"

	"github.com/qatkit/qatkit/internal/testkit/kerneltest"
	"github.com/qatkit/qatkit/kernels"
	"github.com/qatkit/qatkit/kernels/internal/pass"
	"github.com/qatkit/qatkit/kernels/internal/tile"
)

func TestMain(m *testing.M) {
	kerneltest.Main(m, func(isa kernels.ISA) []any {
		tables := []any{pass.FloatsFor(isa)}
		if set := tile.Assembly[isa]; set != nil {
			tables = append(tables, set.FloatDense, set.FloatDepthwise, set.FloatWinograd)
		}
		return tables
	})
}
