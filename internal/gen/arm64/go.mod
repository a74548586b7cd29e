module github.com/qatkit/qatkit/internal/gen/arm64

go 1.26.0

require github.com/qatkit/qatkit/internal/gen/vector v0.0.0

replace github.com/qatkit/qatkit/internal/gen/vector => ../vector
