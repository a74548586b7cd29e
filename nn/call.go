package nn

import (
	"errors"
	"fmt"
	"reflect"
	"runtime"
	"strings"

	"github.com/qatkit/qatkit/graph"
)

// call is the state of one Trace or Run. Its methods accept nil, which stands for a Forward that the
// user called directly, where module paths are not known.
type call struct {
	*parts
	scope   string   // the path of the innermost module known to be running
	symbols []*Value // in the order in which Forward made them
	err     error    // the first mistake, even if its value was dropped
	// ran, if set, sees everything that goes to the kernels.
	ran func(*graph.Graph)
}

func newCall(model any) (*call, error) {
	p, err := partsOf(model)
	return &call{parts: p}, err
}

func (c *call) report(err error) {
	if c != nil && c.err == nil {
		c.err = err
	}
}

func (c *call) current() string {
	if c == nil {
		return ""
	}
	return c.scope
}

// pathOf gives the path of a module, or fallback if the model does not hold it by pointer.
func (c *call) pathOf(module any, fallback string) string {
	if c != nil && reflect.ValueOf(module).Kind() == reflect.Pointer {
		if path, held := c.paths[module]; held {
			return path
		}
	}
	return fallback
}

// name gives the path of a layer, or names an operation by its kind within the running module.
func (c *call) name(l *Layer, kind string) string {
	if name := c.pathOf(l, join(c.current(), kind)); name != "" {
		return name
	}
	return kind // the layer is the whole model
}

// enter makes path the scope until the function that it returns is called.
func (c *call) enter(path string) (leave func()) {
	if c == nil {
		return func() {}
	}
	outer := c.scope
	c.scope = path
	return func() { c.scope = outer }
}

// through runs m on v, under the path fallback if m has none of its own.
func (v *Value) through(m Module, fallback string) *Value {
	if isNil(m) {
		return v.fail(fmt.Errorf("a module in %s is nil; build it with a constructor", describe(fallback)))
	}
	defer v.call.enter(v.call.pathOf(m, fallback))()
	return present(m.Forward(v))
}

// guard runs the user's code, and gives the first mistake made in it. A panic counts as one, and comes
// second: it most often follows from an error that Forward dropped.
func (c *call) guard(run func() ([]*Value, error)) (_ []*Value, err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("a Forward method panicked at %s: %v", panicSite(), cause)
		}
		c.report(err)
		err = c.err
	}()
	return run()
}

// panicSite gives the line that panicked to the deferred function that recovered.
func panicSite() string {
	for depth := 2; ; depth++ {
		pc, file, line, ok := runtime.Caller(depth)
		if !ok || !strings.HasPrefix(runtime.FuncForPC(pc).Name(), "runtime.") {
			return fmt.Sprintf("%s:%d", file, line)
		}
	}
}

// forward is the Forward method of a module with any number of inputs and outputs.
type forward struct{ method reflect.Value }

var (
	valueType  = reflect.TypeFor[*Value]()
	valuesType = reflect.TypeFor[[]*Value]()
)

func forwardOf(module any) (forward, error) {
	if isNil(module) {
		return forward{}, errors.New("the module is nil")
	}
	method := reflect.ValueOf(module).MethodByName("Forward")
	if !method.IsValid() {
		if _, has := reflect.PointerTo(reflect.TypeOf(module)).MethodByName("Forward"); has {
			return forward{}, fmt.Errorf("the Forward method of %T has a pointer receiver, so pass a pointer", module)
		}
		return forward{}, fmt.Errorf("%T is not a module: it has no Forward method", module)
	}
	t := method.Type()
	fits := t.NumIn() > 0 && t.NumOut() > 0
	for i := range t.NumIn() {
		fits = fits && (t.In(i) == valueType || t.In(i) == valuesType && t.IsVariadic() && i == t.NumIn()-1)
	}
	for i := range t.NumOut() {
		fits = fits && (t.Out(i) == valueType || t.Out(i) == valuesType)
	}
	if !fits {
		return forward{}, fmt.Errorf("the Forward method of %T must take and return one or more *nn.Value, but is %s", module, t)
	}
	return forward{method}, nil
}

// fewestInputs gives the number of inputs, or the least number if the method is variadic.
func (f forward) fewestInputs() int {
	if t := f.method.Type(); t.IsVariadic() {
		return max(t.NumIn()-1, 1)
	}
	return f.method.Type().NumIn()
}

func (f forward) run(inputs []*Value) ([]*Value, error) {
	if want := f.fewestInputs(); len(inputs) < want || len(inputs) > want && !f.method.Type().IsVariadic() {
		return nil, fmt.Errorf("the Forward method takes %d inputs, not %d", want, len(inputs))
	}
	arguments := make([]reflect.Value, len(inputs))
	for i, in := range inputs {
		arguments[i] = reflect.ValueOf(in)
	}
	var outputs []*Value
	for _, result := range f.method.Call(arguments) {
		switch result := result.Interface().(type) {
		case *Value:
			outputs = append(outputs, result)
		case []*Value:
			outputs = append(outputs, result...)
		}
	}
	for _, out := range outputs {
		if err := out.Err(); err != nil {
			return nil, err
		}
	}
	return outputs, nil
}

func isNil(module any) bool {
	v := reflect.ValueOf(module)
	return !v.IsValid() || (v.Kind() == reflect.Pointer || v.Kind() == reflect.Func) && v.IsNil()
}

// describe words a module path for an error.
func describe(path string) string {
	if path == "" {
		return "the model"
	}
	return fmt.Sprintf("module %q", path)
}
