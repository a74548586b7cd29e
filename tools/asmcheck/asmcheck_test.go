package main

import (
	"os/exec"
	"strings"
	"testing"
)

func needLLVM(t *testing.T) {
	if _, err := exec.LookPath("llvm-mc-19"); err != nil {
		t.Skip("llvm-19 is not installed")
	}
}

func TestAWrongEncodingIsFound(t *testing.T) {
	needLLVM(t)
	for _, c := range []struct{ arch, source, fault string }{
		{"arm64", "WORD $0x4f80e088 // sdot v8.4s, v4.16b, v0.4b[0]", ""},
		{"arm64", "WORD $0x6f80e088 // sdot v8.4s, v4.16b, v0.4b[0]", "udot"},
		{"arm64", "RET\nWORD $0x4f80e088", "no comment"},
		{"amd64", "// {vex} vpdpbusd %ymm2, %ymm1, %ymm0\nLONG $0x5075e2c4\nBYTE $0xc2", ""},
		{"amd64", "// {vex} vpdpbusd %ymm2, %ymm1, %ymm0\nLONG $0x5075e2c4\nBYTE $0xc3", "ymm3"},
		{"amd64", "// {vex} vpdpbusd %ymm2, %ymm1, %ymm0\nLONG $0x5075e2c4", "llvm-mc"},
	} {
		found, err := findEncodings(c.arch, "x.s", c.source)
		if err == nil {
			err = compareEncodings(c.arch, found)
		}
		if (err == nil) != (c.fault == "") || err != nil && !strings.Contains(err.Error(), c.fault) {
			t.Errorf("%q gives %v; want %q", c.source, err, c.fault)
		}
	}
}

func TestALoopThatWaitsForItsSumIsNotBusy(t *testing.T) {
	needLLVM(t)
	share, err := busy("amd64", "skylake", innerLoop([]instruction{
		{0x10, "vzeroall"}, {0x13, "vfmadd231ps %ymm1, %ymm2, %ymm0"}, {0x18, "decq %rax"}, {0x1b, "jne 0x13"},
	}))
	if err != nil || share < 0.12 || share > 0.13 { // two units, and a latency of four
		t.Errorf("busy gives %v, %v; want an eighth", share, err)
	}
}
