module github.com/qatkit/qatkit/kernels/internal/gen/x86

go 1.26.0

require github.com/mmcloughlin/avo v0.6.0

require (
	github.com/qatkit/qatkit/kernels/internal/gen/vector v0.0.0
	golang.org/x/mod v0.42.0 // indirect
	golang.org/x/sync v0.24.0 // indirect
	golang.org/x/tools v0.52.0 // indirect
)

replace github.com/qatkit/qatkit/kernels/internal/gen/vector => ../vector

require github.com/qatkit/qatkit v0.0.0 // indirect

replace github.com/qatkit/qatkit => ../../../..
