package main

import (
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/olekukonko/tablewriter"
	"github.com/olekukonko/tablewriter/tw"
)

// page gathers the text of a result.
type page struct {
	text strings.Builder
	err  error
}

func (p *page) line(format string, args ...any) { fmt.Fprintf(&p.text, format+"\n", args...) }

// table writes rows under a header. A title that begins with > is that of a column of numbers.
func (p *page) table(titles []string, rows [][]string) {
	header, alignment := make([]string, len(titles)), make(tw.Alignment, len(titles))
	for i, title := range titles {
		var numbers bool
		alignment[i] = tw.AlignLeft
		if header[i], numbers = strings.CutPrefix(title, ">"); numbers {
			alignment[i] = tw.AlignRight
		}
	}
	for _, row := range rows {
		for i, cell := range row {
			row[i] = printable(cell)
		}
	}
	t := tablewriter.NewTable(&p.text, tablewriter.WithAlignment(alignment),
		tablewriter.WithHeaderAutoFormat(tw.Off), tablewriter.WithRowAutoWrap(tw.WrapNone))
	t.Header(header)
	p.err = errors.Join(p.err, t.Bulk(rows), t.Render())
}

// printable keeps a name from a file from breaking a line or steering the terminal.
func printable(name string) string {
	if strings.ContainsFunc(name, func(r rune) bool { return !strconv.IsGraphic(r) }) {
		return strconv.QuoteToGraphic(name)
	}
	return name
}

// shapeText spells a shape as the flags take it.
func shapeText(shape []int) string { return strings.ReplaceAll(listText(shape), ",", "x") }

func listText[T any](list []T) string {
	return strings.ReplaceAll(strings.Trim(fmt.Sprint(list), "[]"), " ", ",")
}

func counted(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprintf("%d %s", n, noun)
}

func percent(share float64) string { return fmt.Sprintf("%.2f%%", 100*share) }

// blankIfZero leaves a cell empty where a number does not apply.
func blankIfZero[T comparable](format string, value T) string {
	if value == *new(T) {
		return ""
	}
	return fmt.Sprintf(format, value)
}
