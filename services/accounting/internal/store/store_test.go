package store

import (
	"bytes"
	"errors"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/ballast-sched/ballast/pkg/databasetest"
	"github.com/ballast-sched/ballast/pkg/joblog"
	"github.com/ballast-sched/ballast/pkg/pb"
)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func open(t *testing.T, url, dir string) *Store {
	t.Helper()
	s, err := Open(url, dir)
	must(t, err)
	t.Cleanup(func() { must(t, s.Close()) })
	_, _, err = s.Load(t.Context())
	must(t, err)
	return s
}

// oneStep counts a step for each position that it covers.
func oneStep(from, to joblog.Position) *Changes {
	return &Changes{
		From: from, To: to, History: []Record{{Job: uint64(to), User: "ann", Steps: []byte{1}}},
		Usage: map[UsageKey]*Usage{{Day: 20270301, User: "ann"}: {Steps: int64(to - from)}},
	}
}

func expectAt(t *testing.T, s *Store, want joblog.Position) {
	t.Helper()
	progress, _, err := s.Load(t.Context())
	must(t, err)
	var steps int64
	must(t, s.Usage(t.Context(), &UsageFilter{LastDay: 99991231}, func(_ UsageKey, usage *Usage) { steps += usage[Steps] }))
	if progress.Position != want || steps != int64(want) {
		t.Errorf("the position is %d with %d steps counted, want %d", progress.Position, steps, want)
	}
}

func write(t *testing.T, s *Store, changes *Changes) {
	t.Helper()
	_, err := s.Write(t.Context(), changes)
	must(t, err)
}

var everywhere = map[string]func(t *testing.T, reopen func() *Store){
	"a repeated write counts once": func(t *testing.T, reopen func() *Store) {
		s := reopen()
		for _, changes := range []*Changes{oneStep(0, 5), oneStep(0, 5), oneStep(5, 7)} {
			write(t, s, changes)
		}
		if _, err := s.Write(t.Context(), oneStep(5, 9)); !errors.Is(err, ErrOvertaken) {
			t.Errorf("a stale writer got %v", err)
		}
		expectAt(t, reopen(), 7)
	},
	"rival writers count everything once": func(t *testing.T, reopen func() *Store) {
		var group sync.WaitGroup
		for stride := range joblog.Position(3) {
			s := reopen()
			group.Go(func() {
				for {
					at, _, err := s.Load(t.Context())
					if err == nil && at.Position < 40 {
						_, err = s.Write(t.Context(), oneStep(at.Position, min(at.Position+stride+1, 40)))
					}
					if err != nil && !errors.Is(err, ErrOvertaken) {
						t.Error(err)
					}
					if at.Position == 40 || t.Failed() {
						return
					}
				}
			})
		}
		group.Wait()
		expectAt(t, reopen(), 40)
	},
	"a large checkpoint replaces the last": func(t *testing.T, reopen func() *Store) {
		s := reopen()
		large, smaller := bytes.Repeat([]byte("12345"), 400_000), bytes.Repeat([]byte("678"), 200_000)
		write(t, s, &Changes{To: 1, Checkpoint: large})
		write(t, s, &Changes{From: 1, To: 2, Checkpoint: smaller})
		write(t, s, &Changes{From: 2, To: 3})
		if progress, got, err := s.Load(t.Context()); err != nil || progress != (Progress{Position: 3, Checkpoint: 2}) || !bytes.Equal(got, smaller) {
			t.Errorf("got %v and %d bytes, %v", progress, len(got), err)
		}
	},
	"any name can be stored and found": func(t *testing.T, reopen func() *Store) {
		s, changes := reopen(), &Changes{To: 1, Usage: map[UsageKey]*Usage{}}
		names := []string{"a\x00", "a\xff", "'; DROP TABLE history; --", strings.Repeat("é", 9000), "$1 ?", "007"}
		for _, name := range names {
			changes.Usage[UsageKey{Day: 1, Class: name}] = &Usage{Steps: 1}
		}
		write(t, s, changes)
		found := map[string]int64{}
		must(t, s.Usage(t.Context(), &UsageFilter{LastDay: 1, Classes: names, By: []pb.UsageKey{pb.UsageKey_USAGE_KEY_CLASS}},
			func(key UsageKey, usage *Usage) { found[key.Class] = usage[Steps] }))
		if len(found) != 5 || found["a?"] != 2 || found[names[2]] != 1 || found["007"] != 1 {
			t.Errorf("found %v", found)
		}
	},
	"migrations can be run again": func(t *testing.T, reopen func() *Store) {
		s := reopen()
		write(t, s, oneStep(0, 1))
		_, err := s.db.Exec(`DELETE FROM schema_versions WHERE version_id > 0`)
		must(t, err)
		expectAt(t, reopen(), 1)
	},
	"a newer version is refused": func(t *testing.T, reopen func() *Store) {
		s := reopen()
		_, err := s.db.Exec(`INSERT INTO schema_versions (version_id, is_applied) VALUES (999, TRUE)`)
		must(t, err)
		if _, _, err := s.Load(t.Context()); !errors.Is(err, ErrUnusable) || !strings.Contains(err.Error(), "version 999") {
			t.Errorf("got %v", err)
		}
	},
}

func TestSQLite(t *testing.T) {
	for name, test := range everywhere {
		t.Run(name, func(t *testing.T) {
			dir := t.TempDir() + "/odd ?name#%20"
			test(t, func() *Store { return open(t, "", dir) })
		})
	}
	t.Run("a damaged file is refused", func(t *testing.T) {
		s, err := Open("", t.TempDir())
		must(t, err)
		defer s.Close()
		must(t, os.WriteFile(s.Name, bytes.Repeat([]byte("junk"), 4096), 0o600))
		if _, _, err := s.Load(t.Context()); !errors.Is(err, ErrUnusable) || !strings.Contains(err.Error(), s.Name) {
			t.Errorf("got %v", err)
		}
	})
}

func TestServer(t *testing.T) {
	server := databasetest.Open(t)
	for name, test := range everywhere {
		t.Run(name, func(t *testing.T) {
			url := server.NewDatabase(t)
			test(t, func() *Store { return open(t, url, "") })
		})
	}
}

func TestFailuresOnPostgreSQL(t *testing.T) {
	server := databasetest.Start(t)
	t.Run("a serialisation failure is retried", func(t *testing.T) {
		s := open(t, server.NewDatabase(t), "")
		rival, err := s.db.Begin()
		must(t, err)
		_, err = rival.Exec(`UPDATE progress SET position = position`)
		must(t, err)
		var group sync.WaitGroup
		group.Go(func() {
			if _, err := s.Write(t.Context(), oneStep(0, 1)); err != nil {
				t.Error(err)
			}
		})
		// Once the write waits for the row that it has read, the rival's commit must fail it.
		for waiting := false; !waiting && !t.Failed(); time.Sleep(5 * time.Millisecond) {
			must(t, s.db.QueryRow(`SELECT EXISTS (SELECT FROM pg_locks WHERE NOT granted)`).Scan(&waiting))
		}
		must(t, rival.Commit())
		group.Wait()
		expectAt(t, s, 1)
	})
	for name, c := range map[string]struct {
		atCommit string
		retried  bool
	}{
		"a commit that cannot be serialised is retried": {"RAISE serialization_failure", true},
		"a commit that is refused is an error":          {"RAISE disk_full", false},
		"so is one cut off":                             {"PERFORM pg_terminate_backend(pg_backend_pid())", false},
	} {
		t.Run(name, func(t *testing.T) {
			s := open(t, server.NewDatabase(t), "")
			_, err := s.db.Exec(`CREATE SEQUENCE commits;
				CREATE FUNCTION spoil() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN IF nextval('commits') = 1 THEN ` + c.atCommit + `; END IF; RETURN NULL; END $$;
				CREATE CONSTRAINT TRIGGER spoil AFTER UPDATE ON progress INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION spoil()`)
			must(t, err)
			if _, err := s.Write(t.Context(), oneStep(0, 1)); (err == nil) != c.retried {
				t.Fatalf("the write returned %v", err)
			}
			if !c.retried {
				expectAt(t, s, 0)
				write(t, s, oneStep(0, 1))
			}
			expectAt(t, s, 1)
		})
	}
}

func TestBadURLDoesNotShowItsPassword(t *testing.T) {
	if _, err := Open("mysql://ann:secret@db:port/x", ""); err == nil || strings.Contains(err.Error(), "secret") {
		t.Errorf("got %v", err)
	}
}
