package sheet

import (
	"cmp"
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"
)

const spaces = " \u00a0\u202f"

var (
	// grouped matches "1,234.5" and "1.234,5".
	grouped = regexp.MustCompile(`^[-+]?\d{1,3}((,\d{3})+\.|(\.\d{3})+,)\d+$`)
	spaced  = regexp.MustCompile(`^[-+]?\d{1,3}([` + spaces + `]\d{3})+([.,]\d+)?$`)
	// ambiguousComma matches "1,234", whose comma may separate thousands or decimals.
	ambiguousComma = regexp.MustCompile(`^[-+]?[1-9]\d{0,2},\d{3}$`)
)

// parse gives a number that is finite as a float32, and its decimal mark or 0.
func parse(cell string) (value float64, mark byte, ok bool) {
	cell = strings.Replace(cell, "−", "-", 1)
	if strings.ContainsAny(cell, spaces) && spaced.MatchString(cell) {
		cell = strings.Join(strings.Fields(cell), "")
	}
	if at := strings.LastIndexAny(cell, ".,"); at >= 0 {
		whole := cell[:at]
		if mark = cell[at]; strings.ContainsAny(whole, ".,") && grouped.MatchString(cell) {
			whole = strings.NewReplacer(".", "", ",", "").Replace(whole)
		}
		cell = whole + "." + cell[at+1:]
	}
	number, err := strconv.ParseFloat(cell, 64)
	return number, mark, err == nil && !math.IsInf(float64(float32(number)), 0) && strings.Trim(cell, "0123456789+-.eE") == "" && !strings.ContainsAny(cell, "_xX")
}

// IsNumber reports whether Numbers reads a cell.
func IsNumber(cell string) bool {
	_, _, ok := parse(cell)
	return ok
}

// Numbers parses the numbers of one file, which uses either decimal points or decimal commas.
type Numbers struct {
	// point and comma are the first cells with those marks, and certain says that some comma cannot part thousands.
	point, comma string
	certain      bool
}

// Read returns the number in a cell of a line.
func (n *Numbers) Read(cell string, line int) (float64, error) {
	value, mark, ok := parse(cell)
	switch {
	case cell == "":
		return 0, fmt.Errorf("the cell is empty; fill it in, or remove the row")
	case !ok:
		return 0, fmt.Errorf("%.40q is not a finite number; correct it, or remove the row", cell)
	case mark == '.' && n.point == "":
		n.point = fmt.Sprintf("line %d has %q", line, cell)
	case mark == ',' && !n.certain:
		n.comma, n.certain = cmp.Or(n.comma, fmt.Sprintf("line %d has %q", line, cell)), !ambiguousComma.MatchString(cell)
	}
	return value, nil
}

// Check reports ambiguous decimal marks. Call it after the last cell.
func (n *Numbers) Check() error {
	switch {
	case n.comma != "" && n.point != "":
		return fmt.Errorf("%s, but %s; write all numbers with one decimal mark, and none between thousands", n.point, n.comma)
	case n.comma != "" && !n.certain:
		return fmt.Errorf("%s, whose comma may part thousands or decimals; write numbers with a decimal point, and no mark between thousands", n.comma)
	}
	return nil
}
