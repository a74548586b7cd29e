//go:build linux && amd64

package main

import (
	"bytes"
	"debug/elf"
	"debug/gosym"
	"fmt"
	"strings"
)

// program is the child's code.
type program struct {
	text  []byte
	start uint64
	// cpuids holds the addresses of the CPUID instructions, which the child runs as UD2.
	cpuids map[uint64]bool
}

// load reads the binary's code and finds its CPUID instructions.
func load(path string) *program {
	f, err := elf.Open(path)
	must(err)
	defer f.Close()
	ts, ps := f.Section(".text"), f.Section(".gopclntab")
	if f.Type != elf.ET_EXEC || f.Machine != elf.EM_X86_64 || ts == nil || ps == nil {
		must(fmt.Errorf("%s: not a fixed-address linux/amd64 Go binary", path))
	}
	p := &program{start: ts.Addr, cpuids: map[uint64]bool{}}
	p.text, err = ts.Data()
	must(err)
	pcln, err := ps.Data()
	must(err)
	tab, err := gosym.NewTable(nil, gosym.NewLineTable(pcln, p.start))
	must(err)
	for _, fn := range tab.Funcs {
		if !strings.Contains(strings.ToLower(fn.BaseName()), "cpuid") {
			continue
		}
		if file, _, _ := tab.PCToLine(fn.Entry); !strings.HasSuffix(file, ".s") {
			continue
		}
		for pc := fn.Entry; pc < fn.End; pc++ {
			if bytes.HasPrefix(p.text[pc-p.start:], []byte{0x0f, 0xa2}) {
				p.cpuids[pc] = true
			}
		}
	}
	return p
}
