// Package panics turns a panic into an error.
package panics

import "fmt"

// Catch stores a panic in err, and must be deferred. Gorgonia reports many mistakes by panicking.
func Catch(err *error) {
	if cause := recover(); cause != nil {
		*err = fmt.Errorf("panic: %v", cause)
	}
}
