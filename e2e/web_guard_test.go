package e2e

import (
	"encoding/json"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/ballast-sched/ballast/pkg/clustertest"
)

// pageCaller makes the page's calls as a browser would.
type pageCaller struct {
	t             *testing.T
	client        *http.Client
	origin, token string
}

// linkFrom holds a link's secret as its token.
func linkFrom(t *testing.T, c *clustertest.Cluster) *pageCaller {
	t.Helper()
	origin, secret, _ := strings.Cut(strings.TrimSpace(c.Run("xloadl")), "/#sign-in=")
	return &pageCaller{t, http.DefaultClient, origin, secret}
}

func (p *pageCaller) signIn() *pageCaller {
	p.t.Helper()
	var session struct{ Token string }
	noError(p.t, json.Unmarshal([]byte(p.expect("sign-in", "", http.StatusOK, "token")), &session))
	return &pageCaller{p.t, p.client, p.origin, session.Token}
}

func (p *pageCaller) expect(path, body string, status int, want string, changes ...func(*http.Request)) string {
	p.t.Helper()
	request, err := http.NewRequestWithContext(p.t.Context(), http.MethodPost, p.origin+"/web/"+path, strings.NewReader(body))
	noError(p.t, err)
	request.Header.Set("Authorization", "Bearer "+p.token)
	for _, change := range changes {
		change(request)
	}
	response, err := p.client.Do(request)
	noError(p.t, err)
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	noError(p.t, err)
	if response.StatusCode != status || !strings.Contains(string(answer), want) || len(response.Cookies()) > 0 {
		p.t.Errorf("%s: want %d, %q and no cookie, got %s: %.500s", path, status, want, response.Status, answer)
	}
	return string(answer)
}

func TestThePageServesOnlyItsOwnOriginAndSignedInUsers(t *testing.T) {
	t.Parallel()
	c := clustertest.Start(t)
	link := linkFrom(t, c)
	if !strings.HasPrefix(link.origin, "http://127.0.0.1:") {
		t.Fatalf("without TLS the page is at %s", link.origin)
	}
	link.expect("v1/cluster", "", http.StatusUnauthorized, "not signed in")
	page := link.signIn()
	link.expect("sign-in", "", http.StatusUnauthorized, "has been used")
	page.expect("sign-in", "", http.StatusUnauthorized, "has been used")
	page.expect("v1/cluster", "", http.StatusOK, "caller")

	header := func(name, value string) func(*http.Request) {
		return func(r *http.Request) { r.Header.Set(name, value) }
	}
	page.expect("v1/cluster", "", http.StatusUnauthorized, "", header("Authorization", ""))
	page.expect("v1/cluster", "", http.StatusForbidden, "cross-origin", header("Origin", "http://127.0.0.1:1"))
	page.expect("v1/cluster", "", http.StatusForbidden, "cross-origin", header("Sec-Fetch-Site", "same-site"))
	page.expect("v1/cluster", "", http.StatusMisdirectedRequest, "only as", func(r *http.Request) { r.Host = "rebound.example" })
	page.expect("v1/cluster", "", http.StatusOK, "caller", func(r *http.Request) { r.Host = "localhost:9999" })
	for _, method := range []string{"create-credential", "web-link"} {
		page.expect("v1/"+method, "", http.StatusForbidden, "does not make")
	}
	page.expect("submit", `{"script": "true", "flags": {"wait": "true"}}`, http.StatusBadRequest, "no field")
	page.expect("submit", `{"script": "true", "dir": "absent"}`, http.StatusOK, "absent: no such file")
	page.expect("submit", `{"script": "`+strings.Repeat("x", 4<<20), http.StatusUnprocessableEntity, "larger than")
	page.expect("v1/schedule", `{"span_s": -1}`, http.StatusBadRequest, "spans")
	page.expect("v1/schedule", `{"first_node": 4000000000, "nodes": 4000000000}`, http.StatusOK, "now_ms")
	page.expect("sign-out", "", http.StatusOK, "")
	page.expect("v1/cluster", "", http.StatusUnauthorized, "")
}

func TestThePageHasOnlyItsUsersRights(t *testing.T) {
	t.Parallel()
	c := clustertest.Start(t)
	owner, other, root := linkFrom(t, c.As("nobody")).signIn(), linkFrom(t, c.As("daemon")).signIn(), linkFrom(t, c).signIn()
	owner.expect("submit", `{"script": "#!/bin/sh\nseq 100000; echo I am $(id -un)", "flags": {"output": "own.out"}}`, http.StatusOK, `"job":1`)
	c.Run("ballast", "wait", "1")
	const first = `{"job": "1"}`
	if tail := owner.expect("output", first, http.StatusOK, "I am nobody"); len(tail) > 400<<10 {
		t.Errorf("the end of the output has %d bytes", len(tail))
	}
	other.expect("output", first, http.StatusOK, "only to its owner")
	root.expect("output", first, http.StatusOK, "only to its owner")
	other.expect("v1/control", `{"selection": {"jobs": [{"job": 1}]}, "cancel": {}}`, http.StatusForbidden, "belongs to nobody")
	other.expect("v1/admin", `{"set_nodes": {"names": ["any"]}}`, http.StatusForbidden, "admin")

	output, private := filepath.Join(c.Work, "own.out"), c.Write("private", "for root alone")
	noError(t, os.Chmod(private, 0o640))
	noError(t, os.Remove(output))
	noError(t, os.Symlink(private, output))
	noError(t, os.Lchown(output, 65534, 65534))
	owner.expect("output", first, http.StatusOK, "permission denied")
	noError(t, os.Remove(output))
	noError(t, syscall.Mkfifo(output, 0o666))
	owner.expect("output", first, http.StatusOK, "not a file")
}
