package main

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/qatkit/qatkit/engine"
	"github.com/qatkit/qatkit/graph"
)

// parsed is a flag that checks its value as it is read, so that a bad one is a wrong call.
type parsed[T any] struct {
	value *T
	kind  string
	parse func(string) (T, error)
}

func (p parsed[T]) Type() string   { return p.kind }
func (p parsed[T]) String() string { return strings.Trim(fmt.Sprint(*p.value), "[]") }

func (p parsed[T]) Set(text string) (err error) {
	*p.value, err = p.parse(text)
	return err
}

// The flags below take their default from what the variable holds.

func intFlag(cmd *cobra.Command, value *int, name string, least, most int, usage string) {
	cmd.Flags().Var(parsed[int]{value, "N", func(text string) (int, error) {
		n, err := strconv.Atoi(text)
		switch {
		case err == nil && least <= n && n <= most:
			return n, nil
		case most == unbounded:
			return 0, fmt.Errorf("it must be an integer, at least %d", least)
		default:
			return 0, fmt.Errorf("it must be an integer from %d to %d", least, most)
		}
	}}, name, usage)
}

const unbounded = math.MaxInt32

// interval is the numbers that a flag takes.
type interval struct {
	least, most float64
	text        string
}

var (
	positive    = interval{math.SmallestNonzeroFloat32, math.MaxFloat32, "above 0"}
	nonNegative = interval{0, math.MaxFloat32, "that is 0 or more"}
	share       = interval{0, 1, "from 0 to 1"}
	someShare   = interval{positive.least, 1, "above 0, and at most 1"}
	belowOne    = interval{0, math.Nextafter(1, 0), "that is 0 or more, and below 1"}
)

func floatFlag(cmd *cobra.Command, value *float64, name string, within interval, usage string) {
	cmd.Flags().Var(parsed[float64]{value, "X", func(text string) (float64, error) {
		if x, err := strconv.ParseFloat(text, 64); err == nil && within.least <= x && x <= within.most {
			return x, nil
		}
		return 0, errors.New("it must be a number " + within.text)
	}}, name, usage)
}

// choiceFlag lists the choices in place of a %s in the usage.
func choiceFlag[T ~string](cmd *cobra.Command, value *T, name string, choices []T, usage string) {
	var names []string
	for _, choice := range choices {
		names = append(names, string(choice))
	}
	list := strings.Join(names, ", ")
	cmd.Flags().Var(parsed[T]{value, "NAME", func(text string) (T, error) {
		if choice := T(strings.ToLower(text)); slices.Contains(choices, choice) {
			return choice, nil
		}
		return "", errors.New("it must be one of " + list)
	}}, name, strings.Replace(usage, "%s", list, 1))
	must(cmd.RegisterFlagCompletionFunc(name, cobra.FixedCompletions(names, cobra.ShellCompDirectiveNoFileComp)))
}

// pathFlag refuses an empty name, which is usually an unset variable of a script.
func pathFlag(cmd *cobra.Command, path *string, name, shorthand, usage string) {
	cmd.Flags().VarP(parsed[string]{path, "FILE", func(text string) (string, error) {
		if text == "" {
			return "", errors.New("it must name a file")
		}
		return text, nil
	}}, name, shorthand, usage)
}

func outputFlag(cmd *cobra.Command, path *string, usage string) {
	pathFlag(cmd, path, "output", "o", usage)
	must(cmd.MarkFlagRequired("output"))
}

func dataFlag(cmd *cobra.Command, path *string, usage string) {
	pathFlag(cmd, path, "data", "", usage)
	must(cmd.MarkFlagRequired("data"))
}

func forceFlag(cmd *cobra.Command, usage string) { cmd.Flags().Bool("force", false, usage) }

const forceMisfit = "continue even if the data does not seem to fit the model"

func threadsFlag(cmd *cobra.Command, threads *int) {
	intFlag(cmd, threads, "threads", 0, engine.MaxThreads, "number of threads (default one per CPU)")
}

// namedShape has no name if it is for a model's only input.
type namedShape struct {
	name  string
	shape []int
}

func shapesFlag(cmd *cobra.Command, shapes *[]namedShape, name, usage string) {
	cmd.Flags().Var(parsed[[]namedShape]{shapes, "[NAME=]SHAPE", func(text string) ([]namedShape, error) {
		at := strings.LastIndex(text, "=")
		shape, err := parseShape(text[at+1:])
		return append(*shapes, namedShape{text[:max(at, 0)], shape}), err
	}}, name, usage)
}

func parseShape(text string) ([]int, error) {
	var shape []int
	for field := range strings.SplitSeq(strings.NewReplacer("x", ",", "X", ",", "×", ",").Replace(strings.Trim(text, "[]()")), ",") {
		size, err := strconv.Atoi(strings.TrimSpace(field))
		if err != nil || size < 1 {
			return nil, errors.New("it must be positive sizes joined by x or by commas, such as 1x3x224x224")
		}
		shape = append(shape, size)
	}
	return shape, graph.CheckShape(shape)
}

// must is for errors that only a misspelt flag name in this program can cause.
func must(err error) {
	if err != nil {
		panic(err)
	}
}
