// Asmcheck holds the project's assembly against LLVM 19.
//
//	go -C tools tool asmcheck encodings    every hand-encoded instruction is what its comment says
//	go -C tools tool asmcheck loops        every dense inner loop keeps its multipliers busy
package main

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"strings"
)

// root is the project, seen from the tools module.
const root = ".."

// architectures gives the flags by which LLVM knows each GOARCH.
var architectures = map[string]struct{ triple, features string }{
	"amd64": {"x86_64", "+avxvnni,+amx-int8"},
	"arm64": {"aarch64", "+dotprod,+i8mm"},
}

func main() {
	checks := map[string]func(root string) error{"encodings": checkEncodings, "loops": checkLoops}
	if len(os.Args) != 2 || checks[os.Args[1]] == nil {
		fmt.Fprintln(os.Stderr, "usage: go -C tools tool asmcheck encodings|loops")
		os.Exit(2)
	}
	if err := checks[os.Args[1]](root); err != nil {
		fmt.Fprintln(os.Stderr, "asmcheck:", err)
		os.Exit(1)
	}
}

// llvm runs one of LLVM's programs. A warning is an error, since that is how a bad encoding is reported.
func llvm(program string, input []string, args ...string) (string, error) {
	var complaints bytes.Buffer
	command := exec.Command(program+"-19", args...)
	command.Stdin, command.Stderr = strings.NewReader(strings.Join(input, "\n")+"\n"), &complaints
	output, err := command.Output()
	if err != nil {
		return "", fmt.Errorf("%s, of Debian's llvm-19: %w\n%.2000s", program, err, &complaints)
	}
	if complaints.Len() > 0 {
		return "", fmt.Errorf("%s: %.2000s", program, &complaints)
	}
	return string(output), nil
}
