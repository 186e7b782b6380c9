package store

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/cockroachdb/cockroach-go/v2/crdb"

	"github.com/ballast-sched/ballast/pkg/accounts"
	"github.com/ballast-sched/ballast/pkg/joblog"
	"github.com/ballast-sched/ballast/pkg/pb"
)

// ErrOvertaken says that another instance of the service has written in between.
var ErrOvertaken = errors.New("another accounting service has written to the database")

// Changes are the rows that a stretch of the log has produced.
type Changes struct {
	// From is exclusive.
	From, To joblog.Position
	// TimeMs is that of the last event.
	TimeMs   int64
	History  []Record
	Usage    map[UsageKey]*Usage
	Capacity map[accounts.Day]*Capacity
	Ledger   []Entry
	// Checkpoint, if set, is as of To.
	Checkpoint []byte
}

// Record is a row of history.
type Record struct {
	Job                  uint64
	FirstStep, LastStep  uint32
	User                 string
	SubmittedMs, EndedMs int64
	// Steps is a pb.EndedSteps.
	Steps []byte
}

// Entry is a row of a project's ledger.
type Entry struct {
	Account string
	Number  uint64
	Line    *pb.LedgerLine
}

const (
	dayMs = 24 * 60 * 60 * 1000
	// checkpointPart is well within the size that CockroachDB advises for a value.
	checkpointPart = 512 << 10
)

// Write commits changes together with their position, and returns the position of the stored
// checkpoint. Writing the same changes again, after a commit whose outcome is unknown, does nothing.
func (s *Store) Write(ctx context.Context, changes *Changes) (checkpoint joblog.Position, err error) {
	err = s.transact(ctx, func(w *writer) error {
		var at Progress
		if err := w.tx.QueryRowContext(ctx, `SELECT position, checkpoint FROM progress`).Scan(&at.Position, &at.Checkpoint); err != nil {
			return err
		}
		checkpoint = at.Checkpoint
		if at.Position != changes.From {
			if at.Position == changes.To {
				return nil
			}
			return ErrOvertaken
		}
		if changes.Checkpoint != nil {
			checkpoint = changes.To
		}
		w.exec(`UPDATE progress SET position = $1, time_ms = $2, checkpoint = $3`, int64(changes.To), changes.TimeMs, int64(checkpoint))
		w.write(changes)
		return w.err
	})
	return checkpoint, err
}

// transact commits what change does, and starts again whenever the database asks for that.
func (s *Store) transact(ctx context.Context, change func(*writer) error) error {
	ctx = crdb.WithRetryPolicy(ctx, &crdb.ExpBackoffRetryPolicy{RetryLimit: 20, BaseDelay: time.Millisecond, MaxDelay: time.Second})
	// Not crdb.ExecuteTx: it discards the error of the commit, which only CockroachDB makes harmless.
	return crdb.ExecuteCtx(ctx, func(ctx context.Context, _ ...any) error {
		tx, err := s.db.BeginTx(ctx, &sql.TxOptions{Isolation: sql.LevelSerializable})
		if err != nil {
			return err
		}
		defer tx.Rollback() //nolint:errcheck // after a commit there is nothing to roll back
		if err := change(&writer{ctx: ctx, tx: tx}); err != nil {
			return err
		}
		return tx.Commit()
	})
}

// writer does nothing more after its first error.
type writer struct {
	ctx context.Context
	tx  *sql.Tx
	err error
}

func (w *writer) exec(statement string, args ...any) {
	if w.err == nil {
		_, w.err = w.tx.ExecContext(w.ctx, statement, args...)
	}
}

func (w *writer) write(changes *Changes) {
	w.writeHistory(changes.History)
	w.writeUsage(changes)
	var values []any
	for _, row := range changes.Ledger {
		entry := row.Line.GetEntry()
		values = append(values, row.Account, int64(row.Number), row.Line.GetTimeMs(), Storable(row.Line.GetBy()), int64(entry.GetKind()),
			int64(entry.GetMonth()), int64(entry.GetToMonth()), entry.GetAmountUnitMs(), entry.GetNote())
	}
	w.insert("ledger", []string{"account", "number", "time_ms", "approved_by", "kind", "month", "to_month", "amount_unit_ms", "note"}, "", values)
	if changes.Checkpoint != nil {
		w.exec(`DELETE FROM checkpoint`)
		for i, part := range slices.Collect(slices.Chunk(changes.Checkpoint, checkpointPart)) {
			w.exec(`INSERT INTO checkpoint (part, content) VALUES ($1, $2)`, i, part)
		}
	}
}

func (w *writer) writeHistory(records []Record) {
	columns := []string{"job", "first_step", "last_step", "user_name", "submitted_ms", "ended_ms", "steps"}
	values := make([]any, 0, len(columns)*len(records))
	firstJobs := map[int64]uint64{}
	for _, r := range records {
		values = append(values, int64(r.Job), int64(r.FirstStep), int64(r.LastStep), Storable(r.User), r.SubmittedMs, r.EndedMs, r.Steps)
		if day := r.EndedMs / dayMs; firstJobs[day] == 0 || r.Job < firstJobs[day] {
			firstJobs[day] = r.Job
		}
	}
	// After a gap in the log, a step may come twice.
	w.insert("history", columns, "ON CONFLICT DO NOTHING", values)
	for day, job := range firstJobs {
		w.exec(`INSERT INTO endings (day, first_job) VALUES ($1, $2)
			ON CONFLICT (day) DO UPDATE SET first_job = excluded.first_job WHERE excluded.first_job < endings.first_job`, day, int64(job))
	}
}

func (w *writer) writeUsage(changes *Changes) {
	rows := map[UsageKey]*Usage{}
	for key, usage := range changes.Usage {
		key = key.Storable() // one statement may not change a row twice
		if rows[key] == nil {
			rows[key] = &Usage{}
		}
		rows[key].Add(usage)
	}
	var values []any
	for key, usage := range rows {
		values = append(values, int64(key.Day), key.User, key.Account, key.Class, key.Group)
		for _, amount := range usage {
			values = append(values, amount)
		}
	}
	w.add("daily_usage", usageKeyColumns[:], usageColumns[:], values)
	values = values[:0]
	for day, capacity := range changes.Capacity {
		values = append(values, int64(day), capacity.Total, capacity.Used, capacity.Down)
	}
	w.add("daily_capacity", []string{"day"}, []string{"capacity_cpu_ms", "used_cpu_ms", "down_cpu_ms"}, values)
}

// add inserts rows, or adds their amounts to the rows with the same keys.
func (w *writer) add(table string, keys, amounts []string, values []any) {
	sums := make([]string, len(amounts))
	for i, column := range amounts {
		sums[i] = fmt.Sprintf("%s = %s.%[1]s + excluded.%[1]s", column, table)
	}
	w.insert(table, slices.Concat(keys, amounts), fmt.Sprintf("ON CONFLICT (%s) DO UPDATE SET %s", strings.Join(keys, ", "), strings.Join(sums, ", ")), values)
}

// valuesPerInsert saves round trips to a server. More would cost SQLite more in matching arguments to their places.
const valuesPerInsert = 224

// insert takes the values of all rows in one list.
func (w *writer) insert(table string, columns []string, conflict string, values []any) {
	var statement *sql.Stmt // closed with the transaction
	prepared := 0
	for some := range slices.Chunk(values, valuesPerInsert/len(columns)*len(columns)) {
		if len(some) != prepared && w.err == nil {
			prepared = len(some)
			statement, w.err = w.tx.PrepareContext(w.ctx, fmt.Sprintf("INSERT INTO %s (%s) VALUES %s %s",
				table, strings.Join(columns, ", "), placeholders(len(some), len(columns)), conflict))
		}
		if w.err != nil {
			return
		}
		_, w.err = statement.ExecContext(w.ctx, some...)
	}
}

func placeholders(count, perRow int) string {
	text := []byte("($1")
	for i := 1; i < count; i++ {
		separator := ", $"
		if i%perRow == 0 {
			separator = "), ($"
		}
		text = strconv.AppendInt(append(text, separator...), int64(i+1), 10)
	}
	return string(text) + ")"
}
