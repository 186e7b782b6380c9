package gateway

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"strings"
	"time"

	"github.com/ballast-sched/ballast/pkg/api"
	"github.com/ballast-sched/ballast/pkg/bus"
	"github.com/ballast-sched/ballast/pkg/pb"
	"github.com/ballast-sched/ballast/pkg/users"
)

// HTTPS says where to serve the API to callers who hold a token.
type HTTPS struct {
	// Address is HOST:PORT. Without it, nothing listens.
	Address string
	// Certificate and Key are PEM files. They are read for each connection, so a renewal needs no restart.
	Certificate, Key string
}

func (h HTTPS) load(*tls.ClientHelloInfo) (*tls.Certificate, error) {
	pair, err := tls.LoadX509KeyPair(h.Certificate, h.Key)
	return &pair, err
}

// serveRemote returns once it listens, and serves until ctx ends.
func (g *gateway) serveRemote(ctx context.Context, config HTTPS) error {
	if config.Address == "" {
		return nil
	}
	if _, err := config.load(nil); err != nil {
		return fmt.Errorf("BALLAST_HTTPS_ADDRESS needs PEM files in BALLAST_HTTPS_CERTIFICATE and BALLAST_HTTPS_KEY: %w", err)
	}
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", config.Address)
	if err != nil {
		return err
	}
	site, err := g.pageOverHTTPS(config.Address, listener)
	if err != nil {
		return errors.Join(err, listener.Close())
	}
	routes := http.NewServeMux()
	routes.HandleFunc("POST "+api.PathPrefix+"{method...}", g.forwardRemote)
	routes.Handle("/", site)
	slog.Info("serving HTTPS", "address", listener.Addr())
	g.serveTCP(tls.NewListener(listener, &tls.Config{GetCertificate: config.load, NextProtos: []string{"h2", "http/1.1"}}), routes)
	return nil
}

// serveTCP serves callers who may be anyone, for as long as the gateway lives.
func (g *gateway) serveTCP(listener net.Listener, handler http.Handler) {
	server := &http.Server{
		Handler: handler, MaxHeaderBytes: 16 << 10,
		ReadHeaderTimeout: 10 * time.Second, ReadTimeout: time.Minute, WriteTimeout: 2 * time.Minute, IdleTimeout: time.Minute,
		ErrorLog: slog.NewLogLogger(slog.Default().Handler(), slog.LevelDebug),
	}
	context.AfterFunc(g.life, func() { _ = server.Close() })
	go func() {
		if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
			slog.Error("an address is no longer served", "address", listener.Addr(), "error", err)
		}
	}()
}

func (g *gateway) forwardRemote(w http.ResponseWriter, r *http.Request) {
	scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	var holder *pb.TokenResponse
	var err error = pb.Denied.Errorf("send the header `Authorization: Bearer TOKEN`, with a token from `ballast credentials create --http`")
	if strings.EqualFold(scheme, "Bearer") {
		holder, err = bus.Call[*pb.TokenResponse](r.Context(), g.conn, bus.Tokens, &pb.TokenRequest{Token: strings.TrimSpace(token)})
	}
	switch {
	case err != nil && pb.AsError(err).GetCode() == pb.Denied:
		w.Header().Set("WWW-Authenticate", "Bearer")
		body, _ := api.Marshal(contentType(r), pb.AsError(err)) // at worst, the status goes alone
		respond(w, r, http.StatusUnauthorized, body)
	case err != nil:
		refuse(w, r, err)
	case r.PathValue("method") == api.CreateCredential.Name:
		refuse(w, r, pb.Denied.Errorf("credentials are made only on a login host"))
	default:
		g.forward(w, r, &users.User{Name: holder.GetUser()})
	}
}
