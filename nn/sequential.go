package nn

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
)

// Sequence runs modules one after another.
type Sequence struct {
	modules []Module
	names   []string
	err     error
}

// Sequential chains modules. A module's name in paths is its position, from 0, unless it is Named. With no modules it
// is the identity.
func Sequential(modules ...Module) *Sequence {
	s := &Sequence{modules: slices.Clone(modules)}
	for i, m := range modules {
		name := strconv.Itoa(i)
		if n, ok := m.(named); ok {
			name, s.modules[i] = cmp.Or(n.name, name), n.Module
		}
		if isNil(s.modules[i]) {
			s.err = fmt.Errorf("the module %q of a sequence is nil", name)
		}
		s.names = append(s.names, name)
	}
	s.err = cmp.Or(s.err, checkDistinct("module name", s.names))
	return s
}

// Forward applies the modules in order.
func (s *Sequence) Forward(x *Value) *Value {
	x = present(x)
	switch {
	case s == nil:
		return x.Apply(s)
	case s.err != nil:
		return x.fail(s.err)
	}
	path := x.call.pathOf(s, x.call.current())
	for i, m := range s.modules {
		x = x.through(m, join(path, s.names[i]))
	}
	return x
}

type named struct {
	Module
	name string
}

// Named gives a module a name in place of its position in a Sequential.
func Named(name string, m Module) Module { return named{m, name} }

// Func makes a module of a function that has no parameters of its own.
type Func func(x *Value) *Value

// Forward calls f.
func (f Func) Forward(x *Value) *Value { return f(x) }

func checkDistinct(what string, names []string) error {
	seen := make(map[string]bool, len(names))
	for _, name := range names {
		if seen[name] {
			return fmt.Errorf("the %s %q is given twice", what, name)
		}
		seen[name] = true
	}
	return nil
}
