package main

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
)

// An encoding is an instruction that Go's assembler lacks, written as numbers.
type encoding struct {
	place   string
	comment string
	bytes   []string
}

var (
	directive = regexp.MustCompile(`^(BYTE|WORD|LONG|QUAD)\s+\$(\w+)\s*(?:// (.*))?$`)
	widths    = map[string]map[string]int{
		"amd64": {"BYTE": 1, "WORD": 2, "LONG": 4, "QUAD": 8},
		"arm64": {"WORD": 4},
	}
)

func checkEncodings(root string) error {
	for _, arch := range []string{"amd64", "arm64"} {
		var all []encoding
		err := filepath.WalkDir(root, func(path string, _ fs.DirEntry, err error) error {
			if err != nil || !strings.HasSuffix(path, "_"+arch+".s") {
				return err
			}
			source, err := os.ReadFile(path)
			if err != nil {
				return err
			}
			found, err := findEncodings(arch, path, string(source))
			all = append(all, found...)
			return err
		})
		if err != nil {
			return err
		}
		if err := compareEncodings(arch, all); err != nil {
			return err
		}
		fmt.Printf("%s: the disassembler agrees with all %d hand-encoded instructions\n", arch, len(all))
	}
	return nil
}

// findEncodings expects the comment beside an instruction's first directive, or on the line above.
func findEncodings(arch, path, source string) ([]encoding, error) {
	var found []encoding
	var above string
	for i, line := range strings.Split(source, "\n") {
		line = strings.TrimSpace(line)
		previous, place := above, fmt.Sprintf("%s:%d", path, i+1)
		above = line
		match := directive.FindStringSubmatch(line)
		if match == nil {
			continue
		}
		comment, commented := strings.CutPrefix(previous, "// ")
		switch {
		case match[3] != "":
			found = append(found, encoding{place: place, comment: match[3]})
		case commented:
			found = append(found, encoding{place: place, comment: comment})
		case !directive.MatchString(previous):
			return nil, fmt.Errorf("%s: no comment says what instruction this is", place)
		}
		value, err := strconv.ParseUint(match[2], 0, 64)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", place, err)
		}
		last := &found[len(found)-1]
		for b := range widths[arch][match[1]] {
			last.bytes = append(last.bytes, fmt.Sprintf("0x%02x", byte(value>>(8*b))))
		}
	}
	return found, nil
}

// compareEncodings has LLVM print the comments too, so that both sides have the same spelling.
func compareEncodings(arch string, all []encoding) error {
	if len(all) == 0 {
		return fmt.Errorf("found no hand-encoded instruction for %s", arch)
	}
	var comments, bytes []string
	for _, e := range all {
		comments, bytes = append(comments, e.comment), append(bytes, strings.Join(e.bytes, " "))
	}
	want, err := listing(arch, "-assemble", comments)
	if err != nil {
		return err
	}
	got, err := listing(arch, "-disassemble", bytes)
	if err != nil {
		return err
	}
	var faults []error
	for i, e := range all {
		if got[i] != want[i] {
			faults = append(faults, fmt.Errorf("%s: the bytes say %q, and the comment %q", e.place, got[i], want[i]))
		}
	}
	return errors.Join(faults...)
}

func listing(arch, action string, input []string) ([]string, error) {
	a := architectures[arch]
	output, err := llvm("llvm-mc", input, action, "-triple="+a.triple, "-mattr="+a.features)
	if err != nil {
		return nil, err
	}
	var lines []string
	for line := range strings.Lines(output) {
		if text := strings.Join(strings.Fields(line), " "); text != "" && text != ".text" && !strings.HasPrefix(text, "//") {
			lines = append(lines, text)
		}
	}
	if len(lines) != len(input) {
		return nil, fmt.Errorf("llvm-mc %s made %d instructions of %d", action, len(lines), len(input))
	}
	return lines, nil
}
