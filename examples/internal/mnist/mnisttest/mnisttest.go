// Package mnisttest stands in for MNIST in the tests of the examples.
package mnisttest

import (
	"encoding/binary"
	"math/rand/v2"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
)

// Bars returns a folder of IDX files with noisy images, whose label is the quarter of the rows that is bright.
func Bars(t *testing.T, training, test int) string {
	const side = 28
	dir := t.TempDir()
	for split, count := range map[string]int{"train": training, "t10k": test} {
		random := rand.New(rand.NewPCG(uint64(count), 0))
		images, err := binary.Append(nil, binary.BigEndian, []uint32{0x803, uint32(count), side, side})
		require.NoError(t, err)
		labels := binary.BigEndian.AppendUint32([]byte{0, 0, 8, 1}, uint32(count))
		for i := range count {
			labels = append(labels, byte(i%4))
			for pixel := range side * side {
				if images = append(images, byte(random.IntN(128))); pixel/(side*side/4) == i%4 {
					images[len(images)-1] += 128
				}
			}
		}
		require.NoError(t, os.WriteFile(filepath.Join(dir, split+"-images-idx3-ubyte"), images, 0o600))
		require.NoError(t, os.WriteFile(filepath.Join(dir, split+"-labels-idx1-ubyte"), labels, 0o600))
	}
	return dir
}
