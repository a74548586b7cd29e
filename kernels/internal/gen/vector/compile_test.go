package vector

import (
	"fmt"
	"slices"
	"strings"
	"testing"
)

// What the generated code computes is tested where it runs, in the kernels.

var small = Target{Name: "Small", Lanes: 4, Vectors: 8, Scalars: 4}

// holding gives a pass that has so many values alive at once.
func holding(count int) func(*Builder) {
	return func(b *Builder) {
		x := b.Buffer("x", F32)
		b.Each(x.Len(), func(i Int) {
			var values []Value
			for range count {
				values = append(values, x.Load(i))
			}
			sum := values[0]
			for _, v := range values[1:] {
				sum = sum.Add(v)
			}
			x.Store(i, sum)
		})
	}
}

func TestUnrollingFollowsTheFreeRegisters(t *testing.T) {
	for count, want := range map[int]int{2: 4, 4: 2, 8: 1} {
		f, err := Compile("sum", holding(count), small)
		if err != nil {
			t.Fatal(err)
		}
		first := slices.IndexFunc(f.Code, func(in Instr) bool { return in.Op == OpStore })
		if got := len(f.Code[first].Args); got != want {
			t.Errorf("%d values are unrolled %d times instead of %d", count, got, want)
		}
	}
	if _, err := Compile("sum", holding(9), small); err == nil || !strings.Contains(err.Error(), "8 vector registers") {
		t.Errorf("9 values in 8 registers give the error %v", err)
	}
}

func TestMistakesPanicWhileGenerating(t *testing.T) {
	for message, pass := range map[string]func(*Builder){
		"wrong kind": func(b *Builder) { b.Const(1).Add(b.ConstInt(1)) },
		"nested":     func(b *Builder) { b.Each(b.Index(1), func(Int) { b.Each(b.Index(1), func(Int) {}) }) },
		"after Set": func(b *Builder) {
			v := b.Var(b.Const(0))
			old := v.Get()
			v.Set(b.Const(1))
			old.Sqrt()
		},
	} {
		t.Run(message, func(t *testing.T) {
			defer func() {
				if got := fmt.Sprint(recover()); !strings.Contains(got, message) {
					t.Errorf("the panic is %q", got)
				}
			}()
			_, _ = Compile("mistake", pass, small)
		})
	}
}
