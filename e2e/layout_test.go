package e2e

import (
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"github.com/ballast-sched/ballast/pkg/clustertest"
)

const modulePrefix = "github.com/ballast-sched/ballast/"

// importsOf maps each package to what a field of `go list` says it imports. Ballast's own go by their directories.
func importsOf(t *testing.T, field string) map[string][]string {
	t.Helper()
	list := exec.Command("go", "list", "-f", `{{.ImportPath}} {{join .`+field+` " "}}`, "./...")
	list.Dir = clustertest.Root
	output, err := list.Output()
	if err != nil {
		t.Fatal(err)
	}
	imports := map[string][]string{}
	for line := range strings.Lines(strings.ReplaceAll(string(output), modulePrefix, "")) {
		paths := strings.Fields(line)
		imports[paths[0]] = paths[1:]
	}
	return imports
}

func TestTheLayoutsImportRules(t *testing.T) {
	t.Parallel()
	const pureCore = `^pkg/(state|rules|admission|matcher|fairshare|limits|accounts|policy|jobfile|listing|pattern|reason)(/|$)`
	direct, linked := importsOf(t, "Imports"), importsOf(t, "Deps")
	for _, rule := range []struct {
		why, importer, forbidden string
		imports                  map[string][]string
	}{
		{"what is shared depends on no service or command", `^pkg/`, `^(services|cmd)/`, linked},
		{"the commands link no server, database or telemetry", `^cmd/ballast$`, `^services/|nats-io|opentelemetry|^database/sql$|sqlite|pgx|grpc`, linked},
		{"the pure core does no I/O", pureCore, `^(os|os/exec|net|net/http|syscall|log/slog|pkg/(bus|joblog|client|users))$`, direct},
	} {
		importer, forbidden := regexp.MustCompile(rule.importer), regexp.MustCompile(rule.forbidden)
		for pkg, imports := range rule.imports {
			for _, imported := range imports {
				onlyForExpand := pkg == "pkg/jobfile/moab" && imported == "os"
				if importer.MatchString(pkg) && forbidden.MatchString(imported) && !onlyForExpand {
					t.Errorf("%s imports %s: %s", pkg, imported, rule.why)
				}
			}
		}
	}
	service := regexp.MustCompile(`^services/[^/]+`)
	for pkg, imports := range linked {
		for _, imported := range imports {
			if own, other := service.FindString(pkg), service.FindString(imported); own != "" && other != "" && own != other {
				t.Errorf("%s imports %s: services talk only over the bus", pkg, imported)
			}
		}
	}
}
