package i8

import (
	"testing"

	"github.com/qatkit/qatkit/internal/testkit/kerneltest"
	"github.com/qatkit/qatkit/kernels"
	"github.com/qatkit/qatkit/kernels/internal/pass"
	"github.com/qatkit/qatkit/kernels/internal/tile"
)

func TestMain(m *testing.M) {
	kerneltest.Main(m, func(isa kernels.ISA) []any {
		tables := []any{pass.CodesFor(isa)}
		if set := tile.Assembly[isa]; set != nil {
			tables = append(tables, set.Dense, set.Depthwise, set.Special, set.Winograd, &set.Stage)
		}
		return tables
	})
}
