// Package store is accounting's database: SQLite, PostgreSQL or CockroachDB, through one set of SQL.
package store

import (
	"context"
	"database/sql"
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/stdlib"
	"github.com/pressly/goose/v3"
	"modernc.org/sqlite"
	sqlitecodes "modernc.org/sqlite/lib"

	"github.com/ballast-sched/ballast/pkg/joblog"
)

//go:embed migrations/*.sql
var migrations embed.FS

// ErrUnusable marks a database that trying again will not make readable.
var ErrUnusable = errors.New("the accounting database cannot be used")

// Store is a handle on the database. It connects when first used, and again whenever it must.
type Store struct {
	// Name says which database this is, without its password.
	Name    string
	db      *sql.DB
	dialect goose.Dialect
}

// Open returns the database at a URL or, with none, the SQLite file under dir.
func Open(databaseURL, dir string) (*Store, error) {
	open := openServer
	if databaseURL == "" {
		open, databaseURL = openFile, filepath.Join(dir, "accounting", "history.db")
	}
	s, err := open(databaseURL)
	if err != nil {
		return nil, err
	}
	s.db.SetMaxOpenConns(8)
	s.db.SetConnMaxIdleTime(time.Minute)
	return s, nil
}

func openFile(path string) (*Store, error) {
	path, err := filepath.Abs(path)
	if err == nil {
		err = os.MkdirAll(filepath.Dir(path), 0o700)
	}
	if err != nil {
		return nil, err
	}
	// Commits are synced because the log is trimmed on the strength of them.
	source := url.URL{Scheme: "file", Path: path, RawQuery: url.Values{
		"_pragma": {"busy_timeout(10000)", "journal_mode(WAL)", "synchronous(FULL)"}, "_txlock": {"immediate"},
	}.Encode()}
	db, err := sql.Open("sqlite", source.String())
	return &Store{Name: path, db: db, dialect: goose.DialectSQLite3}, err
}

func openServer(databaseURL string) (*Store, error) {
	config, err := pgx.ParseConfig(databaseURL)
	if err != nil { // its text may quote the password
		return nil, errors.New("BALLAST_DATABASE_URL is not a PostgreSQL or CockroachDB address: write it like postgres://user:password@host:5432/ballast")
	}
	if config.ConnectTimeout == 0 {
		config.ConnectTimeout = 5 * time.Second
	}
	name := fmt.Sprintf("%s:%d/%s", config.Host, config.Port, config.Database)
	return &Store{Name: name, db: stdlib.OpenDB(*config), dialect: goose.DialectPostgres}, nil
}

// Close ends the connections.
func (s *Store) Close() error { return s.db.Close() }

// Progress is how far the database has got along the log.
type Progress struct {
	// Position is that of the rows, and Checkpoint that of the checkpoint, which is never later.
	Position, Checkpoint joblog.Position
	// TimeMs is that of the last event at Position. It tells this log from any other.
	TimeMs int64
}

// Load brings the tables up to this version, and returns the progress and the checkpoint.
func (s *Store) Load(ctx context.Context) (progress Progress, checkpoint []byte, err error) {
	if err = s.migrate(ctx); err == nil {
		// One statement, so that the parts are all of one checkpoint.
		const query = `SELECT position, time_ms, progress.checkpoint, content FROM progress LEFT JOIN checkpoint ON TRUE ORDER BY part`
		err = s.query(ctx, query, nil, func(rows *sql.Rows) error {
			var part sql.RawBytes
			err := rows.Scan(&progress.Position, &progress.TimeMs, &progress.Checkpoint, &part)
			checkpoint = append(checkpoint, part...)
			return err
		})
	}
	if cause, ok := errors.AsType[*sqlite.Error](err); ok && (cause.Code() == sqlitecodes.SQLITE_NOTADB || cause.Code()&0xff == sqlitecodes.SQLITE_CORRUPT) {
		err = s.Unusable("it is damaged (%v): restore it from a backup, or move it away to start a new history", cause)
	}
	return progress, checkpoint, err
}

// Unusable returns an ErrUnusable that names the database.
func (s *Store) Unusable(format string, args ...any) error {
	return fmt.Errorf("%w: %s: %s", ErrUnusable, s.Name, fmt.Sprintf(format, args...))
}

func (s *Store) migrations() (*goose.Provider, error) {
	files, err := fs.Sub(migrations, "migrations")
	if err != nil {
		return nil, err
	}
	return goose.NewProvider(s.dialect, s.db, files, goose.WithTableName("schema_versions"))
}

func (s *Store) migrate(ctx context.Context) error {
	provider, err := s.migrations()
	if err != nil {
		return err
	}
	current, known, err := provider.GetVersions(ctx)
	if err == nil && current > known {
		return s.Unusable("its tables have version %d, and this build knows up to %d: run the newer Ballast that wrote it", current, known)
	}
	if err == nil && current < known {
		_, err = provider.Up(ctx)
	}
	return err
}

func (s *Store) query(ctx context.Context, query string, args []any, scan func(*sql.Rows) error) error {
	rows, err := s.db.QueryContext(ctx, query, args...)
	if err != nil {
		return err
	}
	defer rows.Close()
	for rows.Next() {
		if err := scan(rows); err != nil {
			return err
		}
	}
	return rows.Err()
}

// maxText keeps a key of several names within what an index can hold.
const maxText = 256

// Storable makes a user's text fit for a text column. One bad name must not stop all accounting.
func Storable(text string) string {
	return strings.ToValidUTF8(strings.ReplaceAll(text[:min(len(text), maxText)], "\x00", "?"), "?")
}

// where gathers the conditions of a query, and their arguments.
type where struct {
	conditions []string
	args       []any
}

// add takes a condition with a question mark for each argument.
func (w *where) add(condition string, args ...any) {
	var text strings.Builder
	for _, arg := range args {
		before, after, _ := strings.Cut(condition, "?")
		w.args, condition = append(w.args, arg), after
		text.WriteString(before + "$" + strconv.Itoa(len(w.args)))
	}
	w.conditions = append(w.conditions, text.String()+condition)
}

// among requires a column to hold one of some values, if there are any.
func (w *where) among(column string, values []any) {
	if len(values) > 0 {
		w.add(column+" IN (?"+strings.Repeat(", ?", len(values)-1)+")", values...)
	}
}

func texts(names []string) []any {
	values := make([]any, len(names))
	for i, name := range names {
		values[i] = Storable(name)
	}
	return values
}

func (w *where) String() string { return " WHERE " + strings.Join(w.conditions, " AND ") }
