// Package panics turns a panic into an error.
package panics

import "fmt"

type refusal struct{ error }

// Refuse unwinds to Catch or Refused with an error, unless that is nil. It is for code too deep to return one.
func Refuse(err error) {
	if err != nil {
		panic(refusal{err})
	}
}

// Refused stores the error of Refuse in err, and must be deferred. Any other panic goes on.
func Refused(err *error) {
	cause := recover()
	if r, ok := cause.(refusal); ok {
		*err = r.error
	} else if cause != nil {
		panic(cause)
	}
}

// Catch stores any panic in err, and must be deferred. Gorgonia reports many mistakes by panicking.
func Catch(err *error) {
	cause := recover()
	if r, ok := cause.(refusal); ok {
		*err = r.error
	} else if cause != nil {
		*err = fmt.Errorf("panic: %v", cause)
	}
}
