// Package web serves the web page, and signs its users in: see docs/web.md.
//
// It uses no cookie, since a browser sends those to every port of a host and with other sites' requests.
// The page keeps a token where only its own origin can read it, and sends it in a header.
package web

import (
	"embed"
	"encoding/json"
	"io/fs"
	"net/http"
	"slices"
	"strings"

	"github.com/ballast-sched/ballast/pkg/api"
	"github.com/ballast-sched/ballast/pkg/pb"
	"github.com/ballast-sched/ballast/pkg/users"
)

//go:embed page
var embedded embed.FS

const contentPolicy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"

// Site is the page and the calls that it makes. It does nothing between requests.
type Site struct {
	// Socket is the gateway's, for the commands that the page runs.
	Socket string
	// TraceURL is where a trace is shown, with {trace} for its id.
	TraceURL string
	Users    *users.Directory
	// Forward makes the call named by a request's path for a user, and Refuse answers with an error.
	Forward func(http.ResponseWriter, *http.Request, *users.User)
	Refuse  func(http.ResponseWriter, *http.Request, error)

	passes passes
}

// Handler serves the page at / and its calls under /web/.
func (s *Site) Handler() http.Handler {
	files, _ := fs.Sub(embedded, "page") // fails only for a malformed name
	routes := http.NewServeMux()
	routes.Handle("GET /", http.FileServerFS(files))
	routes.HandleFunc("POST /web/sign-in", s.signIn)
	routes.Handle("POST /web/sign-out", s.signedIn(s.signOut))
	routes.Handle("POST /web/session", s.signedIn(s.describe))
	routes.Handle("POST /web/submit", s.signedIn(s.submit))
	routes.Handle("POST /web/output", s.signedIn(s.output))
	routes.Handle("POST /web"+api.PathPrefix+"{method}", http.StripPrefix("/web", s.signedIn(s.call)))
	guarded := http.NewCrossOriginProtection().Handler(routes)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		for name, value := range map[string]string{
			"Content-Security-Policy": contentPolicy, "X-Content-Type-Options": "nosniff", "Referrer-Policy": "no-referrer",
			"Cross-Origin-Opener-Policy": "same-origin", "Cross-Origin-Resource-Policy": "same-origin", "Cache-Control": "no-store",
		} {
			w.Header().Set(name, value)
		}
		guarded.ServeHTTP(w, r)
	})
}

// call passes on only what the page uses, so that a session cannot make credentials which outlive it.
func (s *Site) call(w http.ResponseWriter, r *http.Request, visit *visitor) {
	if method := r.PathValue("method"); !slices.Contains([]string{
		api.Browse.Name, api.History.Name, api.Control.Name, api.Estimates.Name, api.Windows.Name, api.Schedule.Name,
		api.Machines.Name, api.Nodes.Name, api.Services.Name, api.Admin.Name, api.Cluster.Name,
		api.Shares.Name, api.Usage.Name, api.Accounts.Name,
	}, method) {
		s.Refuse(w, r, pb.Denied.Errorf("the page does not make the call %.80q", method))
		return
	}
	s.Forward(w, r, visit.user)
}

// visitor is who makes a request, as the system knows them now.
type visitor struct {
	*pass
	user *users.User
}

func bearer(r *http.Request) string {
	token, _ := strings.CutPrefix(r.Header.Get("Authorization"), "Bearer ")
	return token
}

func (s *Site) signedIn(handle func(http.ResponseWriter, *http.Request, *visitor)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		held := s.passes.session(bearer(r))
		if held == nil {
			unauthorized(w, "You are not signed in.")
			return
		}
		user, err := s.Users.ByName(held.user)
		if err != nil {
			s.Refuse(w, r, pb.Unavailable.Errorf("your account cannot be looked up on the gateway's host: %v", err))
			return
		}
		handle(w, r, &visitor{held, user})
	}
}

func (s *Site) signIn(w http.ResponseWriter, r *http.Request) {
	if token := s.passes.redeem(bearer(r)); token == "" {
		unauthorized(w, "This link has been used, or is too old.")
	} else {
		answer(w, http.StatusOK, map[string]string{"token": token})
	}
}

func (s *Site) signOut(w http.ResponseWriter, r *http.Request, _ *visitor) {
	s.passes.drop(bearer(r))
	answer(w, http.StatusOK, struct{}{})
}

func (s *Site) describe(w http.ResponseWriter, _ *http.Request, visit *visitor) {
	answer(w, http.StatusOK, map[string]string{"dir": visit.shell.GetDir(), "trace_url": s.TraceURL})
}

func unauthorized(w http.ResponseWriter, message string) {
	w.Header().Set("WWW-Authenticate", "Bearer")
	answer(w, http.StatusUnauthorized, map[string]string{"message": message})
}

func answer(w http.ResponseWriter, status int, body any) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body) // fails only if the caller has gone
}
