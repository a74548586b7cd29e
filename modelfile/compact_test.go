package modelfile

import (
	"bytes"
	"compress/flate"
	"encoding/binary"
	"fmt"
	"io"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/quant"
)

// withWeights gives a model of one layer with so many outputs, whose scales are short.
func withWeights(codes []int8, outputs int) *File {
	f := quantized()
	scales, bias := make([]float32, outputs), make([]int32, outputs)
	for c := range scales {
		scales[c], bias[c] = quant.ShortScale(0.01+float32(c%17)/1000), int32(c*37%501-250)
	}
	g, layer := f.Graph, f.Graph.Find("narrow")
	g.Nodes[0].Dims, g.Outputs[0].Node = []int{1, len(codes) / outputs}, layer
	layer.Inputs[1].Value = &graph.Tensor{DType: graph.I8, Shape: []int{outputs, len(codes) / outputs}, Int8s: codes, Scales: scales, Bits: 8, Budgeted: true}
	layer.Inputs[2].Value = &graph.Tensor{DType: graph.I32, Shape: []int{outputs}, Int32s: bias}
	g.RemoveDeadCode()
	return f
}

func normalCodes(count int, deviation float64) []int8 {
	random, codes := rand.New(rand.NewPCG(1, 2)), make([]int8, count)
	for i := range codes {
		codes[i] = int8(math.Round(random.NormFloat64() * deviation))
	}
	return codes
}

func TestBudgetedWeightsTakeTheirEntropyAndAChannelThreeBytes(t *testing.T) {
	const outputs, inputs, deviation = 500, 300, 2
	f := withWeights(normalCodes(outputs*inputs, deviation), outputs)
	content, entropy := encoded(t, f), math.Log2(2*math.Pi*math.E*(deviation*deviation+1./12))/2
	assert.InDelta(t, outputs*inputs*(entropy+0.03)/8, StoredSize(f.Graph.Find("narrow.weight").Value), outputs*inputs*0.03/8)
	assert.Less(t, len(content)-StoredSize(f.Graph.Find("narrow.weight").Value), 3*outputs+700)
	loaded, err := DecodeFile(content)
	require.NoError(t, err)
	assert.Equal(t, f, loaded)
}

func TestALargeConstantIsDeflatedOnlyIfThatPays(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for repeats, draw := range map[bool]func(int) float32{true: func(i int) float32 { return float32(i%40) / 40 }, false: func(int) float32 { return random.Float32() }} {
		f, values := quantized(), make([]float32, largeArray)
		for i := range values {
			values[i] = draw(i)
		}
		f.Tensors = map[string]*graph.Tensor{"anchors": graph.Floats(values, len(values))}
		content := encoded(t, f)
		assert.Equal(t, repeats, len(content) < len(values)/10)
		assert.Equal(t, !repeats, bytes.Contains(content, []byte(plainPrefix)))
		loaded, err := DecodeFile(content)
		require.NoError(t, err)
		assert.Equal(t, f, loaded)
	}
}

func TestASmallFileCannotUnfoldIntoAVastModel(t *testing.T) {
	content := encoded(t, quantized())
	text, rebuild := Opened(t, content)
	for shape, want := range map[string]string{"[1,2000000000]": "would unfold", "[1,200000]": "is missing", "[1,2]": "do not fit", "[3]": "cannot be coded"} {
		_, err := Decode(rebuild(strings.Replace(text, `"packed_shape":[1,3]`, `"packed_shape":`+shape, 1)))
		assert.ErrorContains(t, err, want, shape)
	}
	index := append(binary.AppendUvarint(nil, 1<<31), make([]byte, len(sections))...)
	_, _, err := openCompact(map[string]array{indexKey: byteRow(index)}, 1000)
	assert.ErrorIs(t, err, errExpansion)
}

func TestEvenZerosStayWithinTheLimit(t *testing.T) {
	f := withWeights(make([]int8, 1<<23), 1<<11)
	f.Tensors = map[string]*graph.Tensor{"zeros": graph.Floats(make([]float32, 1<<19), 1<<19)}
	content := encoded(t, f)
	assert.Less(t, len(content), 1<<23/500)
	_, err := Decode(content)
	require.NoError(t, err)
}

func TestPythonReadsCompactFilesByTheManual(t *testing.T) {
	codes := normalCodes(7*53, 3)
	codes[5], codes[100], codes[101] = 127, -128, -90
	for _, f := range []*File{quantized(), withWeights(codes, 7), withWeights(normalCodes(37*890, 9), 37)} {
		tensors := inPython(t, f)
		for _, n := range f.Graph.Nodes {
			if v := n.Value; v != nil {
				assert.Equal(t, fmt.Sprint(tensors[n.Name]), map[bool]string{true: fmt.Sprint(v.Int8s), false: fmt.Sprint(v.Int32s)}[v.DType == graph.I8], n.Name)
				assert.Equal(t, v.Scales, tensors[n.Name+":scales"], n.Name)
			}
		}
	}
}

// FuzzIndex changes the inflated index and the weights, which changing the bytes of a file would seldom reach.
func FuzzIndex(f *testing.F) {
	for _, sample := range []*File{quantized(), withWeights(normalCodes(24, 3), 2)} {
		content := encoded(f, sample)
		c, err := readContainer(bytes.NewReader(content), int64(len(content)))
		require.NoError(f, err)
		index := c.arrays[indexKey].values.([]byte)
		lengths := 0
		for range 1 + len(sections) {
			_, size := binary.Uvarint(index[lengths:])
			lengths += size
		}
		inflated, err := io.ReadAll(flate.NewReader(bytes.NewReader(index[lengths:])))
		require.NoError(f, err)
		f.Add(index[:lengths], inflated, c.arrays[weightsKey].values.([]byte))
	}
	f.Fuzz(func(t *testing.T, lengths, inflated, weights []byte) {
		parts, err := (&container{Version, "", map[string]array{indexKey: byteRow(slices.Concat(lengths, deflate(inflated))), weightsKey: byteRow(weights)}}).parts()
		require.NoError(t, err)
		if loaded, err := DecodeFile(bytes.Join(parts, nil)); err == nil {
			if saved, err := loaded.encode(); err == nil {
				_, err = DecodeFile(bytes.Join(saved, nil))
				require.NoError(t, err)
			}
		}
	})
}
