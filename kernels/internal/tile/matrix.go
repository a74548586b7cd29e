package tile

import "unsafe"

// A matrix unit multiplies MatrixRows evenly spaced pixels by MatrixColumns columns, MatrixSteps steps at a time.
const (
	MatrixRows    = 32
	MatrixColumns = 32
	MatrixSteps   = 16
)

// MatrixCall asks a matrix unit, for each tile t, each of its rows r and each column c, for the sum of a Call
// without its bias, on the pixel at Src + Tiles[t] + r·Stride. It stores that in Sums, as an int32 in [t][r][c] of [][MatrixRows][64].
type MatrixCall struct {
	// Weights are packed as for the Dense family of the set.
	Src, Weights, Sums unsafe.Pointer
	// Steps has the offset of the first of each MatrixSteps steps, which must read consecutive bytes. Neither may be empty.
	Tiles, Steps []int32
	// Columns is a multiple of MatrixColumns.
	Stride, Columns int
}

// Matrix is a matrix unit, such as AMX.
type Matrix struct {
	Name string
	Run  func(*MatrixCall)
	// Finish has kernels as wide as those of the Dense family, which know Call.Resume.
	Finish *Family
	// Permit asks the operating system for the unit, and must have returned true before Run is called.
	Permit func() bool
}
