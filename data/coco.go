package data

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
)

// maxCOCOBytes has room for COCO's own training set.
const maxCOCOBytes = 1 << 30

// coco is what is read of its JSON.
type coco struct {
	Images []struct {
		ID            cocoID
		File          string `json:"file_name"`
		Width, Height json.Number
	}
	Annotations []struct {
		ID       cocoID
		Image    cocoID        `json:"image_id"`
		Category json.Number   `json:"category_id"`
		Box      []json.Number `json:"bbox"`
		Crowd    cocoID        `json:"iscrowd"`
	}
	Categories []cocoCategory
}

type cocoCategory struct {
	ID   json.Number
	Name string
}

// cocoNumber reads a number that may have been written as 3, 3.0 or "3". One that is missing is 0.
func cocoNumber(n json.Number) float64 {
	v, _ := n.Float64() // the decoder has checked it
	return v
}

// cocoID is a number, a string or a boolean, as text.
type cocoID string

func (id *cocoID) UnmarshalJSON(text []byte) error {
	*id = cocoID(strings.Trim(strings.TrimSuffix(string(text), ".0"), `"`))
	return nil
}

func openCOCO(path string, o options) (Set, error) {
	text, err := o.readText(path, maxCOCOBytes)
	if err != nil {
		return nil, err
	}
	var c coco
	if err := json.Unmarshal([]byte(text), &c); err != nil {
		offset := int64(-1)
		if syntax, is := errors.AsType[*json.SyntaxError](err); is {
			offset = syntax.Offset
		} else if wrong, is := errors.AsType[*json.UnmarshalTypeError](err); is {
			offset, err = wrong.Offset, fmt.Errorf("%s cannot be a JSON %s", cmp.Or(wrong.Field, "the whole"), wrong.Value)
		}
		if offset >= 0 {
			path = fmt.Sprint(path, ":", 1+strings.Count(text[:min(offset, int64(len(text)))], "\n"))
		}
		return nil, fmt.Errorf("%s: it is not COCO's JSON: %w", path, err)
	}
	a, err := c.annotations(path)
	if err != nil {
		return nil, inFile(path, err)
	}
	set, err := a.open(o)
	return set, inFile(path, err)
}

// annotations numbers the classes in the order of their ids, which closes the gaps as detectors do.
func (c *coco) annotations(path string) (*annotations, error) {
	if len(c.Images) == 0 || len(c.Categories) == 0 || len(c.Categories) > MaxClasses {
		return nil, fmt.Errorf("it has %d images and %d categories, but COCO's JSON lists some images, and 1 to %d categories", len(c.Images), len(c.Categories), MaxClasses)
	}
	folder, err := c.imageFolder(path)
	if err != nil {
		return nil, err
	}
	a, classes, imageOf := &annotations{objects: map[string][]object{}}, map[float64]int{}, map[cocoID]int{}
	slices.SortStableFunc(c.Categories, func(a, b cocoCategory) int { return cmp.Compare(cocoNumber(a.ID), cocoNumber(b.ID)) })
	for i, category := range c.Categories {
		if classes[cocoNumber(category.ID)], a.names = i, append(a.names, cmp.Or(strings.TrimSpace(category.Name), string(category.ID))); len(classes) <= i {
			return nil, fmt.Errorf("two categories have the id %.40s; give each its own", category.ID)
		}
	}
	for i, img := range c.Images {
		if imageOf[img.ID], a.images = i, append(a.images, below(folder, img.File)); len(imageOf) <= i {
			return nil, fmt.Errorf("two images have the id %.40q; give each its own", img.ID)
		}
	}
	for i, note := range c.Annotations {
		at, hasImage := imageOf[note.Image]
		class, hasClass := classes[cocoNumber(note.Category)]
		var v []float64
		for _, n := range note.Box {
			v = append(v, cocoNumber(n))
		}
		switch {
		case !hasImage:
			err = fmt.Errorf("no image has its image_id %.40q", note.Image)
		case !hasClass:
			err = fmt.Errorf("no category has its category_id %.40s", note.Category)
		case len(v) != 4 || slices.Contains(note.Box, "") || min(v[2], v[3]) < 0 || max(-slices.Min(v), slices.Max(v)) > 1e9:
			err = fmt.Errorf("its bbox %.20q is not a left and a top edge, a width and a height, in pixels", note.Box[:min(len(v), 8)])
		}
		if err != nil {
			return nil, fmt.Errorf("annotation %d, with the id %.40q: %w; mend or remove it", i+1, note.ID, err)
		}
		size := [2]float64{cocoNumber(c.Images[at].Width), cocoNumber(c.Images[at].Height)}
		b := object{[4]float64{v[0], v[1], v[0] + v[2], v[1] + v[3]}, class, note.Crowd == "1" || note.Crowd == "true", min(size[0], size[1]) < 1}
		for side := 0; !b.inPixels && side < len(b.edges); side++ { // the files may have been resized since
			b.edges[side] /= size[side%2]
		}
		a.objects[a.images[at]] = append(a.objects[a.images[at]], b)
	}
	return a, nil
}

// imageFolder looks in the usual places for one of the first images. COCO has those of annotations/instances_val2017.json in val2017.
func (c *coco) imageFolder(path string) (string, error) {
	stem := strings.TrimSuffix(filepath.Base(path), filepath.Ext(path))
	split := stem[strings.LastIndex(stem, "_")+1:]
	var tried []string
	for _, inner := range []string{split, "images/" + split, split + "/images", "", "images", "data"} {
		for _, up := range []string{"", ".."} {
			folder := filepath.Join(filepath.Dir(path), up, inner)
			for _, img := range c.Images[:min(len(c.Images), 10)] {
				if file := below(folder, img.File); exists(file) && !isDir(file) {
					return folder, nil
				}
			}
			tried = append(tried, folder)
		}
	}
	return "", fmt.Errorf("its image %.200q is in none of the folders %q; move or link the images to one of those", c.Images[0].File, tried)
}
