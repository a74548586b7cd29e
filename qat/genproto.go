//go:build pin

package qat

// Gorgonia's Arrow requires a genproto from before it was split into modules, which makes gRPC's imports ambiguous in a
// workspace. This import is never built; it keeps a later version in go.mod, which go mod tidy would drop.
import _ "google.golang.org/genproto/protobuf/field_mask"
