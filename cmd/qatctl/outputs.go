package main

import (
	"os"
	"path/filepath"
	"slices"

	"github.com/qatkit/qatkit/internal/atomicfile"
	"github.com/qatkit/qatkit/modelfile"
	"github.com/qatkit/qatkit/train"
)

// willWrite finds out before the work whether path can be written, and that it is none of the inputs or other outputs.
func (c *call) willWrite(path string, inputs ...string) error {
	for _, other := range slices.Concat(inputs, c.outputs) {
		if other != "" && sameFile(path, other) {
			return wouldReplace(path, other)
		}
	}
	c.outputs = append(c.outputs, path)
	return atomicfile.Check(path)
}

// willReplace is willWrite for a command that is not train, and so must not replace a run that has yet to end.
func (c *call) willReplace(path string, inputs ...string) error {
	if err := c.willWrite(path, inputs...); err != nil {
		return err
	}
	if ours, _ := modelfile.Sniff(path); !ours {
		return nil
	}
	f, _ := modelfile.LoadFile(path) // a damaged file holds no run
	if last, is := train.Unfinished(f); is && last.Step > 0 {
		return wrongCallf("the output %s holds a run that stopped after step %d of %d; continue it with train --resume, delete it, or give another name", path, last.Step, last.Steps)
	}
	return nil
}

// willRead is told by the readers of each file that an input leads them to, such as the weights beside an ONNX file.
func (c *call) willRead(path string) error {
	for _, output := range c.outputs {
		if sameExisting(output, path) {
			return wouldReplace(output, path)
		}
	}
	return nil
}

func wouldReplace(output, input string) error {
	return wrongCallf("the output %s would replace %s; give it another name", output, input)
}

// sameFile also knows two names of a file that is yet to be written.
func sameFile(a, b string) bool {
	return sameExisting(a, b) || filepath.Base(a) == filepath.Base(b) && sameExisting(filepath.Dir(a), filepath.Dir(b))
}

func sameExisting(a, b string) bool {
	first, err := os.Stat(a)
	if err != nil {
		return false
	}
	second, err := os.Stat(b)
	return err == nil && os.SameFile(first, second)
}
