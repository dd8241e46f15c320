package cli

import (
	"bytes"
	"cmp"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/proa-run/proa/internal/network/nettest"
)

var update = flag.Bool("update", false, "write docs/commands.md anew")

// leaves returns the commands that do something.
func leaves(cmd *cobra.Command) (all []*cobra.Command) {
	if !cmd.HasAvailableSubCommands() {
		return []*cobra.Command{cmd}
	}
	for _, inner := range cmd.Commands() {
		if !inner.Hidden {
			all = append(all, leaves(inner)...)
		}
	}
	return all
}

func TestTheCommandReferenceIsCurrent(t *testing.T) {
	const path, end = "../../docs/commands.md", "<!-- The rest is written by: go test ./internal/cli -update -->\n"
	t.Setenv("HOME", "~")
	t.Setenv("SUDO_UID", "")
	cobra.EnableCommandSorting = false
	defer func() { cobra.EnableCommandSorting = true }()
	old, _ := os.ReadFile(path)
	head, _, _ := strings.Cut(string(old), end)
	text := bytes.NewBufferString(head + end)
	described := map[string]bool{}
	for _, cmd := range leaves(newRootCommand()) {
		if cmd.Example == "" {
			t.Errorf("%s has no example", cmd.CommandPath())
		}
		fmt.Fprintf(text, "\n## `%s %s`\n\n%s\n\n```sh\n%s\n```\n", cmd.Parent().CommandPath(), cmd.Use, cmp.Or(cmd.Long, cmd.Short+"."), strings.TrimSpace(strings.ReplaceAll(cmd.Example, "\n  ", "\n")))
		own, repeated := pflag.NewFlagSet("", pflag.ContinueOnError), []string{}
		cmd.Flags().VisitAll(func(f *pflag.Flag) {
			if key := f.Name + f.Usage; described[key] {
				repeated = append(repeated, "`--"+f.Name+"`")
			} else if !f.Hidden {
				described[key] = true
				own.AddFlag(f)
			}
		})
		if own.HasFlags() {
			text.WriteString("\n| Flag | Meaning |\n| --- | --- |\n")
		}
		for line := range strings.Lines(strings.ReplaceAll(own.FlagUsages(), "|", `\|`)) {
			name, meaning, _ := strings.Cut(strings.TrimSpace(line), "   ")
			fmt.Fprintf(text, "| `%s` | %s |\n", name, strings.ReplaceAll(strings.TrimSpace(meaning), "<", `\<`))
		}
		if len(repeated) > 0 {
			fmt.Fprintf(text, "\nAs above: %s.\n", strings.Join(repeated, ", "))
		}
	}
	if *update {
		nettest.Must(t, os.WriteFile(path, text.Bytes(), 0o644))
	} else if text.String() != string(old) {
		t.Error("docs/commands.md is out of date: run `go test ./internal/cli -update`")
	}
}

// The tutorial and the guides are run by test/manual. What other pages show needs more machines, or the reader's files.
func TestEveryCommandInTheDocsExistsWithItsFlags(t *testing.T) {
	shown, flags := regexp.MustCompile("(?m)(?:^|`|\\$ |sudo |^bin/|sudo bin/|\\| |\\$\\()proa ((?:[^`#|)\n]|\\\\\n)+)"), regexp.MustCompile(` --([a-z][\w-]*)`)
	pages, _ := filepath.Glob("../../docs/*.md")
	checked := 0
	for _, page := range append(pages, "../../README.md", "../../CONTRIBUTING.md") {
		text, err := os.ReadFile(page)
		nettest.Must(t, err)
		for _, code := range regexp.MustCompile("(?s)```(?:sh|console)\n.*?```|`proa [^`]+`").FindAllString(string(text), -1) {
			for _, m := range shown.FindAllStringSubmatch(code, -1) {
				cmd, rest, err := newRootCommand().Find(strings.Fields(m[1]))
				if checked++; strings.HasPrefix(m[1], "completion") || strings.HasPrefix(m[1], "v1.") || err == nil && cmd.Name() == "kubectl" {
					continue
				}
				if err != nil || cmd.HasAvailableSubCommands() && len(rest) > 0 && rest[0][0] != '-' {
					t.Errorf("%s: there is no `proa %s`", page, m[1])
					continue
				}
				for _, f := range flags.FindAllStringSubmatch(m[1], -1) {
					if f[1] != "help" && cmd.Flags().Lookup(f[1]) == nil {
						t.Errorf("%s: `%s` has no --%s", page, cmd.CommandPath(), f[1])
					}
				}
			}
		}
	}
	if checked < 100 {
		t.Errorf("only %d commands were found", checked)
	}
}
