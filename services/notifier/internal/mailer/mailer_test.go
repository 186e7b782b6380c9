package mailer

import (
	"context"
	"crypto/tls"
	"encoding/pem"
	"errors"
	"fmt"
	"log"
	"maps"
	"net"
	"net/http/httptest"
	"net/mail"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/ballast-sched/ballast/pkg/api"
	"github.com/ballast-sched/ballast/pkg/mailtest"
	"github.com/ballast-sched/ballast/pkg/pb"
	"github.com/ballast-sched/ballast/services/notifier/internal/feed"
	"github.com/ballast-sched/ballast/services/notifier/internal/outbox"
)

// trusted has a certificate for 127.0.0.1, which TestMain makes the only one that is trusted.
var trusted *tls.Config

func TestMain(m *testing.M) {
	web := httptest.NewTLSServer(nil)
	web.Close()
	trusted = &tls.Config{Certificates: web.TLS.Certificates}
	file, err := os.CreateTemp("", "authority")
	if err == nil {
		err = errors.Join(pem.Encode(file, &pem.Block{Type: "CERTIFICATE", Bytes: web.Certificate().Raw}), file.Close(), os.Setenv("SSL_CERT_FILE", file.Name()))
	}
	if err != nil {
		log.Fatal(err)
	}
	defer os.Remove(file.Name())
	m.Run()
}

func newMailer(t testing.TB, config Config) *Mailer {
	t.Helper()
	config.Domain, config.PerHour = "example.org", 2
	m, err := New(config)
	if err != nil {
		t.Fatal(err)
	}
	return m
}

func ended(name string, outcome pb.Outcome, to ...string) feed.Event {
	return feed.Event{Cluster: "test", FeedEntry: &pb.FeedEntry{
		Type: string(api.StepEnded), Notice: &pb.Notice{To: to, Owner: "ann", TimeZone: "Europe/Berlin"},
		Data: &pb.EventData{
			User: "ann", Job: 41, Step: new(uint32(0)), JobName: name, SubmittedMs: 1798790400000, StartedMs: 1798794000000, EndedMs: 1798795800000,
			Nodes: []string{"n1", "n2"}, Granted: &pb.Granted{Cpus: 8, MemoryMb: 4000, Gpus: 1, WallLimitS: 7200},
			Result: &pb.Result{Outcome: outcome, Message: name, Usage: &pb.Usage{UserCpuUs: 7000e6, SystemCpuUs: 200e6, PeakMemoryKb: 1024000}},
		},
	}}
}

func send(ctx context.Context, m *Mailer, event feed.Event) error {
	deliveries, err := m.Prepare(event, &pb.OutboxCursor{}, time.Now())
	if err != nil {
		return err
	}
	deliveries[0].Id = "1"
	return m.Deliver(ctx, deliveries[0])
}

func TestTheMailSetsUseAgainstTheRequest(t *testing.T) {
	event := ended("model", pb.Outcome_OUTCOME_OUT_OF_MEMORY)
	event.Data.Result.Message = "killed at its limit"
	want := `[test] Job 41.0 (model): out of memory
Job:          41.0
Name:         model
Owner:        ann
Outcome:      out of memory
Cause:        killed at its limit
Submitted:    Fri 2027-01-01 09:00:00 CET
Started:      Fri 2027-01-01 10:00:00 CET
Ended:        Fri 2027-01-01 10:30:00 CET
Nodes:        n1 n2

Requested:    8 CPUs, 4000 MB of memory, 1 GPU for 2:00:00
Wall time:    0:30:00 of 2:00:00 (25%)
CPU time:     2:00:00 of 4:00:00 held (50%)
Peak memory:  1000 MB of 4000 MB (25%)
`
	if got := subject(event) + "\n" + body(event); got != want {
		t.Errorf("got:\n%s", got)
	}
}

func TestEncryptionAndPasswords(t *testing.T) {
	for name, c := range map[string]struct {
		server    *mailtest.Server
		url       string
		encrypted bool
		failure   string
	}{
		"plain":                   {server: &mailtest.Server{}, url: "smtp://%s"},
		"STARTTLS when offered":   {server: &mailtest.Server{TLS: trusted, Host: "127.0.0.1"}, url: "smtp://%s", encrypted: true},
		"STARTTLS and a password": {server: &mailtest.Server{TLS: trusted, Host: "127.0.0.1", Password: "p@ss"}, url: "smtp://u:p%%40ss@%s", encrypted: true},
		"TLS from the start":      {server: &mailtest.Server{TLS: trusted, Host: "127.0.0.1", Password: "pass", Implicit: true}, url: "smtps://u:pass@%s", encrypted: true},
		"STARTTLS turned off":     {server: &mailtest.Server{TLS: trusted}, url: "smtp://%s?starttls=off"},
		"a wrong certificate":     {server: &mailtest.Server{TLS: trusted}, url: "smtp://%s", failure: "SSL_CERT_FILE"},
		"a wrong password":        {server: &mailtest.Server{TLS: trusted, Host: "127.0.0.1", Password: "pass"}, url: "smtp://u:other@%s", failure: "AUTH failed"},
		"no password":             {server: &mailtest.Server{Password: "pass"}, url: "smtp://%s", failure: "MAIL FROM"},
		"a password in the clear": {server: &mailtest.Server{Password: "pass"}, url: "smtp://u:pass@%s", failure: "does not support STARTTLS"},
		"STARTTLS required":       {server: &mailtest.Server{}, url: "smtp://%s?starttls=required", failure: "does not support STARTTLS"},
	} {
		t.Run(name, func(t *testing.T) {
			err := send(t.Context(), newMailer(t, Config{SMTPURL: fmt.Sprintf(c.url, c.server.Start(t).Address())}), ended("model", 1, "ann"))
			mails := c.server.Mails()
			if c.failure == "" {
				if err != nil || len(mails) != 1 || mails[0].Encrypted != c.encrypted {
					t.Errorf("got %+v, %v", mails, err)
				}
			} else if err == nil || !strings.Contains(err.Error(), c.failure) || errors.Is(err, outbox.ErrRefused) || len(mails) > 0 {
				t.Errorf("got %v, want the server's failure %q", err, c.failure)
			}
		})
	}
}

func TestASilentServerIsLeftWhenAsked(t *testing.T) {
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	ctx, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
	defer cancel()
	err = send(ctx, newMailer(t, Config{SMTPURL: "smtp://" + listener.Addr().String()}), ended("model", 1, "ann"))
	if !errors.Is(err, net.ErrClosed) && !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("got %v", err)
	}
}

func TestANameAddsNoHeaderOrRecipient(t *testing.T) {
	server := new(mailtest.Server).Start(t)
	m := newMailer(t, Config{SMTPURL: "smtp://" + server.Address()})
	headers := []string{"Auto-Submitted", "Content-Transfer-Encoding", "Content-Type", "Date", "From", "Message-Id", "Mime-Version", "Subject", "To"}
	pieces := rapid.OneOf(rapid.String(), rapid.SampledFrom([]string{
		"\r\n", "\n", "\r\n.\r\n", "Bcc: eve@example.org", "RCPT TO:<eve@example.org>", "=?utf-8?q?=0D=0ABcc:_eve?=", "\u2028", strings.Repeat("x", 999),
	}))
	rapid.Check(t, func(t *rapid.T) {
		before := len(server.Mails())
		if err := send(t.Context(), m, ended(strings.Join(rapid.SliceOf(pieces).Draw(t, "name"), ""), 1, "ann")); err != nil {
			t.Fatal(err)
		}
		mails := server.Mails()[before:]
		if len(mails) != 1 || !slices.Equal(mails[0].To, []string{"ann@example.org"}) || !slices.Equal(slices.Sorted(maps.Keys(mails[0].Header)), headers) ||
			strings.ContainsAny(mails[0].Subject, "\r\n") || !strings.HasSuffix(mails[0].Subject, ": completed") || !strings.Contains(mails[0].Body, "Peak memory") {
			t.Fatalf("got %+v", mails)
		}
	})
}

func TestOnlyAPlainMailboxIsARecipient(t *testing.T) {
	for _, good := range []string{"ann@example.org", "ann.o'neil+jobs@mail.example.org", "root@localhost"} {
		if err := checkAddress(good); err != nil {
			t.Error(err)
		}
	}
	for _, bad := range []string{
		"", "@", "a@example.org,b@example.org", "Ann <a@example.org>", "a@example.org\r\nBcc: b@example.org", "-t@example.org", "|sh@example.org",
		"/etc/motd@example.org", "a%b.example@example.org", `"a b"@example.org`, "a@example.org (b)", "list: a@example.org;",
	} {
		if err := checkAddress(bad); !errors.Is(err, outbox.ErrRefused) {
			t.Errorf("%q: got %v", bad, err)
		}
	}
}

func TestSendmailGetsTheRecipientAsAnArgument(t *testing.T) {
	program := filepath.Join(t.TempDir(), "sendmail")
	script := "#!/bin/sh\ncase $5 in gone@*) echo no such user; exit 67;; later@*) exit 75;; esac\n{ echo \"Arguments: $*\"; cat; } >\"$0.mail\"\n"
	if err := os.WriteFile(program, []byte(script), 0o755); err != nil {
		t.Fatal(err)
	}
	m := newMailer(t, Config{Sendmail: program, From: "Cluster <hpc@example.org>"})
	err := send(t.Context(), m, ended("model", 1, "ann"))
	text, _ := os.ReadFile(program + ".mail") // checked below
	message, readErr := mail.ReadMessage(strings.NewReader(string(text)))
	if err != nil || readErr != nil || message.Header.Get("Arguments") != "-i -f hpc@example.org -- ann@example.org" || !strings.Contains(message.Header.Get("Subject"), "Job 41.0") {
		t.Errorf("%v, %v:\n%s", err, readErr, text)
	}
	if err := send(t.Context(), m, ended("model", 1, "gone")); !errors.Is(err, outbox.ErrRefused) || !strings.Contains(err.Error(), "no such user") {
		t.Errorf("got %v", err)
	}
	if err := send(t.Context(), m, ended("model", 1, "later")); err == nil || errors.Is(err, outbox.ErrRefused) {
		t.Errorf("got %v", err)
	}
}

func TestMailOverACapIsSummedUpOnceTheHourIsOver(t *testing.T) {
	m, cursor, now := newMailer(t, Config{SMTPURL: "smtp://127.0.0.1"}), &pb.OutboxCursor{}, time.Now()
	sent := func(event feed.Event) int {
		deliveries, _ := m.Prepare(event, cursor, now) // mail's never fails
		return len(deliveries)
	}
	var got []int
	for i, to := range []string{"bob", "BOB@example.org", "bob", "bob"} {
		got = append(got, sent(ended(fmt.Sprint("run", i), pb.Outcome(1+i%2), to)))
	}
	var many []string
	for i := range 20 {
		many = append(many, fmt.Sprint("user", i))
	}
	standing := feed.Event{FeedEntry: &pb.FeedEntry{Type: string(api.AccountStanding), Notice: &pb.Notice{To: []string{"bob"}}}}
	if got = append(got, sent(ended("many", 1, many...)), sent(standing)); !slices.Equal(got, []int{1, 1, 0, 0, 18, 1}) || len(m.Due(cursor, now)) > 0 {
		t.Fatalf("sent %v", got)
	}

	now = now.Add(capWindow)
	digests := m.Due(cursor, now)
	slices.SortFunc(digests, func(a, b *pb.Delivery) int { return strings.Compare(a.GetRecipient(), b.GetRecipient()) })
	if len(digests) != 2 || digests[0].GetRecipient() != "ann@example.org" || digests[1].GetSummary() != "Job notices not mailed: 2, of which failures: 1" ||
		!strings.Contains(string(digests[1].GetBody()), "(run3): failed") || len(cursor.GetRecipients())+len(cursor.GetUsers()) > 0 || sent(ended("next", 1, "bob")) != 1 {
		t.Errorf("got %v, and %v is left", digests, cursor)
	}
}

func TestBadSettingsAreRefusedWithoutShowingThePassword(t *testing.T) {
	const server = "smtp://u:hunter2@127.0.0.1"
	for want, config := range map[string]Config{
		"not a mail server's address": {SMTPURL: "u:hunter2@127.0.0.1:25"},
		"as %XX":                      {SMTPURL: "smtp://u:hunter2/x@127.0.0.1"},
		"out of range":                {SMTPURL: server + ":70000"},
		"does not apply":              {SMTPURL: server + "?starttls=off"},
		"unset one":                   {SMTPURL: server, Sendmail: "sendmail"},
		"names no program":            {Sendmail: filepath.Join(t.TempDir(), "none")},
		"BALLAST_MAIL_PER_HOUR":       {SMTPURL: server},
		"BALLAST_MAIL_DOMAIN":         {SMTPURL: server, PerHour: 1, Domain: "@example.org"},
		"BALLAST_MAIL_FROM":           {SMTPURL: server, PerHour: 1, Domain: "example.org", From: "cluster"},
	} {
		if _, err := New(config); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
