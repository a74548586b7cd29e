package train

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
)

// Progress is what a run reports after each step and each validation. It is also a line of the
// metrics log.
type Progress struct {
	// Step and Epoch count from 1, up to Steps and Epochs.
	Step   int `json:"step"`
	Steps  int `json:"steps"`
	Epoch  int `json:"epoch"`
	Epochs int `json:"epochs"`
	// Loss is the step's training loss, and Norm its gradient norm before clipping.
	Loss float64 `json:"loss"`
	Norm float64 `json:"gradient_norm"`
	Rate float64 `json:"rate"`
	// Frozen is set once both batch norms and observers are frozen.
	Frozen bool `json:"frozen"`
	// Seconds is the time since the run began or was resumed.
	Seconds float64 `json:"seconds"`
	// Validation is set in a second report of an epoch's last step.
	Validation *Score `json:"validation,omitempty"`
}

// openLog keeps only those lines of an earlier log that a run does not write again. The log is unbuffered, so a
// killed run loses no line.
func openLog(path string, written func(Progress) bool) (*os.File, error) {
	file, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE|os.O_APPEND, 0o666)
	if err != nil {
		return nil, fmt.Errorf("the metrics log: %w", err)
	}
	if err := cutLog(file, written); err != nil {
		return nil, errors.Join(fmt.Errorf("the metrics log %s: %w", path, err), file.Close())
	}
	return file, nil
}

func cutLog(file *os.File, written func(Progress) bool) error {
	if info, err := file.Stat(); err != nil || !info.Mode().IsRegular() {
		return err
	}
	var keep int64
	for lines := bufio.NewReader(file); ; {
		line, err := lines.ReadSlice('\n')
		if err != nil && !errors.Is(err, io.EOF) && !errors.Is(err, bufio.ErrBufferFull) {
			return err
		}
		var p Progress
		valid := err == nil && json.Unmarshal(line, &p) == nil && p.Steps > 0
		if !valid && keep == 0 && len(line) > 0 {
			return errors.New("the file holds something else; choose another path")
		}
		if !valid || !written(p) {
			return os.Truncate(file.Name(), keep) // Windows lets a file that is open to append only grow
		}
		keep += int64(len(line))
	}
}
