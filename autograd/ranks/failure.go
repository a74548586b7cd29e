package ranks

import (
	"slices"
	"strconv"
	"strings"
)

// remoteError is the failure of another rank. An error value cannot leave its process, so errors.Is finds a
// sentinel error in it by its message.
type remoteError struct {
	text   string
	causes []string
}

func (e *remoteError) Error() string        { return e.text }
func (e *remoteError) Is(target error) bool { return slices.Contains(e.causes, target.Error()) }

// encodeFailure gives quoted lines: the message of err, and then those of the innermost errors that it wraps.
func encodeFailure(err error) []byte {
	return appendCauses(strconv.AppendQuote(nil, err.Error()), err)
}

func appendCauses(message []byte, err error) []byte {
	switch wrapper := err.(type) { //nolint:errorlint // this is the walk that errors.As would make
	case nil:
	case interface{ Unwrap() error }:
		message = appendCauses(message, wrapper.Unwrap())
	case interface{ Unwrap() []error }:
		for _, inner := range wrapper.Unwrap() {
			message = appendCauses(message, inner)
		}
	default:
		message = strconv.AppendQuote(append(message, '\n'), err.Error())
	}
	return message
}

func decodeFailure(message []byte) error {
	lines := strings.Split(string(message), "\n")
	for i, line := range lines {
		lines[i], _ = strconv.Unquote(line) // encodeFailure has quoted it
	}
	return &remoteError{lines[0], lines[1:]}
}
