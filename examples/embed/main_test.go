package main

import (
	"bytes"
	"image"
	"image/color"
	"image/png"
	"math"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// drawing gives a PNG of strokes through points, which are in hundredths of its side.
func drawing(t *testing.T, points ...image.Point) []byte {
	t.Helper()
	img := image.NewGray(image.Rect(0, 0, 100, 100))
	for i, to := range points[1:] {
		for step := range 51 {
			pen := points[i].Add(to.Sub(points[i]).Mul(step).Div(50))
			for dot := range 81 {
				if x, y := dot%9-4, dot/9-4; math.Hypot(float64(x), float64(y)) < 4.5 {
					img.SetGray(pen.X+x, pen.Y+y, color.Gray{Y: 255})
				}
			}
		}
	}
	var file bytes.Buffer
	require.NoError(t, png.Encode(&file, img))
	return file.Bytes()
}

func TestServiceNamesDigitsAndRefusesOtherBodies(t *testing.T) {
	service, err := newService()
	require.NoError(t, err)
	post := func(body []byte) *httptest.ResponseRecorder {
		response := httptest.NewRecorder()
		service.ServeHTTP(response, httptest.NewRequestWithContext(t.Context(), http.MethodPost, "/classify", bytes.NewReader(body)))
		return response
	}
	for digit, points := range map[string][]image.Point{
		"zero":  {{50, 20}, {33, 32}, {28, 60}, {38, 80}, {58, 80}, {72, 55}, {68, 28}, {50, 20}},
		"one":   {{55, 18}, {46, 82}},
		"seven": {{26, 30}, {72, 30}, {46, 88}},
	} {
		assert.Regexp(t, `^`+digit+` (0\.9\d\d|1\.000)\n$`, post(drawing(t, points...)).Body.String())
	}
	assert.Equal(t, http.StatusBadRequest, post([]byte("not an image")).Code)
}
