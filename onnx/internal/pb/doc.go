// Package pb holds the protobuf messages of ONNX files.
package pb

// The schema is compiled by its path in the module, because protobuf's registry refuses two files
// of one name, and other ONNX bindings register "onnx.proto".
//go:generate protoc -I ../../.. --go_out=../../.. --go_opt=paths=source_relative onnx/internal/pb/onnx.proto
