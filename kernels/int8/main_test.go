package i8

import (
	"testing"

	"github.com/qatkit/qatkit/kernels"
	"github.com/qatkit/qatkit/kernels/int8/internal/tiles"
	"github.com/qatkit/qatkit/kernels/pass"
	"github.com/qatkit/qatkit/testkit/kerneltest"
)

func TestMain(m *testing.M) {
	kerneltest.Main(m, func(isa kernels.ISA) []any {
		tables := []any{pass.CodesFor(isa), pass.RowsFor(isa)}
		if set := tiles.Sets[isa]; isa != kernels.Generic {
			tables = append(tables, set.Dense, set.Depthwise, set.Special, set.Winograd, &set.Stage, set.Matrix)
		}
		return tables
	})
}
