package main

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/pflag"

	"github.com/qatkit/qatkit/analyze"
	"github.com/qatkit/qatkit/qat"
)

// call is one run of a command.
type call struct {
	ctx         context.Context
	models      []string
	flags       *pflag.FlagSet
	json, force bool
	// outputs lists the files that the call will write.
	outputs []string
	// log is stderr, unless the call is quiet.
	out, log, stderr io.Writer
	// verdict is that of the calibration, if there was one.
	verdict *analyze.Verdict
}

// given reports whether a flag is on the command line.
func (c *call) given(flag string) bool { return c.flags.Changed(flag) }

// note tells the user something that is not a result.
func (c *call) note(format string, args ...any) {
	_, _ = fmt.Fprintf(c.log, format+"\n", args...)
}

// warn is note for what even a quiet call must say.
func (c *call) warn(format string, args ...any) {
	_, _ = fmt.Fprintf(c.stderr, format+"\n", args...)
}

// tell is note for each line, or warn for one that begins with "warning:".
func (c *call) tell(lines ...string) {
	for _, line := range lines {
		if strings.HasPrefix(line, "warning:") {
			c.warn("%s", line)
		} else if line != "" {
			c.note("%s", line)
		}
	}
}

// options gives those of package qat that every call shares.
func (c *call) options(more ...qat.Option) []qat.Option {
	if c.force {
		more = append(more, qat.Force())
	}
	return more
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

// about puts the name of a file in front of an error, unless that is nil.
func about(path string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s: %w", path, err)
}
