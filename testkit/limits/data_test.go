//go:build linux && !race

package limits_test

import (
	"archive/zip"
	"bytes"
	"compress/gzip"
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/qatkit/qatkit/data"
	"github.com/qatkit/qatkit/prepare"
	"github.com/qatkit/qatkit/preprocess/imagefile"
)

func npy(shape string) []byte {
	header := "{'descr': '<f4', 'fortran_order': False, 'shape': " + shape + "}"
	return append(binary.LittleEndian.AppendUint16([]byte("\x93NUMPY\x01\x00"), uint16(len(header))), header...)
}

// npz gives an archive of compressed arrays, each of which claims to unpack to a terabyte and is
// followed by padding that could.
func npz(t *testing.T, arrays int, shape string, padding int) func() []byte {
	return func() []byte {
		header := npy(shape)
		block := binary.LittleEndian.AppendUint32([]byte{0}, uint32(len(header))|^uint32(len(header))<<16) // stored by DEFLATE
		content := slices.Concat(block, header, make([]byte, padding))
		var b bytes.Buffer
		archive := zip.NewWriter(&b)
		for i := range arrays {
			w, err := archive.CreateRaw(&zip.FileHeader{
				Name: fmt.Sprint(i, ".npy"), Method: zip.Deflate, CompressedSize64: uint64(len(content)), UncompressedSize64: 1 << 40,
			})
			require.NoError(t, err)
			_, err = w.Write(content)
			require.NoError(t, err)
		}
		require.NoError(t, archive.Close())
		return b.Bytes()
	}
}

// longDirectory gives an archive that is nothing but a list of millions of files.
func longDirectory() []byte {
	const entries, entrySize = 1 << 21, 46
	end := make([]byte, 22)
	copy(end, "PK\x05\x06")
	binary.LittleEndian.PutUint32(end[12:], entries*entrySize)
	content := make([]byte, entries*entrySize, entries*entrySize+len(end))
	for entry := range slices.Chunk(content, entrySize) {
		copy(entry, "PK\x01\x02")
	}
	return append(content, end...)
}

func idx(sizes ...uint32) []byte {
	content := []byte{0, 0, 0x0d, byte(len(sizes))}
	for _, size := range sizes {
		content = binary.BigEndian.AppendUint32(content, size)
	}
	return content
}

func TestArrays(t *testing.T) {
	open := func(path string) error {
		_, err := data.Open(path)
		return err
	}
	gzipped := func(content []byte) func() []byte {
		var b bytes.Buffer
		w := gzip.NewWriter(&b)
		_, err := w.Write(content)
		require.NoError(t, err)
		require.NoError(t, w.Close())
		return b.Bytes
	}
	const memory = "past the limit of 4294967296"
	requireRefused(t, []pastLimit{
		{"NPY header", text("\x93NUMPY\x02\x00\xff\xff\xff\x7f"), 3 << 30, open, "past the limit of 65536"},
		{"NPY rank", text(string(npy("(1,1,1,1,1,1,1,1,1)"))), 0, open, "limit of 8"},
		{"NPY elements", text(string(npy("(65536, 32768)"))), 0, open, "limit of 2147483647 elements"},
		{"NPY memory", text(string(npy("(1100000000,)"))), 5 << 30, open, memory},
		{"NPY that lacks its elements", text(string(npy("(1000000000,)"))), 0, open, "cut short"},
		{"NPZ arrays", npz(t, data.MaxArrays+1, "(1,)", 0), 0, open, "past the limit of 10000"},
		{"NPZ directory", longDirectory, 0, open, "list of files is past the limit"},
		{"NPZ decompressed", npz(t, 3, "(400000000,)", 2<<20), 0, open, memory},
		{"NPZ that lacks its elements", npz(t, 1, "(1000000000,)", 0), 0, open, "cut short"},
		{"IDX rank", text(string(idx(1, 1, 1, 1, 1, 1, 1, 1, 1))), 0, open, "limit of 8"},
		{"IDX elements", text(string(idx(65536, 32768))), 0, open, "limit of 2147483647 elements"},
		{"IDX decompressed", gzipped(idx(1_100_000_000)), 8 << 20, open, memory},
		{"IDX that lacks its elements", gzipped(idx(1_000_000_000)), 0, open, "cut short"},
	})
}

// png gives the start of an image of 8 bytes a pixel.
func png(width, height uint64) func() []byte {
	content := []byte("\x89PNG\r\n\x1a\n")
	header := append(binary.BigEndian.AppendUint64([]byte("IHDR"), width<<32|height), 16, 6, 0, 0, 0)
	for _, chunk := range [][]byte{header, []byte("IDAT\x78\x9c\x03\x00")} {
		content = append(binary.BigEndian.AppendUint32(content, uint32(len(chunk)-4)), chunk...)
		content = binary.BigEndian.AppendUint32(content, crc32.ChecksumIEEE(chunk))
	}
	return text(string(content))
}

func TestImages(t *testing.T) {
	open := func(path string) error {
		_, err := imagefile.Load(path)
		return err
	}
	const jpeg = "\xff\xd8\xff\xc2\x00\x0b\x08\xff\xff\xff\xff\x01\x01\x11\x00\xff\xda\x00\x08"
	requireRefused(t, []pastLimit{
		{"file", png(1, 1), 2 << 30, open, "past the limit of 268435456 bytes"},
		{"PNG pixels", png(12_000, 12_000), 0, open, "12000×12000 is past the limit"},
		{"JPEG pixels", text(jpeg), 0, open, "65535×65535 is past the limit"},
		{"side", png(imagefile.MaxSide+1, 1), 0, open, "65537×1 is past the limit"},
		{"PNG that lacks its pixels", png(11_500, 11_500), 0, open, "cut short"},
	})
}

func TestConfigurations(t *testing.T) {
	load := func(path string) error {
		_, err := prepare.LoadConfig(path)
		return err
	}
	aliases := "layers:\n- &a {name: x, weights: {<<: {bits: 8}, observer: min_max}}\n" + strings.Repeat("- *a\n", 50_000)
	requireRefused(t, []pastLimit{
		{"file", text("edge_bits: 8"), 2 << 30, load, "limited to"},
		{"aliases", text(aliases), 0, load, "repeat or nest too often"},
		{"nesting", text(strings.Repeat("[", prepare.MaxConfigSize)), 0, load, "max depth"},
		{"values", text("[" + strings.Repeat("a,", prepare.MaxConfigSize/2-1) + "]"), 0, load, "expected keys with values"},
	})
}
