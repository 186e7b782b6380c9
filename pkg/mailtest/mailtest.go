// Package mailtest gives a test a real SMTP server of its own, on loopback.
package mailtest

import (
	"bytes"
	"cmp"
	"crypto/tls"
	"errors"
	"io"
	"log"
	"mime"
	"mime/quotedprintable"
	"net"
	"net/mail"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/emersion/go-sasl"
	"github.com/emersion/go-smtp"
)

// Mail is one that the server took.
type Mail struct {
	// From and To are the envelope's.
	From   string
	To     []string
	Header mail.Header
	// Subject and Body are decoded.
	Subject, Body string
	Encrypted     bool
}

// Server can be stopped and started again on the same port. Set its fields before Start.
type Server struct {
	// TLS offers STARTTLS or, with Implicit, encrypts from the start.
	TLS      *tls.Config
	Implicit bool
	// Password makes the server ask for it.
	Password string
	// Host defaults to an address other than 127.0.0.1, where another test's connection could take the port of a stopped server.
	Host string

	address string
	server  *smtp.Server
	mutex   sync.Mutex
	mails   []Mail
	answers map[string]int
}

// Start listens until Stop, or the end of the test.
func (s *Server) Start(t testing.TB) *Server {
	t.Helper()
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", cmp.Or(s.address, cmp.Or(s.Host, "127.0.0.25")+":0"))
	if err != nil {
		t.Fatal(err)
	}
	server := smtp.NewServer(smtp.BackendFunc(func(conn *smtp.Conn) (smtp.Session, error) { return &session{server: s, conn: conn}, nil }))
	server.TLSConfig, server.AllowInsecureAuth, server.ErrorLog = s.TLS, true, log.New(io.Discard, "", 0)
	if s.address, s.server = listener.Addr().String(), server; s.Implicit {
		listener = tls.NewListener(listener, s.TLS)
	}
	listening := &watchedListener{Listener: listener, accepting: make(chan struct{})}
	go func() { _ = server.Serve(listening) }() // ends with Close
	<-listening.accepting
	t.Cleanup(func() { _ = server.Close() }) // it may be closed already
	return s
}

// watchedListener tells when the server has taken it over, after which closing the server closes it.
type watchedListener struct {
	net.Listener
	once      sync.Once
	accepting chan struct{}
}

func (l *watchedListener) Accept() (net.Conn, error) {
	l.once.Do(func() { close(l.accepting) })
	return l.Listener.Accept()
}

// Stop closes the port and every connection.
func (s *Server) Stop() { _ = s.server.Close() } // it may be closed already

// Address is the host and port.
func (s *Server) Address() string { return s.address }

// Answer makes the server turn a recipient down with a code; with 0, take them again.
func (s *Server) Answer(recipient string, code int) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if s.answers == nil {
		s.answers = map[string]int{}
	}
	s.answers[recipient] = code
}

// Mails returns all that the server has taken, in order.
func (s *Server) Mails() []Mail {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	return slices.Clone(s.mails)
}

type session struct {
	server   *Server
	conn     *smtp.Conn
	loggedIn bool
	mail     Mail
}

func (*session) AuthMechanisms() []string { return []string{sasl.Plain} }

func (s *session) Auth(string) (sasl.Server, error) {
	return sasl.NewPlainServer(func(_, _, password string) error {
		if s.loggedIn = password == s.server.Password; !s.loggedIn {
			return errors.New("wrong password")
		}
		return nil
	}), nil
}

func (s *session) Mail(from string, _ *smtp.MailOptions) error {
	if s.server.Password != "" && !s.loggedIn {
		return smtp.ErrAuthRequired
	}
	s.mail = Mail{From: from}
	return nil
}

func (s *session) Rcpt(to string, _ *smtp.RcptOptions) error {
	s.server.mutex.Lock()
	defer s.server.mutex.Unlock()
	if code := s.server.answers[to]; code != 0 {
		return &smtp.SMTPError{Code: code, Message: "not for this recipient"}
	}
	s.mail.To = append(s.mail.To, to)
	return nil
}

func (s *session) Data(data io.Reader) error {
	raw, err := io.ReadAll(data)
	if err != nil {
		return err
	}
	message, err := mail.ReadMessage(bytes.NewReader(raw))
	if err != nil {
		return err
	}
	body, err := io.ReadAll(quotedprintable.NewReader(message.Body))
	if err != nil {
		return err
	}
	if s.mail.Subject, err = new(mime.WordDecoder).DecodeHeader(message.Header.Get("Subject")); err != nil {
		return err
	}
	s.mail.Header, s.mail.Body = message.Header, strings.ReplaceAll(string(body), "\r\n", "\n")
	_, s.mail.Encrypted = s.conn.TLSConnectionState()
	s.server.mutex.Lock()
	defer s.server.mutex.Unlock()
	s.server.mails = append(s.server.mails, s.mail)
	return nil
}

func (*session) Reset()        {}
func (*session) Logout() error { return nil }
