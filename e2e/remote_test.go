package e2e

import (
	"crypto/tls"
	"crypto/x509"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/ballast-sched/ballast/pkg/clustertest"
	"github.com/ballast-sched/ballast/pkg/credentials"
	"github.com/ballast-sched/ballast/pkg/replicated"
)

func TestATokenActsAsItsUserOverHTTPS(t *testing.T) {
	t.Parallel()
	c := clustertest.New(t)
	authority, err := credentials.NewCertifier()
	noError(t, err)
	certifier, err := tls.X509KeyPair(authority, authority)
	noError(t, err)
	certificate, err := credentials.ServerCertificate(&certifier, []string{"127.0.0.1"}, time.Hour)
	noError(t, err)
	addresses, err := replicated.FreeAddresses(t.Context(), 1)
	noError(t, err)
	c.Env = []string{"BALLAST_HTTPS_ADDRESS=" + addresses[0]}
	c.Refused("BALLAST_HTTPS_CERTIFICATE", "ballastd", "up", "--dir", c.Dir)
	file := c.Write("server.pem", string(certificate))
	c.Env = append(c.Env, "BALLAST_HTTPS_CERTIFICATE="+file, "BALLAST_HTTPS_KEY="+file)
	c.Up()

	roots := x509.NewCertPool()
	roots.AddCert(certifier.Leaf)
	caller := &http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}}}
	expect := func(token, method, body string, status int, want string) {
		t.Helper()
		request, err := http.NewRequestWithContext(t.Context(), http.MethodPost, "https://"+addresses[0]+"/v1/"+method, strings.NewReader(body))
		noError(t, err)
		request.Header.Set("Authorization", "Bearer "+token)
		response, err := caller.Do(request)
		noError(t, err)
		defer response.Body.Close()
		if answer, _ := io.ReadAll(response.Body); response.StatusCode != status || !strings.Contains(string(answer), want) {
			t.Errorf("%s: want %d and %s, got %s: %s", method, status, want, response.Status, answer)
		}
	}
	token := strings.TrimSpace(c.Run("ballast", "credentials", "create", "ann", "--http"))
	id, _, _ := strings.Cut(token, ".")
	expect(token, "submit", heldJob, http.StatusOK, `"1"`)
	expect(token, "query", `{"mine": true}`, http.StatusOK, `"ann"`)
	expect(token, "create-credential", "", http.StatusForbidden, "login host")
	for _, wrong := range []string{"", id, id + ".guess", token + "x"} {
		expect(wrong, "cluster", "", http.StatusUnauthorized, "ballast credentials")
	}
	c.Run("ballast", "credentials", "revoke", id)
	expect(token, "cluster", "", http.StatusUnauthorized, "revoked")

	link := linkFrom(t, c)
	if link.client = caller; link.origin != "https://"+addresses[0] {
		t.Fatalf("the web page is at %s", link.origin)
	}
	link.signIn().expect("v1/cluster", "", http.StatusOK, "caller")
}

func TestOneUsersFloodIsRefusedAndAnotherIsServed(t *testing.T) {
	t.Parallel()
	c := clustertest.New(t)
	c.Env = []string{"BALLAST_USER_RATE=20"}
	c.Up()
	ann, bob := onBus(t, c, c.Credentials("ann")), onBus(t, c, c.Credentials("bob"))
	answers, err := ann.SubscribeSync(ann.NewInbox())
	noError(t, err)
	const flood = 2000
	for range flood {
		noError(t, ann.PublishRequest("ballast.api.ann.cluster", answers.Subject, nil))
	}
	refused := 0
	for range flood {
		answer, err := answers.NextMsg(clustertest.Patience)
		noError(t, err)
		if strings.Contains(string(answer.Data), "more than 20 requests a second") {
			refused++
		}
	}
	if refused == 0 || refused > flood-20 {
		t.Errorf("%d of %d were refused", refused, flood)
	}
	bob.expect("ballast.api.bob.cluster", "", `"caller":"bob"`)
}
