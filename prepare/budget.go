package prepare

import (
	"errors"
	"math"
	"regexp"
	"strconv"
	"strings"

	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/observers"
)

// maxSizeKey is the key in graph.Meta of a prepared model's size budget.
const maxSizeKey = "max_size"

// MaxSize returns the size budget of a prepared model in bytes, or 0 if it has none.
func MaxSize(g *graph.Graph) int64 {
	size, _ := strconv.ParseInt(g.Meta[maxSizeKey], 10, 64)
	return max(size, 0)
}

// SetMaxSize changes the budget of a model that was prepared with one, which must then be calibrated again. 0 removes it.
func SetMaxSize(g *graph.Graph, size int64) {
	if delete(g.Meta, maxSizeKey); size > 0 {
		g.SetMeta(maxSizeKey, strconv.FormatInt(size, 10))
	}
}

func (p *preparation) setBudget(g *graph.Graph) error {
	SetMaxSize(g, p.config.MaxSize)
	for _, n := range g.Nodes {
		if o := n.Observer; o != nil && p.config.MaxSize > 0 {
			if o.Budgeted = true; o.Weight { // a learned scale would only shrink, and the file grow
				o.Kind, o.Options, o.FullRange = observers.MinMax, nil, false
			}
		}
	}
	return nil
}

var sizeUnits = map[string]float64{"": 1, "k": 1e3, "m": 1e6, "g": 1e9, "ki": 1 << 10, "mi": 1 << 20, "gi": 1 << 30}

// ParseSize reads a number of bytes, such as 9000, 300kB or 1.5MiB.
func ParseSize(text string) (int64, error) {
	if parts := regexp.MustCompile(`^([0-9.]+) ?([kmg]i?)?b?$`).FindStringSubmatch(strings.ToLower(text)); parts != nil {
		number, err := strconv.ParseFloat(parts[1], 64)
		if size := math.Round(number * sizeUnits[parts[2]]); err == nil && 1 <= size && size < math.MaxInt64 {
			return int64(size), nil
		}
	}
	return 0, errors.New("it must be a number of bytes, such as 9000, 300kB or 1.5MiB")
}
