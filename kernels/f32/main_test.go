package f32

import (
	"testing"

	"github.com/qatkit/qatkit/kernels"
	"github.com/qatkit/qatkit/kernels/f32/internal/tiles"
	"github.com/qatkit/qatkit/kernels/pass"
	"github.com/qatkit/qatkit/testkit/kerneltest"
)

func TestMain(m *testing.M) {
	kerneltest.Main(m, func(isa kernels.ISA) []any {
		tables := []any{pass.FloatsFor(isa), pass.FunctionsFor(isa)}
		if set := tiles.Sets[isa]; isa != kernels.Generic {
			tables = append(tables, set.Dense, set.Depthwise, set.Winograd)
		}
		return tables
	})
}
