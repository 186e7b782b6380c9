package bus_test

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/ballast-sched/ballast/pkg/api"
	"github.com/ballast-sched/ballast/pkg/bus"
	"github.com/ballast-sched/ballast/pkg/bus/bustest"
	"github.com/ballast-sched/ballast/pkg/bus/embedded"
	"github.com/ballast-sched/ballast/pkg/pb"
)

func FuzzANameIsOnePartOfASubject(f *testing.F) {
	for _, name := range []string{"ann", "j.doe", "a b", "*", ">", "50%2E", "zoë\r\n"} {
		f.Add(name)
	}
	f.Fuzz(func(t *testing.T, name string) {
		subject := bus.API(bus.Name(name), "jobs")
		if strings.Count(string(subject), ".") != 3 || strings.ContainsAny(string(subject), "*> \t\r\n") || subject.Owner() != name {
			t.Errorf("%q gives %q, of %q", name, subject, subject.Owner())
		}
	})
}

func TestCalls(t *testing.T) {
	conn := bustest.Start(t)()
	if _, err := bus.CallAs(t.Context(), conn, "ann", api.Cluster, &pb.ClusterRequest{}); pb.AsError(err).GetCode() != pb.Unavailable {
		t.Errorf("with nobody serving: %v", err)
	}
	err := bus.Serve(t.Context(), conn, api.Cluster, func(_ context.Context, user string, _ *pb.ClusterRequest) (*pb.ClusterResponse, error) {
		if user == "bob" {
			return nil, pb.Denied.Errorf("not bob")
		}
		return &pb.ClusterResponse{Caller: user}, nil
	})
	if err != nil {
		t.Fatal(err)
	}
	if response, err := bus.CallAs(t.Context(), conn, "j.doe", api.Cluster, &pb.ClusterRequest{}); response.GetCaller() != "j.doe" {
		t.Errorf("got %v, %v", response, err)
	}
	if _, err := bus.CallAs(t.Context(), conn, "bob", api.Cluster, &pb.ClusterRequest{}); pb.AsError(err).GetCode() != pb.Denied || err.Error() != "not bob" {
		t.Errorf("the service's error came back as %v", err)
	}
	for body, want := range map[string]string{`{}`: `"ann"`, `{"caller":`: "ERROR_CODE_INVALID"} {
		if answer, err := conn.Request("ballast.api.ann.cluster", []byte(body), time.Minute); err != nil || !strings.Contains(string(answer.Data), want) {
			t.Errorf("JSON %s: got %v, %v", body, answer, err)
		}
	}
}

func TestTheEmbeddedBusNeedsCredentialsAndKeepsItsAddress(t *testing.T) {
	dir := t.TempDir()
	var urls []string
	for range 2 {
		server, err := embedded.Start(t.Context(), dir)
		if err != nil {
			t.Fatal(err)
		}
		if conn, err := nats.Connect(server.URL()); err == nil {
			conn.Close()
			t.Error("joined without credentials")
		}
		urls = append(urls, server.URL())
		server.Stop()
	}
	if urls[0] != urls[1] || !strings.Contains(urls[0], "//127.0.0.1:") {
		t.Errorf("addresses: %v", urls)
	}
}
