package data

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"

	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/preprocess"
	"github.com/qatkit/qatkit/testkit"
)

const cleanTable = "time,heat,light,state\n08:00,21.5,1200.25,off\n08:01,-0.5,30,on\n08:02,19,0.125,off\n"

// scoring gives a model that has a score for each of so many classes, from an input of a shape.
func scoring(classes int, dims ...int) *graph.Graph {
	g := &graph.Graph{Stage: graph.Float}
	x := g.Add(&graph.Node{Name: "x", Op: graph.Input, Attrs: graph.Attrs{Dims: dims}})
	flat := g.Add(&graph.Node{Name: "flat", Op: graph.Flatten, Inputs: []*graph.Node{x}, Attrs: graph.Attrs{Axis: 1}})
	g.Outputs = []graph.Output{{Name: "y", Node: g.Add(&graph.Node{Name: "pick", Op: graph.Gather, Inputs: []*graph.Node{flat}, Attrs: graph.Attrs{Axis: 1, Dims: make([]int, classes)}})}}
	return g
}

func readTable(t testing.TB, text string, table preprocess.Table, g *graph.Graph, opts ...Option) (Set, error) {
	path := filepath.Join(t.TempDir(), "readings.csv")
	require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
	table, err := DescribeTable(path, table)
	if table.Mean, table.Deviation, table.Origin = nil, nil, nil; err != nil {
		return nil, err
	}
	if err := table.Store(g); err != nil {
		return nil, inFile(path, err)
	}
	return Open(path, append(opts, ForModel(g))...)
}

func savedTables(t testing.TB) map[string]string {
	wide, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(strings.ReplaceAll(cleanTable, ",", "\t"))
	require.NoError(t, err)
	german := strings.NewReplacer(",", ";", ".", ",").Replace(cleanTable)
	return map[string]string{
		"clean": cleanTable, "byte order mark": "\ufeff" + cleanTable, "UTF-16 and tabs": wide, "decimal commas": german,
		"Windows": strings.ReplaceAll(cleanTable, "\n", "\r\n"), "old Mac": strings.ReplaceAll(cleanTable, "\n", "\r"),
		"title":           "Room 4, \"east\" wing\nlogged,2024\n\n" + cleanTable,
		"padded title":    "sep=;\nRoom 4;;;\n;;;\n" + german + ";;;\n",
		"empty rows":      strings.ReplaceAll(cleanTable, "\n", "\n\n,,,\n \n"),
		"spaces":          strings.ReplaceAll(cleanTable, ",", " , "),
		"trailing commas": strings.ReplaceAll(cleanTable, "\n", ",\n"),
		"capitals":        strings.Replace(cleanTable, "state", "State", 1), "spaced thousands": strings.Replace(german, "1200", "1\u202f200", 1),
		"thousands":     strings.Replace(german, "1200,25", "1.200,25", 1),
		"quoted commas": "time,heat,light,state\na,\"21,5\",\"1200,25\",off\nb,\"−0,5\",30,on\nc,19,\"0,125\",off",
		"pandas":        ",heat,light,state\n0,21.5,1200.25,off\n1,-0.5,30,on\n2,19,1.25e-1,off\n",
		"R":             "\"heat\",\"light\",\"state\"\n\"1\",21.5,1200.25,\"off\"\n\"2\",-0.5,30,\"on\"\n\"3\",19,.125,\"off\"\n",
	}
}

func TestTablesAsPeopleSaveThemGiveTheCleanResult(t *testing.T) {
	for name, text := range savedTables(t) {
		set, err := readTable(t, text, preprocess.Table{Label: "state"}, scoring(2, 1, 2))
		require.NoError(t, err, name)
		b := everything(t, set)
		assert.Equal(t, []float32{21.5, 1200.25, -0.5, 30, 19, 0.125}, b.Inputs[0].Floats, name)
		assert.Equal(t, []float32{0, 1, 0}, b.Targets[0].Floats, name)
		assert.Equal(t, []string{"off", "on"}, set.Fields()[1].Classes, name)

		set, err = readTable(t, text, preprocess.Table{}, scoring(2, 1, 2))
		require.NoError(t, err, name)
		assert.Equal(t, b.Inputs, everything(t, set).Inputs, name)
	}
}

func TestBadTablesNameTheLineAndTheCause(t *testing.T) {
	changed := func(old, now string) string { return "A title\n\n" + strings.Replace(cleanTable, old, now, 1) }
	for want, text := range map[string]string{
		`line 5, column "heat": the cell is empty`:        changed("-0.5", ""),
		`line 5, column "heat": "NaN" is not a finite`:    changed("-0.5", "NaN"),
		`line 5, column "state": the cell is empty`:       changed("on", ""),
		"line 4 has 5 fields, but the header has 4":       changed("21.5", "21,5"),
		`line 4 has "21.5", but line 5 has "1,200"`:       changed("30", `"1,200"`),
		`line 2 has "1,200", whose comma may part`:        "heat;light;state\n1;1,200;on\n",
		`line 3: the header has no column "state"`:        changed("state", "mode"),
		`line 5 begins with "Total"`:                      cleanTable + "Total,40,1230.375,\n",
		`line 3: two columns are named "heat"`:            changed("light", "heat"),
		"line 3 is not UTF-8":                             changed("heat", "\xb0C"),
		`line 5: extraneous or missing "`:                 changed("30", `"30`),
		"names the columns above rows of numbers":         "1,2,0\n3,4,1\n",
		"no column of the header on line 1 has numbers":   "heat,light,state\n",
		`with the columns ["time" "heat" "light"]: input`: strings.ReplaceAll(cleanTable, "08:", ""),
	} {
		g := scoring(2, 1, 2)
		g.Nodes[0].Requires = []graph.Condition{{Holds: "x0.1 2 =", Otherwise: "it takes two"}}
		_, err := readTable(t, text, preprocess.Table{Label: "state"}, g)
		assert.ErrorContains(t, err, want)
		assert.ErrorContains(t, err, "readings.csv")
	}
}

func TestWindowsAndKindsOfLabel(t *testing.T) {
	for _, c := range []struct {
		labels  string
		outputs int
		want    []float32
		classes []string
		whole   bool
	}{
		{"0 2 1 0 2", 3, []float32{2, 0}, nil, true},
		{"1 10 2 1.0 2", 3, []float32{2, 0}, []string{"1", "2", "10"}, true},
		{"1 1 1 -1 1", 1, []float32{1, 0}, []string{"-1", "1"}, true},
		{"5 7 1 3 2", 1, []float32{7, 3}, nil, false},
		{"0 99 1 1 0", 2, []float32{-100, 1}, nil, true},
	} {
		text := "a,b,label\n"
		for i, label := range strings.Fields(c.labels) {
			text += fmt.Sprintf("%d,%d,%s\n", i, 10+i, label)
		}
		set, err := readTable(t, text, preprocess.Table{Window: 2}, scoring(c.outputs, 1, 2, 2), IgnoreLabel(99))
		require.NoError(t, err)
		b := everything(t, set)
		assert.Equal(t, []float32{0, 1, 10, 11, 2, 3, 12, 13}, b.Inputs[0].Floats)
		assert.Equal(t, c.want, b.Targets[0].Floats, c.labels)
		assert.Equal(t, c.classes, set.Fields()[1].Classes, c.labels)
		assert.Equal(t, c.whole, set.Fields()[1].Integer, c.labels)
	}
}

func TestDescribeTableMeasuresTheColumns(t *testing.T) {
	var notes strings.Builder
	table, err := DescribeTable(filepath.Join(folder(t, map[string]string{"a.csv": "day,a,b,Class\nMon,1,7,x\nTue,5,7,y\n"}), "a.csv"), preprocess.Table{}, Notes(&notes))
	require.NoError(t, err)
	assert.Equal(t, preprocess.Table{Columns: []string{"a", "b"}, Label: "Class", Mean: []float32{3, 7}, Deviation: []float32{2, 1}}, table)
	assert.Contains(t, notes.String(), `skipping the columns ["day"]`)
}

func FuzzTable(f *testing.F) {
	for _, text := range savedTables(f) {
		f.Add(text, "state", uint8(0))
		f.Add(text, "", uint8(2))
	}
	f.Fuzz(func(t *testing.T, text, label string, window uint8) {
		set, err := readTable(t, text, preprocess.Table{Label: label, Window: int(window % 4)}, scoring(2))
		if err != nil {
			require.ErrorContains(t, err, "readings.csv")
			return
		}
		everything(t, set)
	})
}

// BenchmarkReaders opens and reads ten times the data, to show that the time grows in proportion.
func BenchmarkReaders(b *testing.B) {
	for _, scale := range []int{1, 10} {
		root, image, sound := b.TempDir(), flat(b, 1, false), testkit.WAV(testkit.Tone(440, 800, 8000), 8000)
		files := map[string]string{"table.csv": cleanTable + strings.Repeat("08:03,21.5,1200.25,off\n", 50_000*scale)}
		for i := range 300 * scale {
			files[fmt.Sprintf("pairs/images/%d.png", i)], files[fmt.Sprintf("pairs/masks/%d.png", i)] = image, image
			files[fmt.Sprintf("sounds/%d/%d.wav", i%(3*scale), i)] = string(sound)
		}
		writeFiles(b, root, files)
		models := map[string]*graph.Graph{"table.csv": scoring(2, 1, 2), "pairs": model(1, 1, 8, 8), "sounds": scoring(3*scale, 1, 8, 11)}
		require.NoError(b, errors.Join(
			preprocess.Table{Columns: []string{"heat", "light"}, Label: "state"}.Store(models["table.csv"]), preprocess.Sound{Rate: 16000}.Store(models["sounds"])))
		for _, name := range []string{"table.csv", "pairs", "sounds"} {
			b.Run(fmt.Sprintf("%s/×%d", name, scale), func(b *testing.B) {
				for b.Loop() {
					set, err := Open(filepath.Join(root, name), ForModel(models[name]))
					require.NoError(b, err)
					everything(b, set)
				}
			})
		}
	}
}

func TestAClassMayBeNamedLikeARowOfTotals(t *testing.T) {
	set, err := readTable(t, "label,a,b\naverage,1,2\ngood,3,4\naverage,5,6\n", preprocess.Table{}, scoring(2, 1, 2))
	require.NoError(t, err)
	assert.Equal(t, []float32{0, 1, 0}, everything(t, set).Targets[0].Floats)
}

func TestASplitOfWindowsSharesNoRow(t *testing.T) {
	text := "row,label\n"
	for i := range 60 {
		text += fmt.Sprintf("%d,%d\n", i, i/10%2)
	}
	set, err := readTable(t, text, preprocess.Table{Window: 4, Step: 1}, scoring(2, 1, 1, 4))
	require.NoError(t, err)
	rest, held, err := Split(set, 0.2, 1)
	require.NoError(t, err)
	assert.Subset(t, everything(t, held).Targets[0].Floats, []float32{0, 1})
	learned := everything(t, rest).Inputs[0].Floats
	assert.Greater(t, rest.Len(), 30)
	for _, row := range everything(t, held).Inputs[0].Floats {
		assert.NotContains(t, learned, row)
	}
}
