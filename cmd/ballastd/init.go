package main

import (
	"bytes"
	"crypto/tls"
	_ "embed"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"text/template"
	"time"

	"github.com/google/renameio/v2"
	"github.com/spf13/cobra"

	"github.com/ballast-sched/ballast/pkg/bus"
	"github.com/ballast-sched/ballast/pkg/bus/embedded"
	"github.com/ballast-sched/ballast/pkg/credentials"
)

//go:embed init_nats.conf
var natsConfig string

const (
	certifierFile   = "authority.pem"
	certificateFile = "config/server.pem"
	reporterFile    = "config/server.creds"

	defaultBusPort = 4222
	// routePortOffset gives NATS's usual 6222 for its usual 4222.
	routePortOffset     = 2000
	certificateLifetime = 2 * 365 * 24 * time.Hour
)

type address struct {
	host string
	port uint16
}

func parseAddress(text string) (address, error) {
	parsed, err := url.Parse("//" + strings.TrimSpace(text))
	port := uint64(defaultBusPort)
	if err == nil && parsed.Port() != "" {
		port, err = strconv.ParseUint(parsed.Port(), 10, 16)
	}
	if err != nil || port == 0 || parsed.Host != strings.TrimSpace(text) || parsed.Hostname() == "" || strings.ContainsAny(parsed.Hostname(), "\"'$*;<>") {
		return address{}, fmt.Errorf("%q is not an address: write HOST or HOST:PORT", text)
	}
	return address{strings.ToLower(parsed.Hostname()), uint16(port)}, nil
}

func (a address) String() string { return net.JoinHostPort(a.host, strconv.Itoa(int(a.port))) }

// Listen is every interface, unless the host is given by an address of its own or is this machine alone.
func (a address) Listen() string {
	if net.ParseIP(a.host) == nil && a.host != "localhost" {
		a.host = "0.0.0.0"
	}
	return a.String()
}

// busServer is what the template describes.
type busServer struct {
	Name            string
	Clients, Routes address
	Peers           []address
	MaxPayload      int
	Trust           credentials.Trust
}

func planBus(clients, routes []string) ([]busServer, error) {
	if len(clients) == 0 || len(clients) == 2 {
		return nil, errors.New("give --bus three hosts or more, or one for a bus with no standby: two cannot outvote a failure")
	}
	if len(routes) > 0 && len(routes) != len(clients) {
		return nil, errors.New("give --routes one address for each of --bus")
	}
	servers := make([]busServer, len(clients))
	var peers, taken []address
	for i := range servers {
		own, err := parseAddress(clients[i])
		route := address{own.host, own.port + routePortOffset}
		if err == nil && len(routes) > 0 {
			route, err = parseAddress(routes[i])
		} else if err == nil && route.port < own.port {
			err = fmt.Errorf("port %d leaves none %d above it for the other servers to use: give --routes", own.port, routePortOffset)
		}
		if err != nil {
			return nil, err
		}
		for _, next := range []address{own, route} {
			if slices.Contains(taken, next) {
				return nil, fmt.Errorf("%s would be used twice: give each server its own host or port", next)
			}
			taken = append(taken, next)
		}
		servers[i], peers = busServer{Name: fmt.Sprint("bus", i+1), Clients: own, Routes: route, MaxPayload: bus.MaxPayload}, append(peers, route)
	}
	for i := range servers {
		servers[i].Peers = slices.Delete(slices.Clone(peers), i, i+1)
	}
	return servers, nil
}

func initCommand() *cobra.Command {
	var dir string
	var clients, routes []string
	command := &cobra.Command{
		Use: "init", Short: "Write the keys, certificates and bus settings of a cluster on many machines", Args: cobra.NoArgs,
		Example: "  ballastd init --dir site --bus ctl1,ctl2,ctl3",
		RunE: func(*cobra.Command, []string) error {
			servers, err := planBus(clients, routes)
			if err != nil {
				return err
			}
			if err := initialise(filepath.Clean(dir), servers); err != nil {
				return err
			}
			for _, server := range servers {
				fmt.Printf("%s: copy to %s, and run `ballastd bus --dir` on it\n", filepath.Join(dir, server.Name), server.Clients.host)
			}
			fmt.Printf("%s: copy to each host of a service, as its --dir; only submit needs %s\n", filepath.Join(dir, "services"), credentials.KeyFile)
			fmt.Printf("%s: keep it off the cluster, for `ballastd renew`\n", filepath.Join(dir, certifierFile))
			return nil
		},
	}
	command.Flags().StringVar(&dir, "dir", "ballast-cluster", "the directory to write, which must be new or empty")
	command.Flags().StringSliceVar(&clients, "bus", nil, "the bus's servers, as the other hosts reach them: `HOST[:PORT],...` (default port 4222)")
	command.Flags().StringSliceVar(&routes, "routes", nil, "where each is reached by its peers: `HOST:PORT,...` (default: its host, 2000 ports up)")
	return command
}

// initialise writes the whole directory or none of it, and never over a cluster's keys.
func initialise(dir string, servers []busServer) error {
	if held, _ := os.ReadDir(dir); len(held) > 0 {
		return fmt.Errorf("%s is not empty, and may hold a cluster's keys: give another --dir", dir)
	}
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	err := writeCluster(dir, servers)
	if err != nil {
		written, _ := os.ReadDir(dir) // what cannot be listed cannot be removed
		for _, entry := range written {
			err = errors.Join(err, os.RemoveAll(filepath.Join(dir, entry.Name())))
		}
	}
	return err
}

func writeCluster(dir string, servers []busServer) error {
	services := place(filepath.Join(dir, "services"))
	if err := services.create(); err != nil {
		return err
	}
	authority, err := credentials.Create(services.path(credentials.KeyFile))
	if err != nil {
		return err
	}
	trust, trustErr := authority.Trust()
	file, fileErr := authority.Services()
	serverFile, serverErr := authority.BusServer()
	certifierPEM, certifierErr := credentials.NewCertifier()
	certifier, err := tls.X509KeyPair(certifierPEM, certifierPEM)
	if err := errors.Join(trustErr, fileErr, serverErr, certifierErr, err); err != nil {
		return err
	}
	var urls []string
	for _, server := range servers {
		server.Trust, urls = trust, append(urls, "tls://"+server.Clients.String())
		if err := server.write(filepath.Join(dir, server.Name), &certifier, serverFile); err != nil {
			return err
		}
	}
	access := bus.Access{URL: strings.Join(urls, ","), Credentials: append(file, credentials.CertificatePEM(certifier.Leaf.Raw)...)}
	return errors.Join(access.Write(string(services)), renameio.WriteFile(filepath.Join(dir, certifierFile), certifierPEM, 0o600))
}

func (s busServer) write(dir string, certifier *tls.Certificate, credentialsFile []byte) error {
	var config bytes.Buffer
	certificate, err := credentials.ServerCertificate(certifier, slices.Compact([]string{s.Clients.host, s.Routes.host}), certificateLifetime)
	err = errors.Join(err, template.Must(template.New("").Parse(natsConfig)).Execute(&config, s), os.MkdirAll(filepath.Join(dir, "config"), 0o700))
	if err != nil {
		return err
	}
	return errors.Join(
		renameio.WriteFile(filepath.Join(dir, embedded.ConfigFile), config.Bytes(), 0o600),
		renameio.WriteFile(filepath.Join(dir, certificateFile), certificate, 0o600),
		renameio.WriteFile(filepath.Join(dir, reporterFile), credentialsFile, 0o600),
		renameio.WriteFile(filepath.Join(dir, "config/ca.pem"), credentials.CertificatePEM(certifier.Leaf.Raw), 0o600),
	)
}

func renewCommand() *cobra.Command {
	var dir string
	var valid time.Duration
	command := &cobra.Command{
		Use: "renew", Short: "Write new certificates for the bus's servers; nothing has to stop", Args: cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error { return renew(dir, valid) },
	}
	command.Flags().StringVar(&dir, "dir", "ballast-cluster", "the directory that init wrote")
	command.Flags().DurationVar(&valid, "valid", certificateLifetime, "how long they last")
	return command
}

func loadPair(path string) (tls.Certificate, error) { return tls.LoadX509KeyPair(path, path) }

func renew(dir string, valid time.Duration) error {
	if valid < time.Hour {
		return errors.New("--valid must be an hour or more")
	}
	certifier, err := loadPair(filepath.Join(dir, certifierFile))
	if err != nil {
		return fmt.Errorf("%w: give the --dir that `ballastd init` wrote", err)
	}
	servers, err := fs.Glob(os.DirFS(dir), "*/"+certificateFile)
	if err != nil || len(servers) == 0 {
		return fmt.Errorf("%s holds no bus server's directory: copy their config directories back", dir)
	}
	for _, server := range servers {
		path := filepath.Join(dir, server)
		old, err := loadPair(path)
		if err != nil {
			return fmt.Errorf("%s: %w", path, err)
		}
		hosts := credentials.Hosts(old.Leaf)
		renewed, err := credentials.ServerCertificate(&certifier, hosts, valid)
		if err == nil {
			err = renameio.WriteFile(path, renewed, 0o600)
		}
		if err != nil {
			return err
		}
		fmt.Printf("%s: copy to %s; the server takes it up within a minute, or at once on SIGHUP\n", path, hosts[0])
	}
	return nil
}
