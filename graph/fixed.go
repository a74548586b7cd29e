package graph

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/qatkit/qatkit/internal/naming"
)

// fixedPrefix and the name of an input are the key in Meta of the value that it was fixed at.
const fixedPrefix = "fixed_input:"

// Fixed is a scalar input of an ONNX file that selected a branch, and was imported as a constant.
type Fixed struct {
	Name  string
	Value float32
}

// Fix records a Fixed input in Meta.
func (g *Graph) Fix(f Fixed) {
	g.SetMeta(fixedPrefix+f.Name, strconv.FormatFloat(float64(f.Value), 'g', -1, 32))
}

// Fixed lists the Fixed inputs, sorted by name. A caller may omit them, and otherwise must pass the same value.
func (g *Graph) Fixed() (list []Fixed) {
	for _, key := range naming.Sorted(g.Meta) {
		name, found := strings.CutPrefix(key, fixedPrefix)
		if v, err := strconv.ParseFloat(g.Meta[key], 32); found && err == nil {
			list = append(list, Fixed{name, float32(v)})
		}
	}
	return list
}

// Check returns an error if any of the values differs from f.Value.
func (f Fixed) Check(values []float32) error {
	for _, v := range values {
		if v != f.Value {
			return fmt.Errorf("input %q is %v, but the model was imported for %v; import the ONNX file with --onnx-value %[1]s=%[2]v, or onnx.InputValue",
				f.Name, v, f.Value)
		}
	}
	return nil
}

// storedKey is the key in Meta of the names of Stored, one to a line.
const storedKey = "stored_inputs"

// Stored names the inputs that have a default value in an ONNX file, and were imported as constants.
type Stored []string

// SetStored records the Stored inputs in Meta.
func (g *Graph) SetStored(names Stored) {
	if len(names) > 0 {
		g.SetMeta(storedKey, strings.Join(names, "\n"))
	}
}

// Stored lists the Stored inputs.
func (g *Graph) Stored() Stored {
	return strings.FieldsFunc(g.Meta[storedKey], func(r rune) bool { return r == '\n' })
}

// Check returns an error if name is among them, since the model would ignore its value.
func (s Stored) Check(name string) error {
	if !slices.Contains(s, name) {
		return nil
	}
	return fmt.Errorf("input %q was imported as a constant, with its default value; leave it out, or to keep it an input "+
		"import the ONNX file with --onnx-shape %[1]s=SHAPE, or onnx.InputShape", name)
}
