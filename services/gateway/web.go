package gateway

import (
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/ballast-sched/ballast/pkg/api"
	"github.com/ballast-sched/ballast/pkg/bus"
	"github.com/ballast-sched/ballast/pkg/pb"
	"github.com/ballast-sched/ballast/pkg/users"
	"github.com/ballast-sched/ballast/services/gateway/web"
)

// Web is the web page's settings.
type Web struct {
	// Port is on loopback. Without one, a free port is taken when the first link is asked for.
	Port uint16
	// URL is the address at which browsers reach the HTTPS listener. It defaults to this host's name.
	URL string
	// TraceURL is where a job's trace is shown, with {trace} for its id.
	TraceURL string `split_words:"true"`
}

// page is where the web page is served: on the HTTPS listener if there is one, and else on loopback.
type page struct {
	site *web.Site

	mutex sync.Mutex
	// address is empty while nothing listens.
	address string
}

func (g *gateway) preparePage(config Config) error {
	g.page.site = &web.Site{Socket: config.Socket, TraceURL: config.Web.TraceURL, Users: &g.users, Forward: g.forward, Refuse: refuse}
	switch public, err := url.Parse(config.Web.URL); {
	case config.Web.URL != "" && (err != nil || public.Scheme != "https" || public.Host == "" || config.HTTPS.Address == ""):
		return errors.New("BALLAST_WEB_URL must be like https://login.example.org:8443, and needs BALLAST_HTTPS_ADDRESS")
	case config.HTTPS.Address != "":
		g.page.address = strings.TrimSuffix(config.Web.URL, "/")
	case config.Web.Port != 0:
		// At once, so that no other user can take the port first.
		return g.listenForPage(config.Web.Port)
	}
	return nil
}

// pageOverHTTPS returns the page's handler for the HTTPS listener.
func (g *gateway) pageOverHTTPS(configured string, listener net.Listener) (http.Handler, error) {
	host, _, _ := net.SplitHostPort(configured) // it has been listened on
	_, port, err := net.SplitHostPort(listener.Addr().String())
	if host == "" || net.ParseIP(host).IsUnspecified() {
		host, err = os.Hostname()
	}
	if g.page.address == "" {
		g.page.address = "https://" + net.JoinHostPort(host, port)
	}
	return g.page.site.Handler(), err
}

func (g *gateway) listenForPage(port uint16) error {
	listener, err := new(net.ListenConfig).Listen(g.life, "tcp", net.JoinHostPort("127.0.0.1", strconv.Itoa(int(port))))
	if err != nil {
		return fmt.Errorf("the web page (BALLAST_WEB_PORT): %w", err)
	}
	g.page.address = "http://" + listener.Addr().String()
	site := g.page.site.Handler()
	g.serveTCP(listener, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		// A site that points its own name at loopback gets nothing. The port may be a tunnel's.
		if name := (&url.URL{Host: r.Host}).Hostname(); !slices.Contains([]string{"127.0.0.1", "localhost", "::1"}, name) {
			http.Error(w, "This page answers only as 127.0.0.1 or localhost.", http.StatusMisdirectedRequest)
			return
		}
		site.ServeHTTP(w, r)
	}))
	return nil
}

func (g *gateway) webLink(w http.ResponseWriter, r *http.Request, user *users.User) {
	shell := &pb.WebLinkRequest{}
	body, err := readBody(w, r)
	if err == nil {
		err = bus.Decode(contentType(r), body, api.MaxRequestBytes, shell)
	}
	link := &pb.WebLinkResponse{ValidS: int64(web.LinkLife / time.Second)}
	if err == nil {
		link.Url, err = g.linkFor(user, shell)
	}
	if err == nil {
		body, err = api.Marshal(contentType(r), link)
	}
	if err != nil {
		refuse(w, r, err)
		return
	}
	respond(w, r, http.StatusOK, body)
}

func (g *gateway) linkFor(user *users.User, shell *pb.WebLinkRequest) (string, error) {
	if g.node != "" {
		return "", pb.Denied.Errorf("a compute node serves no web page: ask for the link on a login host")
	}
	g.page.mutex.Lock()
	defer g.page.mutex.Unlock()
	if g.page.address == "" {
		if err := g.listenForPage(0); err != nil {
			return "", err
		}
	}
	link, err := g.page.site.Link(user.Name, shell)
	return g.page.address + link, err
}
