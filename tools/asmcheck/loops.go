package main

import (
	_ "embed"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

const (
	target     = 85 // percent
	iterations = 500
)

//go:embed shortfalls.txt
var shortfalls string

// cores names, for each instruction set, the models of llvm-mca that its loops must suit.
var cores = []struct {
	arch, set string
	models    []string
}{
	{"amd64", "AVX2", []string{"skylake", "znver3"}},
	{"amd64", "AVXVNNI", []string{"alderlake"}},
	{"amd64", "AVX512VNNI", []string{"icelake-server", "znver4"}},
	{"arm64", "NEON", []string{"neoverse-n1"}},
	{"arm64", "DotProd", []string{"neoverse-n1", "neoverse-v2"}},
	{"arm64", "I8MM", []string{"neoverse-n2", "neoverse-v2"}},
}

var (
	symbolLine      = regexp.MustCompile(`^[0-9a-f]+ <(.*)>:$`)
	instructionLine = regexp.MustCompile(`^\s*([0-9a-f]+):\s+(.*)$`)
	branch          = regexp.MustCompile(`^(?:j\w+|b\.\w+|cbn?z\s+\w+,)\s+0x([0-9a-f]+)`)
	tileKernel      = regexp.MustCompile(`/tiles\.([a-z]+(?:F32)?)(\w+)Tile(\d+x\d+)`)
	// product matches what takes the products and sums them. On AVX2, that is two or three instructions.
	product = regexp.MustCompile(`^(\{vex\} )?(vpdp|vpmadd|vpadd[dw]|vfmadd|smlal|sdot|usdot|usmmla|fmla)`)
)

type instruction struct {
	address uint64
	text    string
}

// checkLoops simulates the inner loop of the full tile of each dense kernel. Busy is the cycles that its
// products alone need of the vector units, over the cycles that the whole loop takes.
func checkLoops(root string) error {
	var faults []error
	binaries := map[string]map[string][]instruction{}
	for _, c := range cores {
		if binaries[c.arch] == nil {
			functions, err := disassemble(root, c.arch)
			if err != nil {
				return err
			}
			binaries[c.arch] = functions
		}
		checked := 0
		for _, symbol := range slices.Sorted(maps.Keys(binaries[c.arch])) {
			name := tileKernel.FindStringSubmatch(symbol)
			if name[2] != c.set || strings.HasPrefix(name[1], "depthwise") {
				continue
			}
			kernel := strings.ToLower(fmt.Sprintf("%s/%s-%s", c.set, strings.Replace(name[1], "F32", "-f32", 1), name[3]))
			fmt.Printf("%-28s", kernel)
			for _, model := range c.models {
				share, err := busy(c.arch, model, innerLoop(binaries[c.arch][symbol]))
				if err != nil {
					return fmt.Errorf("%s: %w", kernel, err)
				}
				percent, verdict := 100*share, ""
				if percent < target {
					verdict = "LOW"
				}
				fmt.Printf("  %14s %3.0f%% %3s", model, percent, verdict)
				if percent < target && !strings.Contains(shortfalls, "\n"+kernel+"\n") {
					faults = append(faults, fmt.Errorf("%s is %.1f%% busy on %s: mend it, or explain it in shortfalls.txt", kernel, percent, model))
				}
			}
			fmt.Println()
			checked++
		}
		if checked == 0 {
			faults = append(faults, fmt.Errorf("found no dense kernel for %s", c.set))
		}
	}
	return errors.Join(faults...)
}

// disassemble gives the tile kernels as the linker leaves them.
func disassemble(root, arch string) (map[string][]instruction, error) {
	folder, err := os.MkdirTemp("", "asmcheck")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(folder)
	binary := filepath.Join(folder, "kernels")
	build := exec.Command("go", "test", "-C", root, "-c", "-o", binary, "./engine")
	build.Env, build.Stderr = append(os.Environ(), "GOOS=linux", "GOARCH="+arch, "CGO_ENABLED=0"), os.Stderr
	if err := build.Run(); err != nil {
		return nil, fmt.Errorf("building for %s: %w", arch, err)
	}
	symbols, err := llvm("llvm-nm", nil, "--format=just-symbols", binary)
	if err != nil {
		return nil, err
	}
	wanted := slices.DeleteFunc(strings.Split(symbols, "\n"), func(s string) bool {
		return !tileKernel.MatchString(s) || !strings.HasSuffix(s, ".abi0")
	})
	output, err := llvm("llvm-objdump", nil, "--no-show-raw-insn", "--mattr="+architectures[arch].features,
		"--disassemble-symbols="+strings.Join(wanted, ","), binary)
	functions := map[string][]instruction{}
	var symbol string
	for line := range strings.SplitSeq(output, "\n") {
		if match := symbolLine.FindStringSubmatch(line); match != nil {
			symbol = match[1]
		} else if match := instructionLine.FindStringSubmatch(line); match != nil {
			address, _ := strconv.ParseUint(match[1], 16, 64) // the pattern has checked it
			text, _, _ := strings.Cut(match[2], " <")
			functions[symbol] = append(functions[symbol], instruction{address, strings.Join(strings.Fields(text), " ")})
		}
	}
	return functions, err
}

// innerLoop gives, of the loops whose other branches all lead beyond their end, the one with the most products.
func innerLoop(function []instruction) (best []string) {
	for i, last := range function {
		start, _ := branchTarget(last)
		first := slices.IndexFunc(function[:i], func(in instruction) bool { return in.address == start })
		if first < 0 || slices.ContainsFunc(function[first:i], func(in instruction) bool {
			to, branches := branchTarget(in)
			return branches && to <= last.address
		}) {
			continue
		}
		var loop []string
		for _, in := range function[first : i+1] {
			if to, branches := branchTarget(in); branches {
				in.text = strings.Replace(in.text, fmt.Sprintf("%#x", to), "loop", 1)
			}
			loop = append(loop, in.text)
		}
		if len(products(loop)) > len(products(best)) {
			best = loop
		}
	}
	return best
}

func branchTarget(in instruction) (address uint64, branches bool) {
	match := branch.FindStringSubmatch(in.text)
	if match == nil {
		return math.MaxUint64, false
	}
	address, _ = strconv.ParseUint(match[1], 16, 64) // the pattern has checked it
	return address, true
}

func products(loop []string) []string {
	return slices.DeleteFunc(slices.Clone(loop), func(text string) bool { return !product.MatchString(text) })
}

func busy(arch, model string, loop []string) (float64, error) {
	if len(loop) == 0 {
		return 0, errors.New("found no inner loop")
	}
	whole, err := simulate(arch, model, loop)
	if err != nil {
		return 0, err
	}
	alone, err := simulate(arch, model, products(loop))
	return alone.BlockRThroughput * iterations / whole.TotalCycles, err
}

// summary is llvm-mca's. BlockRThroughput is the cycles of an iteration if no instruction waited for another.
type summary struct{ TotalCycles, BlockRThroughput float64 }

func simulate(arch, model string, loop []string) (summary, error) {
	output, err := llvm("llvm-mca", loop, "-mtriple="+architectures[arch].triple, "-mcpu="+model,
		"-iterations="+strconv.Itoa(iterations), "-json", "-all-views=false", "-summary-view")
	if err != nil {
		return summary{}, err
	}
	var report struct {
		CodeRegions [1]struct{ SummaryView summary }
	}
	err = json.Unmarshal([]byte(output), &report)
	return report.CodeRegions[0].SummaryView, err
}
