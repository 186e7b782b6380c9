// Package cli is what the families of commands share.
package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"unicode"

	"github.com/spf13/cobra"
)

// Program is a command with a name of its own, such as llq. args leaves the name out.
type Program func(ctx context.Context, args []string) error

// Family is a set of related commands.
type Family struct {
	// Programs are run when the binary is called by their name.
	Programs map[string]Program
	// Subcommands builds those of `ballast`. It is not called for a program, which must start fast.
	Subcommands func() []*cobra.Command
}

// Exit ends a command with a status and no further message.
type Exit int

func (e Exit) Error() string { return fmt.Sprintf("exit status %d", int(e)) }

// Finish reports a command's error and returns its exit status.
func Finish(name string, err error) int {
	if status, ok := errors.AsType[Exit](err); ok || err == nil {
		return int(status)
	}
	for line := range strings.SplitSeq(err.Error(), "\n") {
		if line != "" {
			fmt.Fprintf(os.Stderr, "%s: %s\n", name, Text(strings.ReplaceAll(line, "\t", "  ")))
		}
	}
	return 1
}

// Text makes users' text safe for one line of a terminal.
func Text(text string) string {
	return strings.Map(func(r rune) rune {
		if r >= ' ' && r <= '~' {
			return r
		}
		if unicode.IsControl(r) || unicode.Is(unicode.Bidi_Control, r) {
			return '?'
		}
		return r
	}, text)
}
