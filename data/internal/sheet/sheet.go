// Package sheet reads the rows of a CSV file as loggers, spreadsheets and R save it.
package sheet

import (
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"iter"
	"slices"
	"strings"

	"golang.org/x/text/unicode/norm"
)

// The header is among the first maxPreamble lines that are not empty, and names at most maxColumns.
const maxPreamble, maxColumns = 100, 1 << 14

// delimiters are tried in this order, since a comma may also be part of a number.
const delimiters = "\t;|,"

// Sheet is a text whose header has been found.
type Sheet struct {
	// Header is the row with the names of the columns.
	Header    Row
	body      string
	delimiter rune
	// rowNames says that rows begin with a field that the header lacks, as those from R do.
	rowNames bool
}

// Row is a line that is not empty. Its cells are trimmed, and those at the end are not empty.
type Row struct {
	Line  int
	Cells []string
	// quoted says that it begins with a quote, and end is where it ends in the text.
	quoted bool
	end    int
}

// Cell returns the cell in a column, or "" past the end of the row.
func (r Row) Cell(column int) string {
	if column < len(r.Cells) {
		return r.Cells[column]
	}
	return ""
}

// Find returns the indices of the cells that equal name, or failing that, those that match it after [Fold].
func (r Row) Find(name string) []int {
	var exact, loose []int
	folded := Fold(name)
	for i, cell := range r.Cells {
		if cell == name {
			exact = append(exact, i)
		} else if exact == nil && folded != "" && Fold(cell) == folded {
			loose = append(loose, i)
		}
	}
	if exact == nil {
		return loose
	}
	return exact
}

var spacing = strings.NewReplacer(" ", "", "\u00a0", "", "_", "")

// Fold normalizes a name by letter case, spaces, underscores and Unicode form.
func Fold(name string) string { return norm.NFC.String(strings.ToLower(spacing.Replace(name))) }

// summaries begin the rows that spreadsheets put below a table.
var summaries = strings.Fields("total totals sum mean average")

// New finds the header: the first row that has a cell with a name, or for "" the last row of names ahead of the numbers.
func New(text, name string) (*Sheet, error) {
	for _, least := range []int{2, 1} {
		for _, delimiter := range delimiters {
			var rows []Row
			for row, err := range records(text, delimiter, 0) {
				if err == nil {
					rows = append(rows, row)
				}
				if len(rows) > maxPreamble || err != nil && row.Line > maxPreamble {
					break
				}
			}
			at := findHeader(rows, name, least)
			if at < 0 {
				continue
			}
			s := &Sheet{Header: rows[at], body: text[rows[at].end:], delimiter: delimiter}
			s.Header.Line = strings.Count(strings.TrimSuffix(text[:rows[at].end], "\n"), "\n") + 1
			s.rowNames = at+1 < len(rows) && s.Header.quoted && rows[at+1].quoted && len(rows[at+1].Cells) == len(s.Header.Cells)+1
			if len(s.Header.Cells) > maxColumns {
				return nil, fmt.Errorf("line %d: %d columns are past the limit of %d", s.Header.Line, len(s.Header.Cells), maxColumns)
			}
			return s, nil
		}
	}
	if name != "" { // for Column to say what the header has instead
		return New(text, "")
	}
	return nil, fmt.Errorf("none of its first %d lines names the columns above rows of numbers; begin with such a header, parted by commas, semicolons or tabs", maxPreamble)
}

func findHeader(rows []Row, name string, least int) int {
	widest := 0
	for _, row := range rows[len(rows)/2:] {
		widest = max(widest, len(row.Cells))
	}
	for i, row := range rows {
		if len(row.Cells) < least || least == 1 && widest > 1 {
			continue
		}
		if name != "" && len(row.Find(name)) > 0 {
			return i
		}
		if name == "" && i+1 < len(rows) && 2*len(row.Cells) > widest && !slices.ContainsFunc(row.Cells, IsNumber) && slices.ContainsFunc(rows[i+1].Cells, IsNumber) {
			return i
		}
	}
	return -1
}

// Column returns the index of the column with a name.
func (s *Sheet) Column(name string) (int, error) {
	names := s.Header.Cells
	at := s.Header.Find(name)
	switch {
	case len(at) == 0:
		return 0, fmt.Errorf("line %d: the header has no column %q, only %.40q", s.Header.Line, name, names[:min(len(names), 30)])
	case len(at) > 1:
		return 0, fmt.Errorf("line %d: two columns are named %q; rename one", s.Header.Line, name)
	}
	return at[0], nil
}

// Rows yields the rows below the header, up to the first error.
func (s *Sheet) Rows() iter.Seq2[Row, error] {
	return func(yield func(Row, error) bool) {
		seen := map[string]bool{} // such a word in an earlier row is the name of a class
		last := len(strings.TrimRight(s.body, " \n"+delimiters))
		for row, err := range records(s.body, s.delimiter, s.Header.Line) {
			if s.rowNames && err == nil {
				row.Cells = row.Cells[1:]
			}
			if len(row.Cells) > len(s.Header.Cells) {
				err = fmt.Errorf("line %d has %d fields, but the header has %d; name every column, and with decimal commas part the fields by semicolons",
					row.Line, len(row.Cells), len(s.Header.Cells))
			}
			if word := Fold(row.Cell(0)); slices.Contains(summaries, word) && !seen[word] {
				if seen[word] = true; row.end >= last {
					err = fmt.Errorf("line %d begins with %q, so it sums up the readings and is none; remove it", row.Line, row.Cell(0))
				}
			}
			if !yield(row, err) || err != nil {
				return
			}
		}
	}
}

// records numbers the lines of a text that follows so many others.
func records(text string, delimiter rune, above int) iter.Seq2[Row, error] {
	return func(yield func(Row, error) bool) {
		r := csv.NewReader(strings.NewReader(text))
		r.Comma, r.FieldsPerRecord, r.TrimLeadingSpace = delimiter, -1, delimiter != '\t'
		for {
			start := r.InputOffset()
			cells, err := r.Read()
			if errors.Is(err, io.EOF) {
				return
			}
			row := Row{end: int(r.InputOffset()), quoted: strings.HasPrefix(strings.TrimLeft(text[start:], "\n"), `"`)}
			if bad, ok := errors.AsType[*csv.ParseError](err); ok {
				row.Line = above + bad.StartLine
				err = fmt.Errorf("line %d: %w; a field with a quote in it must be quoted, and that quote doubled", row.Line, bad.Err)
			} else {
				line, _ := r.FieldPos(0)
				row.Line, row.Cells = above+line, trimmed(cells)
			}
			if (err != nil || len(row.Cells) > 0) && !yield(row, err) {
				return
			}
		}
	}
}

func trimmed(cells []string) []string {
	end := 0
	for i, cell := range cells {
		if cells[i] = strings.TrimSpace(cell); cells[i] != "" {
			end = i + 1
		}
	}
	return cells[:end]
}
