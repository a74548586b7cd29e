package modelfile

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/quant"
)

// graphRecord is the JSON in the metadata. Records name nodes by name, and tensors by their key in
// the container.
type graphRecord struct {
	Stage     graph.Stage          `json:"stage"`
	Nodes     list[nodeRecord]     `json:"nodes"`
	Outputs   list[outputRecord]   `json:"outputs"`
	Observers list[observerRecord] `json:"observers,omitempty"`
	Meta      map[string]string    `json:"meta,omitempty"`
	Tensors   list[extraRecord]    `json:"trainer_tensors,omitempty"`
	State     map[string]string    `json:"trainer_state,omitempty"`
}

type nodeRecord struct {
	Name string   `json:"name"`
	Op   graph.Op `json:"op"`
	// Inputs has an empty name for an operand that is left out.
	Inputs []string `json:"inputs,omitempty"`
	graph.Attrs
	Element graph.DType `json:"element,omitempty"`
	// Whole is what format version 2 had in its place.
	Whole graph.DType `json:"whole,omitempty"`
	// Fill stands for a Pad.Fill that JSON has no number for, such as the -Inf ahead of a max pool.
	Fill  string        `json:"nonfinite_fill,omitempty"`
	Value *tensorRecord `json:"value,omitempty"`
	// Observer is an index, so that nodes can share one.
	Observer *int          `json:"observer,omitempty"`
	Codes    *quant.Params `json:"codes,omitempty"`
	// Channels goes with Codes, whose lowest and highest code they share.
	Channels *channelsRecord `json:"channels,omitempty"`
}

type channelsRecord struct {
	Scales string `json:"scales"`
	Zeros  string `json:"zeros"`
}

type outputRecord struct {
	Name    string `json:"name"`
	Node    string `json:"node"`
	Signed  bool   `json:"signed,omitempty"`
	Squeeze bool   `json:"squeeze,omitempty"`
}

type tensorRecord struct {
	Key      string `json:"tensor,omitempty"`
	Bits     int    `json:"bits,omitempty"`
	Scales   string `json:"scales,omitempty"`
	Zeros    string `json:"zeros,omitempty"`
	Budgeted bool   `json:"budgeted,omitempty"`
	// Packed is the shape of weights that are coded in Stream bytes, or that an earlier format version packed.
	Packed []int `json:"packed_shape,omitempty"`
	Stream int   `json:"stream,omitempty"`
}

// observerRecord hides the lists of an observer behind keys: as tensors they are compact, and
// may hold infinities.
type observerRecord struct {
	graph.Observer
	Scales       string `json:"scales,omitempty"`
	State        string `json:"state,omitempty"`
	Zeros        string `json:"zeros,omitempty"`
	Extremes     string `json:"extremes,omitempty"`
	Shifts       string `json:"shifts,omitempty"`
	Compensation string `json:"compensation,omitempty"`
	Headroom     string `json:"headroom,omitempty"`
}

type extraRecord struct {
	Name string `json:"name"`
	tensorRecord
}

var errTooManyNodes = fmt.Errorf("the graph is past the limit of %d nodes, outputs or tensors", MaxNodes)

// list is a JSON array that is refused as soon as it passes MaxNodes, and whose elements may have
// no unknown field: a setting that is ignored would change results in silence.
type list[T any] []T

func (l *list[T]) UnmarshalJSON(text []byte) error {
	d := json.NewDecoder(bytes.NewReader(text))
	d.DisallowUnknownFields()
	if token, err := d.Token(); err != nil || token != json.Delim('[') {
		return errors.New("a list was expected")
	}
	for d.More() {
		if len(*l) == MaxNodes {
			return errTooManyNodes
		}
		*l = append(*l, *new(T))
		if err := d.Decode(&(*l)[len(*l)-1]); err != nil {
			return err
		}
	}
	return nil
}
