// Package progress shows how far long work has come: as a bar on a terminal, and as a few plain
// lines in a pipe or a log.
package progress

import (
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/schollz/progressbar/v3"
	"golang.org/x/term"
)

const (
	// redraw is how often a bar may change, and so how long work must take to get one.
	redraw = 100 * time.Millisecond
	// A log gets a line for each tenth of the work, but at most one a second and at least one a minute.
	parts          = 10
	soonest        = time.Second
	latest         = time.Minute
	barWidth       = 20
	countAndTiming = 40 // columns that the library writes beside the bar
)

// Bar follows one piece of work, from one goroutine. Progress is a courtesy: a failed write is ignored.
type Bar struct {
	w     io.Writer
	title string
	total int
	// columns is the width of the terminal, or 0 if w is not one.
	columns int
	drawn   *progressbar.ProgressBar

	now          func() time.Time
	began, shown time.Time
	// first is the count at the first Set, which is not 0 for resumed work, and last the one last shown.
	first, last int
}

// New returns a bar for work of total units. It shows nothing until the work has taken a moment.
func New(w io.Writer, title string, total int) *Bar {
	b := &Bar{w: w, title: title, total: max(total, 1), now: time.Now}
	if file, ok := w.(interface{ Fd() uintptr }); ok && term.IsTerminal(int(file.Fd())) {
		if b.columns, _, _ = term.GetSize(int(file.Fd())); b.columns <= 0 {
			b.columns = 80
		}
	}
	return b
}

// Set says that done units are complete. The note, such as "loss 0.12", may be empty.
func (b *Bar) Set(done int, note string) {
	now := b.now()
	done = min(done, b.total)
	if b.began.IsZero() {
		b.began, b.shown, b.first, b.last = now, now, done, done
	}
	waited := now.Sub(b.shown)
	switch {
	case b.columns > 0 && waited >= redraw:
		b.draw(done, note)
	case b.columns == 0 && (waited >= latest || waited >= soonest && b.part(done) > b.part(b.last)):
		b.write(done, note, now.Sub(b.began))
	default:
		return
	}
	b.shown, b.last = now, done
}

// Printf writes a line that stays, above the bar.
func (b *Bar) Printf(format string, args ...any) {
	b.erase()
	_, _ = fmt.Fprintf(b.w, format+"\n", args...)
}

// Close takes the bar off the screen, whether or not the work is complete.
func (b *Bar) Close() {
	b.erase()
	b.drawn = nil
}

func (b *Bar) part(done int) int64 { return int64(done) * parts / int64(b.total) }

func (b *Bar) erase() {
	if b.drawn != nil {
		_ = b.drawn.Clear()
	}
}

func (b *Bar) draw(done int, note string) {
	// A line that wraps cannot be drawn over.
	text := []rune(strings.TrimSpace(b.title + " " + note))
	text = text[:min(len(text), max(b.columns-barWidth-countAndTiming, 0))]
	if b.drawn == nil {
		b.drawn = progressbar.NewOptions(b.total,
			progressbar.OptionSetWriter(b.w), progressbar.OptionSetWidth(barWidth), progressbar.OptionShowCount(),
			progressbar.OptionSetPredictTime(true), progressbar.OptionClearOnFinish())
		_ = b.drawn.Set(b.first)
	}
	b.drawn.Describe(string(text))
	_ = b.drawn.Set(done)
}

func (b *Bar) write(done int, note string, elapsed time.Duration) {
	line := fmt.Sprintf("%s: %d/%d (%d%%)", b.title, done, b.total, int64(done)*100/int64(b.total))
	if note != "" {
		line += ", " + note
	}
	if done > b.first && done < b.total {
		left := time.Duration(float64(elapsed) * float64(b.total-done) / float64(done-b.first))
		line += fmt.Sprintf(", %s left", left.Round(time.Second))
	}
	b.Printf("%s", line)
}
