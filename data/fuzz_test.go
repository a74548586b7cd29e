package data

import (
	"archive/zip"
	"bytes"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/infer"
	"github.com/qatkit/qatkit/preprocess"
)

// exercise opens a path for a model. What is not refused by name must be read, and run.
func exercise(t *testing.T, path string, g *graph.Graph) {
	if set, err := Open(path); err == nil {
		everything(t, set)
	}
	set, err := Open(path, ForModel(g))
	if err != nil {
		require.ErrorContains(t, err, path)
		return
	}
	var b Batch
	require.NoError(t, b.Gather(set, []int{0, set.Len() - 1}))
	g.Stage = graph.Converted
	m, err := infer.New(g, infer.Threads(1))
	require.NoError(t, err)
	if _, err := m.Run(infer.Tensor{Shape: b.Inputs[0].Shape, Floats: b.Inputs[0].Floats}); err != nil {
		require.ErrorContains(t, err, "NaN")
	}
}

func exerciseNumPy(t *testing.T, content []byte) {
	path := filepath.Join(t.TempDir(), "data")
	require.NoError(t, os.WriteFile(path, content, 0o600))
	if inMemory(t, content).isNumPy() {
		exercise(t, path, model(1, 3, 2, 5))
	}
}

func asNPY(t testing.TB, shape ...int) []byte {
	var b bytes.Buffer
	require.NoError(t, writeNPY(&b, Array{Shape: shape, Floats: counting(graph.Elements(shape))}))
	return b.Bytes()
}

// FuzzNumPy changes any byte of an NPY or NPZ file.
func FuzzNumPy(f *testing.F) {
	for _, name := range []string{"version1.npy", "version3.npy", "scalar.npy", "labelled.npz", "channels-last.npz", "types.npz"} {
		f.Add(fixture(f, name))
	}
	f.Add(asNPY(f, 2, 3, 1, 2))
	f.Fuzz(exerciseNumPy)
}

// FuzzNPZ zips the changed arrays, so that their checksums are right.
func FuzzNPZ(f *testing.F) {
	images := asNPY(f, 2, 3, 1, 2)
	f.Add("x.npy", images, "y.npy", asNPY(f, 2), false)
	f.Add("image.npy", bytes.Replace(images, []byte("False"), []byte("True "), 1), "logits.npy", asNPY(f, 2, 1, 1, 2), true)
	f.Add("x.npy", bytes.Replace(asNPY(f, 2, 3, 2, 1), []byte("<f4"), []byte(">i4"), 1), "y.npy", fixture(f, "version3.npy"), true)
	f.Fuzz(func(t *testing.T, firstName string, first []byte, secondName string, second []byte, compressed bool) {
		var b bytes.Buffer
		archive, method := zip.NewWriter(&b), map[bool]uint16{false: zip.Store, true: zip.Deflate}[compressed]
		for i, content := range [][]byte{first, second} {
			if w, err := archive.CreateHeader(&zip.FileHeader{Name: []string{firstName, secondName}[i], Method: method}); err == nil {
				_, _ = w.Write(content) // a name that ends in a slash takes no content
			}
		}
		if archive.Close() == nil {
			exerciseNumPy(t, b.Bytes())
		}
	})
}

// FuzzIDX changes a folder's images and labels, before or after they are gzipped.
func FuzzIDX(f *testing.F) {
	f.Add([]byte(idxImages), []byte(idxLabels), false, false)
	f.Add([]byte(idxImages), []byte(idxLabels), true, true)
	f.Add([]byte(gzipped(f, idxImages)), []byte(gzipped(f, idxLabels)), false, true)
	f.Fuzz(func(t *testing.T, images, labels []byte, compress, resize bool) {
		files := map[string]string{"train-images-idx3-ubyte": string(images), "train-labels-idx1-ubyte": string(labels)}
		for name, content := range files {
			if compress {
				files[name] = gzipped(t, content)
			}
		}
		g := model(1, 1, 2, 3)
		if resize {
			require.NoError(t, preprocess.Settings{ShortSide: 4}.Store(g))
		}
		exercise(t, folder(t, files), g)
	})
}
