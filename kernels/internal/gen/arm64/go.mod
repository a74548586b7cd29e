module github.com/qatkit/qatkit/kernels/internal/gen/arm64

go 1.26.0

require github.com/qatkit/qatkit/kernels/internal/gen/vector v0.0.0

replace github.com/qatkit/qatkit/kernels/internal/gen/vector => ../vector

require github.com/qatkit/qatkit v0.0.0 // indirect

replace github.com/qatkit/qatkit => ../../../..
