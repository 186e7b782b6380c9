// Package mailer words events as mail, caps it, and hands it to an SMTP server or to sendmail.
package mailer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/mail"
	"os"
	"strings"
	"time"

	gomail "github.com/wneessen/go-mail"

	"github.com/ballast-sched/ballast/pkg/pb"
	"github.com/ballast-sched/ballast/services/notifier/internal/outbox"
)

// Name is the mail server's among the destinations.
const Name = "mail"

// Config is the settings for mail. With neither SMTPURL nor Sendmail, none is sent.
type Config struct {
	SMTPURL  string `envconfig:"BALLAST_SMTP_URL"`
	Sendmail string `envconfig:"BALLAST_SENDMAIL"`
	// Domain completes a bare user name. It defaults to the host's name.
	Domain string `envconfig:"BALLAST_MAIL_DOMAIN"`
	From   string `envconfig:"BALLAST_MAIL_FROM"`
	// PerHour caps each recipient's mail about jobs.
	PerHour uint32 `envconfig:"BALLAST_MAIL_PER_HOUR" default:"500"`
}

type transport interface {
	fmt.Stringer
	send(ctx context.Context, message *gomail.Msg, from, to string) error
}

// Mailer is the destination of mail.
type Mailer struct {
	transport transport
	from      *mail.Address
	domain    string
	perHour   uint32
}

// New checks the settings, and connects to nothing. It returns nil if no mail is configured.
func New(config Config) (*Mailer, error) {
	m := &Mailer{perHour: config.PerHour}
	var err error
	switch {
	case config.SMTPURL != "" && config.Sendmail != "":
		err = errors.New("both BALLAST_SMTP_URL and BALLAST_SENDMAIL are set: unset one")
	case config.SMTPURL != "":
		m.transport, err = newSMTP(config.SMTPURL)
	case config.Sendmail != "":
		m.transport, err = newSendmail(config.Sendmail)
	default:
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	if m.perHour == 0 {
		return nil, errors.New("BALLAST_MAIL_PER_HOUR is 0: give 1 or more, or unset the mail server to send no mail")
	}
	host, _ := os.Hostname() // without one, the check below asks for a domain
	m.domain = cmp.Or(config.Domain, host)
	if err := checkAddress("ballast@" + m.domain); err != nil {
		return nil, fmt.Errorf("%q is not a mail domain: set BALLAST_MAIL_DOMAIN to one like example.org", m.domain)
	}
	if m.from, err = mail.ParseAddress(cmp.Or(config.From, "Ballast <ballast@"+m.domain+">")); err != nil {
		return nil, fmt.Errorf("BALLAST_MAIL_FROM is not a mail address (%w): write one like ballast@example.org", err)
	}
	return m, nil
}

// Name is for outbox.Destination.
func (*Mailer) Name() string { return Name }

// Address is the server or the program.
func (m *Mailer) Address() string { return m.transport.String() }

func (m *Mailer) complete(address string) string {
	if strings.Contains(address, "@") {
		return address
	}
	return address + "@" + m.domain
}

// checkAddress lets through one plain mailbox: nothing that a mail server could take for a list, an option, a file, a command or a route.
func checkAddress(address string) error {
	parsed, err := mail.ParseAddress(address)
	if err != nil || parsed.Address != address || address[0] == '-' || strings.ContainsAny(address, "|/%!`$ \"") {
		return fmt.Errorf("%w: %q is not a plain mail address", outbox.ErrRefused, address)
	}
	return nil
}

// Deliver sends one mail. Its envelope comes from the recipient alone, never from its text.
func (m *Mailer) Deliver(ctx context.Context, delivery *pb.Delivery) error {
	to := delivery.GetRecipient()
	if err := checkAddress(to); err != nil {
		return err
	}
	message := gomail.NewMsg(gomail.WithNoDefaultUserAgent())
	message.FromMailAddress(m.from)
	message.ToMailAddress(&mail.Address{Address: to})
	message.Subject(delivery.GetSummary())
	message.SetDateWithValue(time.UnixMilli(delivery.GetTimeMs()))
	message.SetMessageIDWithValue(delivery.GetId() + "@" + m.domain)
	message.SetGenHeader("Auto-Submitted", "auto-generated") // so that no holiday notice answers it
	message.SetBodyString(gomail.TypeTextPlain, string(delivery.GetBody()))
	return m.transport.send(ctx, message, m.from.Address, to)
}
