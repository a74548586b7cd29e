module github.com/qatkit/qatkit/internal/gen/vector

go 1.26.0
