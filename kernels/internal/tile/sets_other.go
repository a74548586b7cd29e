//go:build purego || !(amd64 || arm64)

package tile

import "github.com/qatkit/qatkit/kernels"

// Assembly holds the kernels of this architecture.
var Assembly = map[kernels.ISA]*Set{}
