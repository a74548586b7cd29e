package main

import (
	"bytes"
	"fmt"
	"image"
	"image/color"
	"image/draw"
	"image/png"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/qatkit/qatkit/nn"
	"github.com/qatkit/qatkit/preprocess/imagefile"
	"github.com/qatkit/qatkit/testkit/networks"
)

const asDetector = " --boxes yolox --letterbox centre --mean 0.5 --std 0.03"

type printedBoxes struct {
	Boxes []struct {
		Class                           int
		Label                           string
		Score, Left, Top, Right, Bottom float64
	}
}

// writeDetector writes a model, and photos of 96×48 whose labels are what it finds in them.
func writeDetector(t *testing.T) {
	saveModule(t, "yolox.safetensors", networks.NewDetector(2), nn.Input("image", 1, 3, 64, 64))
	writeText(t, "coco/data.yaml", "train: images\nval: images\nnames: [cat, dog]\n")
	random := rand.New(rand.NewPCG(1, 2))
	for i := range 12 {
		img, path := image.NewRGBA(image.Rect(0, 0, 96, 48)), fmt.Sprintf("coco/images/%d.png", i)
		for block := range 32 {
			shade := color.RGBA{uint8(random.Uint32()), uint8(random.Uint32()), uint8(random.Uint32()), 255}
			draw.Draw(img, image.Rect(0, 0, 12, 12).Add(image.Pt(block%8*12, block/8*12)), image.NewUniform(shade), image.Point{}, draw.Src)
		}
		var file, lines bytes.Buffer
		require.NoError(t, png.Encode(&file, img))
		writeText(t, path, file.String())
		for _, b := range jsonOf[printedBoxes](t, "run yolox.safetensors --max-overlap 0.65 --input "+path+asDetector).Boxes {
			fmt.Fprintln(&lines, b.Class, (b.Left+b.Right)/2/96, (b.Top+b.Bottom)/2/48, (b.Right-b.Left)/96, (b.Bottom-b.Top)/48)
		}
		writeText(t, fmt.Sprintf("coco/labels/%d.txt", i), lines.String())
	}
}

func TestADetectorGoesByItsBoxes(t *testing.T) {
	t.Chdir(t.TempDir())
	writeDetector(t)
	mapOf := func(line string) float64 { return jsonOf[struct{ MAP float64 }](t, "eval --data coco "+line).MAP }
	assert.InDelta(t, 1, mapOf("yolox.safetensors"+asDetector), 1e-9)
	failsWith(t, 1, "eval yolox.safetensors --data coco/data.yaml", "--boxes")
	failsWith(t, 1, "eval yolox.safetensors --data coco --boxes yolov8", `those fit ["yolox"]`)

	assert.Regexp(t, `is close to float .*keeps (9\d|100)% of`, succeeds(t, "convert yolox.safetensors --calibrate coco -o int8.safetensors"+asDetector).stderr)
	failsWith(t, 1, "eval int8.safetensors --data coco/data.yaml --boxes none", "--boxes")
	assert.Greater(t, mapOf("int8.safetensors"), 0.7)
	assert.Regexp(t, `dog .*\d%(?s:.*)mAP \d.*mAP at 0.5`, succeeds(t, "eval int8.safetensors --data coco").stdout)
	best := jsonOf[printedBoxes](t, "run int8.safetensors --input coco/images/0.png -o boxes.png").Boxes[0]
	assert.Equal(t, []string{"cat", "dog"}[best.Class], best.Label)
	drawn, err := imagefile.Load("boxes.png")
	require.NoError(t, err)
	assert.Equal(t, []color.RGBA{{0, 255, 0, 255}, {255, 96, 96, 255}}[best.Class], drawn.At(int(best.Left), int(best.Bottom)-1))
	assert.Regexp(t, `0.png\t(cat|dog)\t0\.\d+(\t[\d.]+){4}\n`, succeeds(t, "run int8.safetensors --input coco/images -o drawn/").stdout)
	assert.FileExists(t, "drawn/11.png")

	type point struct{ MAP float64 }
	a := jsonOf[struct{ Float, Result point }](t, "analyze yolox.safetensors --data coco --max-drop 40"+asDetector)
	assert.InDelta(t, 1, a.Float.MAP, 1e-9)
	assert.InDelta(t, 0.8, a.Result.MAP, 0.2)

	succeeds(t, "prepare yolox.safetensors --weight-bits 2 --edge-bits 2 --rounding nearest --calibrate coco -o narrow.safetensors"+asDetector)
	assert.NotContains(t, succeeds(t, "compare yolox.safetensors narrow.safetensors --data coco").stdout, "is close")
	failsWith(t, 1, "train narrow.safetensors --data coco -o trained.safetensors", "--distill")
	o := succeeds(t, "train narrow.safetensors --data coco --val coco --distill --flip --epochs 20 --batch 4 --threads 1 -o trained.safetensors")
	assert.Contains(t, o.stderr, "squared error of detections")
	after := mapOf("trained.safetensors")
	assert.Greater(t, after, mapOf("narrow.safetensors"))
	assert.Regexp(t, fmt.Sprintf(`the saved model has loss \S+ mAP %.2f%%`, 100*after), o.stdout)
}
