package web

import (
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ballast-sched/ballast/pkg/pb"
)

func secretFor(t *testing.T, site *Site, user string) string {
	t.Helper()
	link, err := site.Link(user, &pb.WebLinkRequest{})
	if err != nil {
		t.Fatal(err)
	}
	return strings.TrimPrefix(link, "/#sign-in=")
}

func TestLinksAndSessionsExpire(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		site := &Site{}
		late, token := secretFor(t, site, "ann"), site.passes.redeem(secretFor(t, site, "ann"))
		time.Sleep(LinkLife)
		if site.passes.redeem(late) != "" || site.passes.session(token) == nil {
			t.Error("a link must be dead by now, and a session alive")
		}
		time.Sleep(sessionLife)
		if site.passes.session(token) != nil {
			t.Error("the session never ends")
		}
	})
}

func TestManyLinksPushOutOnlyTheirUsersOldestLinks(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		site := &Site{}
		others, token := secretFor(t, site, "bob"), site.passes.redeem(secretFor(t, site, "ann"))
		var links []string
		for range 100 {
			time.Sleep(time.Second)
			links = append(links, secretFor(t, site, "ann"))
		}
		if kept := len(site.passes.byHash); kept != passesPerUser+2 {
			t.Errorf("%d passes are kept", kept)
		}
		if site.passes.redeem(others) == "" || site.passes.session(token) == nil || site.passes.redeem(links[100-passesPerUser]) == "" {
			t.Error("a pass was pushed out of its turn")
		}
	})
}
