package progress

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

// ticking gives a bar whose clock moves by step at each Set.
func ticking(out *strings.Builder, total int, step time.Duration) *Bar {
	b, now := New(out, "train", total), time.Unix(1, 0)
	b.now = func() time.Time {
		now = now.Add(step)
		return now
	}
	return b
}

func TestLogGetsALineForEachTenth(t *testing.T) {
	var out strings.Builder
	b := ticking(&out, 100, time.Second)
	for done := range 101 {
		b.Set(done, "loss 1")
	}
	b.Close()
	lines := strings.Split(strings.TrimSpace(out.String()), "\n")
	assert.Len(t, lines, 10)
	assert.Equal(t, "train: 10/100 (10%), loss 1, 1m30s left", lines[0])
	assert.Equal(t, "train: 100/100 (100%), loss 1", lines[9])
	assert.NotContains(t, out.String(), "\r")
}

func TestQuickWorkShowsNothing(t *testing.T) {
	for _, columns := range []int{0, 80} {
		var out strings.Builder
		b := ticking(&out, 50, time.Millisecond)
		b.columns = columns
		for done := range 51 {
			b.Set(done, "")
		}
		b.Close()
		assert.Empty(t, out.String())
	}
}

func TestSlowResumedWorkReportsEveryMinute(t *testing.T) {
	var out strings.Builder
	b := ticking(&out, 1000, time.Minute)
	b.Set(900, "")
	b.Set(901, "")
	assert.Equal(t, "train: 901/1000 (90%), 1h39m0s left\n", out.String())
}

func TestTerminalGetsOneLineThatIsErased(t *testing.T) {
	var out strings.Builder
	b := ticking(&out, 100, time.Second)
	b.columns = 80
	for done := range 50 {
		b.Set(done, strings.Repeat("long ", 30))
	}
	assert.Contains(t, out.String(), "49/100")
	assert.NotContains(t, out.String(), "\n")
	for frame := range strings.SplitSeq(out.String(), "\r") {
		assert.Less(t, len([]rune(frame)), 80)
	}
	out.Reset()
	b.Printf("epoch %d", 1)
	assert.Regexp(t, `^\r +\repoch 1\n$`, out.String())
}
