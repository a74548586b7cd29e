package main

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/qatkit/qatkit/analyze"
	"github.com/qatkit/qatkit/internal/atomicfile"
)

// call is one run of a command.
type call struct {
	ctx    context.Context
	models []string
	// given reports whether a flag is on the command line.
	given func(flag string) bool
	json  bool
	// log is stderr, unless the call is quiet.
	out, log, stderr io.Writer
	// verdict is that of the calibration, if there was one.
	verdict *analyze.Verdict
}

// note tells the user something that is not a result.
func (c *call) note(format string, args ...any) {
	_, _ = fmt.Fprintf(c.log, format+"\n", args...)
}

// warn is note for what even a quiet call must say.
func (c *call) warn(format string, args ...any) {
	_, _ = fmt.Fprintf(c.stderr, format+"\n", args...)
}

// result is what a command came to. It is marshalled as JSON, or else written as text.
type result interface{ write(p *page) }

func (c *call) print(r result) error {
	if c.json {
		encoder := json.NewEncoder(c.out)
		encoder.SetIndent("", "  ")
		encoder.SetEscapeHTML(false)
		return encoder.Encode(r)
	}
	var p page
	if r.write(&p); p.err != nil {
		return p.err
	}
	_, err := io.WriteString(c.out, p.text.String())
	return err
}

// requires refuses flags that would do nothing, since what they belong to is absent.
func (c *call) requires(what string, present bool, flags ...string) error {
	for _, flag := range flags {
		if !present && c.given(flag) {
			return wrongCallf("--%s needs %s", flag, what)
		}
	}
	return nil
}

// checkOutput finds out before the work whether path can be written, and that it is none of the inputs.
func checkOutput(path string, inputs ...string) error {
	for _, input := range inputs {
		if input != "" && sameFile(path, input) {
			return wrongCallf("the output %s would replace %s; give it another name", path, input)
		}
	}
	return atomicfile.Check(path)
}

// sameFile also knows two names of a file that is yet to be written.
func sameFile(a, b string) bool {
	if filepath.Base(a) == filepath.Base(b) && sameExisting(filepath.Dir(a), filepath.Dir(b)) {
		return true
	}
	return sameExisting(a, b)
}

func sameExisting(a, b string) bool {
	first, errFirst := os.Stat(a)
	second, errSecond := os.Stat(b)
	return errFirst == nil && errSecond == nil && os.SameFile(first, second)
}

// about puts the name of a file in front of an error, unless that is nil.
func about(path string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s: %w", path, err)
}
