package main

import (
	"cmp"
	"fmt"
	"io"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

// The titles of the groups of flags that several commands share.
const (
	generalGroup      = "General"
	quantizationGroup = "Quantization"
	imageGroup        = "Image input"
	soundGroup        = "Audio input"
	tableGroup        = "Table input"
)

// groupKey is the annotation that holds a flag's group, and the group that a command is adding flags to.
const groupKey = "group"

// beginGroup puts the flags that are defined next under a title. Those before the first call are general.
func beginGroup(cmd *cobra.Command, title string) {
	cmd.Flags().VisitAll(func(flag *pflag.Flag) {
		if flag.Annotations[groupKey] == nil {
			must(cmd.Flags().SetAnnotation(flag.Name, groupKey, []string{cmp.Or(cmd.Annotations[groupKey], generalGroup)}))
		}
	})
	cmd.Annotations = map[string]string{groupKey: title}
}

func groupOf(flag *pflag.Flag) string {
	if title := flag.Annotations[groupKey]; title != nil {
		return title[0]
	}
	return generalGroup
}

// givenIn lists the flags of a group that are on the command line.
func (c *call) givenIn(title string) (names []string) {
	c.flags.Visit(func(flag *pflag.Flag) {
		if groupOf(flag) == title {
			names = append(names, flag.Name)
		}
	})
	return names
}

// printUsage prints a command's flags by group, in the order in which they were defined.
func printUsage(cmd *cobra.Command) error {
	var titles []string
	groups := map[string]*pflag.FlagSet{}
	cmd.Flags().VisitAll(func(flag *pflag.Flag) {
		title := groupOf(flag)
		if groups[title] == nil {
			titles, groups[title] = append(titles, title), &pflag.FlagSet{}
		}
		groups[title].AddFlag(flag)
	})
	text := fmt.Sprintf("Usage:\n  %s\n\nExamples:\n%s\n", cmd.UseLine(), cmd.Example)
	for _, title := range titles {
		text += fmt.Sprintf("\n%s:\n%s", title, groups[title].FlagUsages())
	}
	_, err := io.WriteString(cmd.OutOrStderr(), text)
	return err
}
