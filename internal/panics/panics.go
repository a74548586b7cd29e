// Package panics turns a panic into an error.
package panics

import "fmt"

// Catch, when deferred, stores a panic in err. Gorgonia reports many mistakes by panicking.
func Catch(err *error) {
	if cause := recover(); cause != nil {
		*err = fmt.Errorf("panic: %v", cause)
	}
}
