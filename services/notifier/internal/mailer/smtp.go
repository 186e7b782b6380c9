package mailer

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/url"
	"strconv"
	"time"

	gomail "github.com/wneessen/go-mail"

	"github.com/ballast-sched/ballast/services/notifier/internal/outbox"
)

// silenceTimeout is how long a server may say nothing.
const silenceTimeout = 30 * time.Second

type smtpServer struct {
	url     *url.URL
	options []gomail.Option
}

// newSMTP quotes no part of the URL in an error, since it may hold a password.
func newSMTP(text string) (*smtpServer, error) {
	address, err := url.Parse(text)
	if err != nil || address.Hostname() == "" || address.Scheme != "smtp" && address.Scheme != "smtps" || len(address.Path) > 1 || address.Fragment != "" {
		return nil, errors.New("BALLAST_SMTP_URL is not a mail server's address: write smtp://host:port or smtps://user:password@host:port, with any of @:/?#% in the user or password as %XX")
	}
	port, err := strconv.ParseUint(cmp.Or(address.Port(), map[string]string{"smtp": "25", "smtps": "465"}[address.Scheme]), 10, 16)
	if err != nil || port == 0 {
		return nil, errors.New("the port in BALLAST_SMTP_URL is out of range: give one from 1 to 65535")
	}
	policy := gomail.TLSOpportunistic
	switch {
	case address.RawQuery == "starttls=off" && address.User == nil, address.RawQuery == "" && address.Scheme == "smtps":
		policy = gomail.NoTLS
	case address.RawQuery == "starttls=required" && address.Scheme == "smtp", address.RawQuery == "" && address.User != nil:
		policy = gomail.TLSMandatory
	case address.RawQuery != "":
		return nil, errors.New("BALLAST_SMTP_URL has an option that does not apply: smtp:// takes ?starttls=required or, without a password, ?starttls=off")
	}
	s := &smtpServer{url: address, options: []gomail.Option{gomail.WithPort(int(port)), gomail.WithTLSPolicy(policy), gomail.WithTimeout(silenceTimeout), gomail.WithoutNoop()}}
	if address.User != nil {
		password, _ := address.User.Password()
		s.options = append(s.options, gomail.WithUsername(address.User.Username()), gomail.WithPassword(password),
			gomail.WithOpportunisticSMTPAuth(gomail.SMTPAuthPlain, gomail.SMTPAuthLogin))
	}
	return s, nil
}

func (s *smtpServer) String() string { return s.url.Scheme + "://" + s.url.Host }

func (s *smtpServer) send(ctx context.Context, message *gomail.Msg, _, _ string) error {
	ctx, hangUp := context.WithCancel(ctx)
	defer hangUp()
	// The library heeds a context only while it dials, and leaves the connection open after a failed greeting.
	dial := func(dialling context.Context, network, address string) (net.Conn, error) {
		conn, err := new(net.Dialer).DialContext(dialling, network, address)
		if err != nil {
			return nil, err
		}
		context.AfterFunc(ctx, func() { _ = conn.Close() }) // it may be closed already
		if s.url.Scheme == "smtps" {
			return tls.Client(conn, &tls.Config{ServerName: s.url.Hostname()}), nil
		}
		return conn, nil
	}
	client, err := gomail.NewClient(s.url.Hostname(), append([]gomail.Option{gomail.WithDialContextFunc(dial)}, s.options...)...)
	if err == nil {
		err = client.DialAndSendWithContext(ctx, message)
	}
	if message.IsDelivered() {
		return nil // whatever became of the goodbye
	}
	return classify(err)
}

// classify tells a failure of one mail from one of the server. A refused sender would be refused for every mail.
func classify(err error) error {
	if _, untrusted := errors.AsType[*tls.CertificateVerificationError](err); untrusted {
		return fmt.Errorf("%w: name the server's authority in SSL_CERT_FILE or, for a relay on a trusted network, add ?starttls=off to BALLAST_SMTP_URL", err)
	}
	const shuttingDown = 421
	failure, ok := errors.AsType[*gomail.SendError](err)
	switch {
	case !ok || failure.Reason == gomail.ErrSMTPMailFrom || failure.ErrorCode() < 400 || failure.ErrorCode() == shuttingDown:
		return err
	case failure.IsTemp():
		return fmt.Errorf("%w: %w", outbox.ErrDeferred, failure)
	}
	return fmt.Errorf("%w: %w", outbox.ErrRefused, failure)
}
