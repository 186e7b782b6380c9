package main

import (
	"errors"
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"syscall"
)

const (
	// maxNodes leaves room in the subnet for the other hosts.
	maxNodes = 200
	subnet   = "10.77.0."
	// nowhere is a hardware address that no host has.
	nowhere = "02:00:00:00:00:00"
)

// network is a bridge with a network namespace for each host.
type network struct{ hosts []string }

func newNetwork() (*network, error) {
	// The first gives process ids as this namespace sees them; the second keeps the hosts' names to this run.
	if err := errors.Join(syscall.Mount("proc", "/proc", "proc", 0, ""), disk{"/run/netns", mib}.mount()); err != nil {
		return nil, err
	}
	return &network{}, ip("", "link set lo up", "link add switch type bridge", "address add "+subnet+"254/24 dev switch", "link set switch up")
}

// ip runs commands on a host, or beside the bridge.
func ip(host string, commands ...string) error {
	command := exec.Command("ip", "-batch", "-")
	if host != "" {
		command.Args = slices.Insert(command.Args, 1, "-netns", host)
	}
	command.Stdin = strings.NewReader(strings.Join(commands, "\n") + "\n")
	if output, err := command.CombinedOutput(); err != nil {
		return fmt.Errorf("ip %q: %w: %s", commands, err, output)
	}
	return nil
}

// address is the host's from the first time that it is asked for.
func (n *network) address(host string) string {
	if !slices.Contains(n.hosts, host) {
		n.hosts = append(n.hosts, host)
	}
	return fmt.Sprint(subnet, slices.Index(n.hosts, host)+1)
}

// plugIn makes a host, and returns the words that run a command on it.
func (n *network) plugIn(host string) ([]string, error) {
	err := ip("", "netns add "+host, fmt.Sprintf("link add %s type veth peer name eth0 netns %[1]s", host), "link set "+host+" master switch up")
	if err == nil {
		err = ip(host, "link set lo up", "address add "+n.address(host)+"/24 dev eth0", "link set eth0 up")
	}
	return []string{"nsenter", "--net=/run/netns/" + host}, err
}

// cut loses all that some hosts send to others. As with a broken cable, neither end is told.
func (n *network) cut(from, to []string) (err error) {
	var commands []string
	for _, host := range to {
		commands = append(commands, "neighbour replace "+n.address(host)+" lladdr "+nowhere+" nud permanent dev eth0")
	}
	for _, host := range from {
		err = errors.Join(err, ip(host, commands...))
	}
	return err
}

func (n *network) mend() (err error) {
	for _, host := range n.hosts {
		err = errors.Join(err, ip(host, "neighbour flush dev eth0 nud permanent"))
	}
	return err
}

func (n *network) others(hosts []string) []string {
	return slices.DeleteFunc(slices.Clone(n.hosts), func(host string) bool { return slices.Contains(hosts, host) })
}
