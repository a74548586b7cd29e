// Package mutate helps fuzz tests past a JSON parser, at which nearly all changed bytes end.
package mutate

import (
	"math/rand/v2"
	"regexp"
	"slices"
)

// value matches a key with its colon, so that keys can be passed over, or else a value.
var value = regexp.MustCompile(`"[^"]*":?|-?\d[\d.e+-]*|true|false|\[[\d,.e-]*\]`)

var (
	numbers = []string{
		"0", "1", "2", "3", "4", "5", "7", "8", "9", "16", "255", "-1", "-2", "-9", "0.5", "1e-45", "3e38", "-3e38",
		"1000", "32768", "-32768", "2147483647", "-2147483647", "9223372036854775807", "-9223372036854775808",
	}
	lists = []string{"null", "[]", "[0]", "[1]", "[3]", "[1,1]", "[2,2]", "[0,-1]", "[1,2,1]", "[32768,32768]"}
)

// JSON replaces up to four values by edge cases, or by other values of the same text. The result
// follows from the seed, and the seed 0 changes nothing.
func JSON(text string, seed uint64) string {
	if seed == 0 {
		return text
	}
	random := rand.New(rand.NewPCG(seed, 0))
	places := slices.DeleteFunc(value.FindAllStringIndex(text, -1), func(at []int) bool { return text[at[1]-1] == ':' })
	var words []string
	for _, at := range places {
		if text[at[0]] == '"' {
			words = append(words, text[at[0]:at[1]])
		}
	}
	count := 1 + random.IntN(4)*random.IntN(2)
	chosen := random.Perm(len(places))[:min(count, len(places))]
	for _, i := range slices.Backward(slices.Sorted(slices.Values(chosen))) {
		from, to, choices := places[i][0], places[i][1], numbers
		switch text[from] {
		case '"':
			choices = words
		case 't', 'f':
			choices = []string{"true", "false"}
		case '[':
			choices = lists
			if inner := value.FindAllStringIndex(text[from+1:to], -1); len(inner) > 0 && random.IntN(3) > 0 {
				at := inner[random.IntN(len(inner))]
				from, to, choices = from+1+at[0], from+1+at[1], numbers
			}
		}
		text = text[:from] + choices[random.IntN(len(choices))] + text[to:]
	}
	return text
}
