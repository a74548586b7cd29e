package data

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/text/unicode/norm"

	"github.com/qatkit/qatkit/engine/scores"
	"github.com/qatkit/qatkit/preprocess/imagefile"
)

// The names of paired folders, in lower case.
var (
	inputFolders   = strings.Fields("images image imgs img jpegimages inputs input lr low small noisy")
	maskFolders    = strings.Fields("masks mask labels annotations segmentation segmentations segmentationclass")
	pictureFolders = strings.Fields("targets target gt hr high large clean")
)

// stemEndings are what tells the name of a target from that of its input.
var stemEndings = strings.Fields("mask label seg gt hr lr")

// find gives the first folder of images that has one of some names, or nil.
func (t *tree) find(names []string) *subfolder {
	for i, f := range t.folders {
		if slices.Contains(names, strings.ToLower(f.name)) && len(images.pick(f.files)) > 0 {
			return &t.folders[i]
		}
	}
	return nil
}

// openPairs gives nil if the folders are classes, as "small" and "large" are to a classifier.
func (t *tree) openPairs(o options) (*fileSet, error) {
	inputs, masks, targets := t.find(inputFolders), t.find(maskFolders), t.find(slices.Concat(maskFolders, pictureFolders))
	if targets == nil || inputs == nil && len(t.folders) != 2 {
		return nil, nil
	}
	settings, err := o.imageSettings()
	if err != nil {
		return nil, err
	}
	output := o.outputShape(settings.Shape())
	if len(output) != 4 && (inputs == nil || masks == nil && o.model != nil) {
		return nil, nil
	}
	if masks != nil {
		targets = masks
	}
	if inputs == nil {
		inputs = &t.folders[slices.IndexFunc(t.folders, func(f subfolder) bool { return f.name != targets.name })]
	}
	s, err := newFileSet(nil, images, o)
	if err != nil {
		return nil, err
	}
	if s.samples, err = t.pair(inputs, targets, o); err != nil {
		return nil, err
	}
	noteOtherProportions(s.samples[0], o)
	field, like := Field{Name: targetName, Target: true}, settings.ForOutput(output)
	if masks == nil && like.Validate() == nil {
		field.Shape, field.Peak, s.target = like.Shape(), like.Span(), imageDecoder(like)
	} else {
		m := masking{settings: settings, height: like.Height, width: like.Width, ignored: o.ignored}
		if field.Classes, err = o.knownClasses(); err != nil {
			return nil, err
		}
		if len(output) == 4 && !o.ownClasses {
			if m.classes = max(like.Channels, 2); field.Classes == nil {
				field.Classes = scores.Numbers(m.classes)
			}
		}
		field.Shape, field.Integer, s.target = []int{m.height, m.width}, true, m.read
	}
	s.fields = append(s.fields, field)
	return s, nil
}

// pair matches files by their paths within the folders, without the extension and an ending such as _mask.
func (t *tree) pair(inputs, targets *subfolder, o options) ([]fileSample, error) {
	partners := map[string]string{}
	for _, path := range images.pick(targets.files) {
		stem := t.stem(path)
		if other, taken := partners[stem]; taken {
			return nil, fmt.Errorf("%s and %s are targets of one image; remove one", other, path)
		}
		partners[stem] = path
	}
	var samples []fileSample
	var alone []string
	for _, path := range images.pick(inputs.files) {
		if partner, found := partners[t.stem(path)]; found {
			samples = append(samples, fileSample{input: path, target: partner})
		} else {
			alone = append(alone, path)
		}
	}
	switch {
	case len(samples) == 0:
		return nil, fmt.Errorf("no image in %q has a file of its name in %q; give each pair one name", inputs.name, targets.name)
	case len(alone) > 0 && o.skipping == nil:
		return nil, fmt.Errorf("%d images, such as %s, have no file of their name in %q; add those, or leave them out with --skip-broken", len(alone), alone[0], targets.name)
	}
	return samples, nil
}

func (t *tree) stem(path string) string {
	inside, _ := filepath.Rel(t.root, path) // it was joined to the root
	_, inside, _ = strings.Cut(inside, string(filepath.Separator))
	stem := norm.NFC.String(strings.TrimSuffix(inside, filepath.Ext(inside)))
	if at := strings.LastIndexAny(stem, "_-."); at > 0 && slices.Contains(stemEndings, strings.ToLower(stem[at+1:])) {
		return stem[:at]
	}
	return stem
}

// noteOtherProportions looks at one pair, as for a photo that EXIF turns and a mask that it does not.
func noteOtherProportions(pair fileSample, o options) {
	input, errInput := imagefile.Load(pair.input)
	target, errTarget := imagefile.Load(pair.target)
	if errInput != nil || errTarget != nil { // reading the sample will say so
		return
	}
	a, b := input.Bounds().Size(), target.Bounds().Size()
	if ratio := float64(a.X) * float64(b.Y) / (float64(a.Y) * float64(b.X)); ratio < 0.95 || ratio > 1.05 {
		o.note("%s is %d×%d, but %s is %d×%d; a target is taken to cover all of its image", pair.input, a.X, a.Y, pair.target, b.X, b.Y)
	}
}
