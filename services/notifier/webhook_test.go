package notifier

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"

	"github.com/ballast-sched/ballast/pkg/api"
	"github.com/ballast-sched/ballast/pkg/pb"
	"github.com/ballast-sched/ballast/services/notifier/internal/webhook"
)

const secret = "whsec_dGhpcyBzZWNyZXQgaXMgZm9yIHRlc3RzIG9ubHku"

func hooksFile(t *testing.T, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "webhooks.toml")
	must(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

func TestWebhooksAreSignedRetriedAndIndependent(t *testing.T) {
	t.Parallel()
	verifier, err := standardwebhooks.NewWebhook(secret)
	must(t, err)
	var mutex sync.Mutex
	var taken, ids []string
	failures := []int{http.StatusServiceUnavailable, http.StatusTooManyRequests}
	receiver := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		mutex.Lock()
		defer mutex.Unlock()
		body, _ := io.ReadAll(request.Body) // the signature covers it
		event := &pb.CloudEvent{}
		if verifier.Verify(body, request.Header) != nil || api.Unmarshal("", body, event) != nil {
			t.Errorf("a call that is not a signed event: %v %s", request.Header, body)
		}
		switch request.URL.Path {
		case "/down":
			w.WriteHeader(http.StatusBadGateway)
		case "/moved":
			http.Redirect(w, request, "/ok", http.StatusTemporaryRedirect)
		default:
			if ids = append(ids, request.Header.Get("webhook-id")); len(ids) <= len(failures) {
				w.WriteHeader(failures[len(ids)-1])
			} else {
				taken = append(taken, event.GetType()+" "+event.GetSubject())
			}
		}
	}))
	t.Cleanup(receiver.Close)
	r := newRig(t)
	var file strings.Builder
	for name, more := range map[string]string{"ok": `types = ["step"]`, "down": "", "moved": "", "others": `users = ["bob"]`} {
		fmt.Fprintf(&file, "[%s]\nurl = %q\nsecret = %q\n%s\n", name, receiver.URL+"/"+name+"?token=hidden", secret, more)
	}
	r.config.Webhooks = hooksFile(t, file.String())
	r.start()
	r.runJobs(2, nil)
	r.eventually("the calls are made", func() bool {
		mutex.Lock()
		defer mutex.Unlock()
		listed := r.outbox()
		return len(taken) >= 4 && len(listed.GetUndelivered()) == 2 && listed.GetDestinations()[0].GetError() != ""
	})

	mutex.Lock()
	defer mutex.Unlock()
	want := []string{"ballast.step.started 1.0", "ballast.step.ended 1.0", "ballast.step.started 2.0", "ballast.step.ended 2.0"}
	if !slices.Equal(taken, want) || len(slices.Compact(ids)) != len(want) {
		t.Errorf("got %q with the ids %q", taken, ids)
	}
	listed := r.outbox()
	if listed.GetDestinations()[0].GetWaiting() != 2 || listed.GetUndelivered()[0].GetDestination() != "moved" || strings.Contains(listed.String(), "hidden") {
		t.Errorf("the outbox: %v", listed)
	}
}

func TestAWebhookFileIsReadAsSavedOrRefusedWithItsFault(t *testing.T) {
	good := fmt.Sprintf("[portal]\nurl = \"http://127.0.0.1/hook\"\nsecret = %q\n", secret)
	if hooks, err := webhook.Load(hooksFile(t, "\uFEFF"+strings.ReplaceAll(good, "\n", "\r\n\r\n"))); err != nil || len(hooks) != 1 {
		t.Errorf("with a BOM and CRLF: %v, %v", hooks, err)
	}
	for want, text := range map[string]string{
		":4: there is no setting portal.type": good + `type = "job"`,
		"webhooks.toml:3":                     strings.TrimSuffix(good, "\"\n"),
		"no type of event":                    good + `types = ["job.done"]`,
		"not a web address":                   strings.Replace(good, "http://", "", 1),
		"24 bytes or more":                    strings.Replace(good, secret, "c2hvcnQ=", 1),
		"a name is":                           strings.Replace(good, "portal", `"a.b"`, 1),
	} {
		if _, err := webhook.Load(hooksFile(t, text)); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), secret) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
