package report

import (
	"fmt"
	"html"
	"math"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/qatkit/qatkit/analyze"
	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/train"
)

// pageOf gives a page with every section, in which all that comes from outside is that text.
func pageOf(text string) Page {
	point := func(bits float64, bytes int64, accuracy float64) analyze.Point {
		return analyze.Point{Bits: []float64{bits + 3, bits - 1}, Bytes: bytes, Error: 0.9 - accuracy, SNR: 20, Accuracy: &accuracy}
	}
	return Page{
		Title:   text,
		Metrics: []train.Progress{{Step: 1, Loss: 2}, {Step: 2, Loss: 1, Frozen: true}, {Step: 2, Validation: &train.Score{Accuracy: 0.5, Labels: 2}}},
		Analysis: &analyze.Analysis{
			Budget: text, Float: point(0, 4000, 0.9), Result: point(4, 500, 0.8), Trained: new(point(0, 500, 0.85)),
			Curve:  []analyze.Point{point(2, 300, 0.7), point(8, 1000, 0.9)},
			Layers: []analyze.Layer{{Name: text, Kind: text, Weights: 10}, {Name: text, Kind: text, Weights: 30}},
			Comparison: &analyze.Comparison{Layers: []analyze.LayerDifference{{
				Name: text, Kind: text, Difference: analyze.Difference{SNR: 15}, Range: graph.Bounds{Lo: -2, Hi: 6}, Bounds: &graph.Bounds{Lo: -1, Hi: 3},
			}}},
		},
	}
}

func written(t *testing.T, p Page) string {
	t.Helper()
	var page strings.Builder
	require.NoError(t, p.Write(&page))
	require.NotRegexp(t, `NaN|Inf|ZgotmplZ|%!`, page.String())
	return page.String()
}

func TestNamesStayText(t *testing.T) {
	tags, plain := regexp.MustCompile(`<[^>]*>`), written(t, pageOf("plain"))
	for _, name := range []string{
		`<script>alert(1)</script>`, `"><img src=x onerror=alert(1)>`, `</title></svg></style><b>`, `<!--`, `&lt; & {{.}} ' ]]>`,
	} {
		page := written(t, pageOf(name))
		assert.Equal(t, tags.FindAllString(plain, -1), tags.FindAllString(page, -1), name)
		assert.Equal(t, strings.Count(plain, "plain"), strings.Count(html.UnescapeString(tags.ReplaceAllString(page, "")), name), name)
	}
	assert.Contains(t, html.UnescapeString(written(t, pageOf("a\u202e\x00\xff"))), `<th class="name">"a\u202e\x00\xff"<`)
}

func TestPageLoadsNothing(t *testing.T) {
	page := written(t, pageOf("model"))
	assert.NotRegexp(t, `(?i)<script|<link|<img|<iframe|src=|url\(|@import|https?:|href="[^#]`, page)
	assert.Contains(t, page, `content="default-src 'none'; style-src 'unsafe-inline'"`)
	links := regexp.MustCompile(`href="#(\w+)"`).FindAllStringSubmatch(page, -1)
	require.Len(t, links, 5)
	for _, link := range links {
		assert.Contains(t, page, `<section id="`+link[1]+`">`)
	}
}

func TestValuesAreDrawnWhereTheyBelong(t *testing.T) {
	page := written(t, pageOf("model"))
	for _, want := range []string{
		`<rect class="first" width="25.00%"`,                                       // 15 of 60 dB
		`<rect class="kept" x="12.50%" width="50.00%"`, `class="zero" x1="25.00%"`, // -1 to 3, within -2 to 6
		`class="cell heat3">7.0`, `class="cell heat0">3.0`, "2.0 bits per weight", "80.00% accuracy on training data, 8.0× smaller",
	} {
		assert.Contains(t, page, want)
	}
	text := func(x float64) string { return fmt.Sprint(x) }
	c := chart{Series: []series{{Points: []point{{X: 0, Y: 10}, {X: 100, Y: 20}, {X: 50, Y: math.NaN()}}}}}.layOut(text, text)
	assert.Equal(t, "2.83,93.10 97.17,6.90 ", c.Series[0].Path())
	assert.Equal(t, []tick{{c.Series[0].Points[0].X, "0"}, {50, "50"}, {c.Series[0].Points[1].X, "100"}}, c.XTicks)
}

func TestOddValuesStillGiveAPage(t *testing.T) {
	for _, value := range []float64{0, 1, -3e38, 1e-320, math.MaxFloat64} {
		p := pageOf("model")
		p.Metrics = []train.Progress{{Step: 1, Loss: value, Rate: value}, {Step: 1, Validation: &train.Score{Loss: value}}}
		layer := &p.Analysis.Comparison.Layers[0]
		layer.SNR, layer.Range, layer.Bounds = analyze.Decibels(math.Inf(1)), graph.Bounds{}, &graph.Bounds{}
		assert.Contains(t, written(t, p), ">exact<")
	}
	assert.ErrorContains(t, Page{}.Write(nil), "needs an analysis")
}

func TestALongLogMakesASmallPage(t *testing.T) {
	p := pageOf("model")
	p.Metrics = nil
	for step := range 100_000 {
		p.Metrics = append(p.Metrics, train.Progress{Step: step + 1, Loss: float64(step % 2)})
	}
	assert.Less(t, len(written(t, p)), 30_000)
	for _, mean := range trainingCharts(p.Metrics)[0].Series[0].Points {
		require.InDelta(t, 50, mean.Y, 1e-6)
	}
}

func TestReadMetrics(t *testing.T) {
	line := func(step int) string { return `{"step":` + strconv.Itoa(step) + `,"loss":0.5}` }
	for log, count := range map[string]int{
		line(1) + "\n" + line(2) + "\n": 2, line(1) + "\r\n\r\n" + line(1): 2, line(1) + "\n" + line(2)[:9]: 1,
	} {
		records, err := ReadMetrics(strings.NewReader(log))
		require.NoError(t, err)
		assert.Len(t, records, count)
		assert.Equal(t, train.Progress{Step: 1, Loss: 0.5}, records[0])
	}
	for log, text := range map[string]string{
		"": "is empty", "weights:": "line 1 is not", "{}\n": "line 1 is not", strings.Repeat("x", 1<<17): "line 1 is not",
		line(1) + "\n{\n" + line(2): "line 2 is not", line(2) + "\n" + line(1): "line 2 goes back",
	} {
		_, err := ReadMetrics(strings.NewReader(log))
		assert.ErrorContains(t, err, text)
	}
}
