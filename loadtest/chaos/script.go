package main

import (
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"strings"
	"syscall"
	"time"
)

const (
	// leadIn gets a fault's jobs flowing before it strikes.
	leadIn                      = time.Second
	shortestFault, longestFault = 3 * time.Second, 9 * time.Second
)

// A choice names hosts by the part that they play just now. pick settles what is left to chance.
type choice func(ctx context.Context, s *site, pick int) ([]string, error)

// A harm lasts until its result is called. What has died is started again afterwards.
type harm func(s *site, hosts []string) (heal func() error, err error)

type fault struct {
	name    string
	harm    harm
	victims choice
}

func faults() []fault {
	var all []fault
	add := func(verb string, do harm, whom ...string) {
		for _, name := range whom {
			all = append(all, fault{verb + "-" + name, do, choose(name)})
		}
	}
	each := []string{"dispatcher", "scheduler", "submit", "gateway", "accounting", "notifier", "node", "leader", "follower", database}
	add("kill", kill, append(each, "all-bus", "everything")...)
	add("pause", pause, each...)
	add("cut", partition, "dispatcher", "scheduler", "node", "leader", database, "minority")
	add("mute", mute, "dispatcher")
	add("fill", fillDisks, "leader", "all-bus", database, "last-node")
	return all
}

func choose(name string) choice {
	return func(ctx context.Context, s *site, pick int) ([]string, error) {
		named := func(prefix string) []string {
			return slices.DeleteFunc(slices.Clone(s.hosts), func(host string) bool { return !strings.HasPrefix(host, prefix) })
		}
		one := func(hosts []string) string { return hosts[pick%len(hosts)] }
		leader, err := s.cluster.LogLeader(ctx)
		for ; err != nil && ctx.Err() == nil; leader, err = s.cluster.LogLeader(ctx) {
			sleep(ctx, 100*time.Millisecond) // a busy copy is a moment behind
		}
		dispatcher := s.cluster.ActiveDispatcher()
		if err != nil || dispatcher == nil {
			return nil, errors.Join(errors.New("found no leader"), err)
		}
		switch name {
		case "everything":
			return s.hosts, nil
		case "all-bus":
			return named("bus"), nil
		case "last-node": // always the same, since a node that cannot write its journal is drained
			return named("node")[*nodes-1:], nil
		case "dispatcher":
			return []string{dispatcher.Name}, nil
		case "leader":
			return []string{leader.Name}, nil
		case "follower":
			return []string{one(slices.DeleteFunc(named("bus"), func(host string) bool { return host == leader.Name }))}, nil
		case "minority": // all that a second cluster would need, but for a quorum
			return []string{leader.Name, dispatcher.Name, one(named("scheduler")), one(named("submit")), one(named("node"))}, nil
		}
		return []string{one(named(name))}, nil
	}
}

func (s *site) signal(hosts []string, signal syscall.Signal) {
	for _, host := range hosts {
		s.servers[host].Signal(signal)
	}
}

func kill(s *site, hosts []string) (func() error, error) {
	s.signal(hosts, syscall.SIGKILL)
	return func() error { return nil }, nil
}

func pause(s *site, hosts []string) (func() error, error) {
	s.signal(hosts, syscall.SIGSTOP)
	return func() error { s.signal(hosts, syscall.SIGCONT); return nil }, nil
}

func partition(s *site, hosts []string) (func() error, error) {
	return s.mend, errors.Join(s.cut(hosts, s.others(hosts)), s.cut(s.others(hosts), hosts))
}

// mute leaves hosts hearing, and unheard.
func mute(s *site, hosts []string) (func() error, error) {
	return s.mend, s.cut(hosts, s.others(hosts))
}

func fillDisks(s *site, hosts []string) (func() error, error) {
	each := func(do func(disk) error) (err error) {
		for _, host := range hosts {
			err = errors.Join(err, do(s.disks[host]))
		}
		return err
	}
	return func() error { return each(func(d disk) error { return d.resize(d.bytes) }) }, each(disk.fill)
}

// act is one line of the script.
type act struct {
	fault
	pick   int
	length time.Duration
}

func writeScript(random *rand.Rand, faults []fault, rounds int) (script []act) {
	for range rounds {
		for _, i := range random.Perm(len(faults)) {
			script = append(script, act{faults[i], random.Int(), shortestFault + time.Duration(random.Int64N(int64(longestFault-shortestFault)))})
		}
	}
	return script
}

func (a act) perform(ctx context.Context, s *site) (victims []string, err error) {
	choosing, cancel := context.WithTimeout(ctx, *patience)
	defer cancel()
	if victims, err = a.victims(choosing, s, a.pick); err != nil {
		return nil, err
	}
	heal, err := a.harm(s, victims)
	if err != nil {
		return victims, err
	}
	sleep(ctx, a.length)
	return victims, heal()
}
