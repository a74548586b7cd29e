package kerneltest

import (
	"fmt"
	"os"
	"reflect"
	"runtime"
	"slices"
	"sync"
	"testing"
	"unsafe"

	"github.com/qatkit/qatkit/kernels"
)

// Main is the TestMain of a package with kernels. When instruction sets are required, the run fails
// unless it called every function that can be reached from what tables gives for each of them,
// through pointers, structs and slices. So run all of the package's tests then, and without -race:
// the proof writes to the tables while they are in use.
func Main(m *testing.M, tables func(kernels.ISA) []any) {
	sets, err := required()
	if err != nil {
		fmt.Println(err)
		os.Exit(1)
	}
	var w watch
	for _, isa := range sets {
		w.add(reflect.ValueOf(tables(isa)))
	}
	status := m.Run()
	if skipped := w.skipped(); len(skipped) > 0 {
		fmt.Printf("FAIL: these kernels of %v never ran: %v\n", sets, skipped)
		status = 1
	} else if sets != nil {
		fmt.Printf("all %d kernels of %v ran\n", len(w.slots), sets)
	}
	os.Exit(status)
}

// watch notes which functions of some tables are called.
type watch struct {
	mutex sync.Mutex
	slots map[unsafe.Pointer]*slot
}

type slot struct {
	name   string
	called bool
}

func (w *watch) add(v reflect.Value) {
	switch v.Kind() {
	case reflect.Pointer, reflect.Interface:
		w.add(v.Elem())
	case reflect.Struct:
		for i := range v.NumField() {
			w.add(v.Field(i))
		}
	case reflect.Slice, reflect.Array:
		for i := range v.Len() {
			w.add(v.Index(i))
		}
	case reflect.Func:
		if address := v.Addr().UnsafePointer(); !v.IsNil() && w.slots[address] == nil {
			w.trap(address, reflect.NewAt(v.Type(), address).Elem())
		}
	default:
	}
}

// trap replaces a function until its first call, so that later ones cost and allocate nothing.
func (w *watch) trap(address unsafe.Pointer, field reflect.Value) {
	kernel := reflect.ValueOf(field.Interface())
	s := &slot{name: runtime.FuncForPC(kernel.Pointer()).Name()}
	if w.slots == nil {
		w.slots = map[unsafe.Pointer]*slot{}
	}
	w.slots[address] = s
	field.Set(reflect.MakeFunc(field.Type(), func(args []reflect.Value) []reflect.Value {
		w.mutex.Lock()
		s.called = true
		field.Set(kernel)
		w.mutex.Unlock()
		return kernel.Call(args)
	}))
}

func (w *watch) skipped() []string {
	var names []string
	for _, s := range w.slots {
		if !s.called {
			names = append(names, s.name)
		}
	}
	slices.Sort(names)
	return names
}
