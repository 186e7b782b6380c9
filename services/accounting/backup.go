package accounting

import (
	"github.com/ballast-sched/ballast/pkg/backup"
	"github.com/ballast-sched/ballast/services/accounting/internal/store"
)

// OpenDatabase returns the service's database, to back up or restore.
func OpenDatabase(config Config) (backup.Database, error) {
	return store.Open(config.DatabaseURL, config.Dir)
}
