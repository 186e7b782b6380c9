package mailer

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os/exec"
	"time"

	gomail "github.com/wneessen/go-mail"

	"github.com/ballast-sched/ballast/services/notifier/internal/outbox"
)

// sendmail is the program's path.
type sendmail string

func newSendmail(name string) (sendmail, error) {
	path, err := exec.LookPath(name)
	if err != nil {
		return "", fmt.Errorf("BALLAST_SENDMAIL names no program (%w): give the path of sendmail, often /usr/sbin/sendmail", err)
	}
	return sendmail(path), nil
}

func (s sendmail) String() string { return string(s) }

// send names the recipient as an argument. With -t, as the library would call it, sendmail would look for them in the text.
func (s sendmail) send(ctx context.Context, message *gomail.Msg, from, to string) error {
	var text bytes.Buffer
	if _, err := message.WriteTo(&text); err != nil {
		return err
	}
	command := exec.CommandContext(ctx, string(s), "-i", "-f", from, "--", to)
	command.Stdin = bytes.NewReader(bytes.ReplaceAll(text.Bytes(), []byte("\r\n"), []byte("\n")))
	command.WaitDelay = time.Second // a child that delivers in the background may keep the output open
	output, err := command.CombinedOutput()
	if err == nil || errors.Is(err, exec.ErrWaitDelay) {
		return nil
	}
	err = fmt.Errorf("%s: %w: %s", s, err, bytes.TrimSpace(output))
	const badData, noUser, noHost = 65, 67, 68 // sysexits.h
	switch command.ProcessState.ExitCode() {
	case badData, noUser, noHost:
		return fmt.Errorf("%w: %w", outbox.ErrRefused, err)
	}
	return err
}
