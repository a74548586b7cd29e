package main

import "github.com/qatkit/qatkit/data"

const (
	side   = 28
	pixels = side * side
)

// scans is a data.Set that makes its fields from MNIST's images and labels as they are read.
type scans struct{ data.Set }

// Fields have the names of the model's inputs and outputs.
func (scans) Fields() []data.Field {
	return []data.Field{
		{Name: "scan.across", Shape: []int{side, side}}, // each row is a channel
		{Name: "scan.down", Shape: []int{side, side}},   // each column is a channel
		{Name: "digit", Target: true, Integer: true},
		{Name: "ink", Shape: []int{1}, Target: true}, // in hundreds of full pixels
	}
}

func (s scans) Read(dst []float32, field int, indices []int) error {
	const imageField, labelField = 0, 1
	name := s.Fields()[field].Name
	switch name {
	case "scan.across":
		return s.Set.Read(dst, imageField, indices)
	case "digit":
		return s.Set.Read(dst, labelField, indices)
	}
	images := make([]float32, len(indices)*pixels)
	if err := s.Set.Read(images, imageField, indices); err != nil {
		return err
	}
	clear(dst)
	for i, value := range images {
		sample, row, column := i/pixels, i/side%side, i%side
		if name == "ink" {
			dst[sample] += value / 100
		} else {
			dst[sample*pixels+column*side+row] = value
		}
	}
	return nil
}
