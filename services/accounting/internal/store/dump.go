package store

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/ballast-sched/ballast/pkg/joblog"
	"github.com/ballast-sched/ballast/pkg/pb"
)

// tables are all that a backup holds. A test fails if a migration adds one that is not here.
var tables = []string{"checkpoint", "history", "endings", "daily_usage", "daily_capacity", "ledger", "progress"}

// dumpBytes is roughly the size at which rows are cut into another message, and so another transaction.
const dumpBytes = 1 << 20

// Dump reads the whole database as of one moment. It first tells begin the tables' version, and
// the position of the log from which the rows can be brought up to date.
func (s *Store) Dump(ctx context.Context, begin func(version int64, checkpoint joblog.Position) error, emit func(*pb.BackupRows) error) error {
	provider, err := s.migrations()
	if err != nil {
		return err
	}
	version, err := provider.GetDBVersion(ctx)
	if err != nil {
		return err
	}
	tx, err := s.db.BeginTx(ctx, &sql.TxOptions{ReadOnly: true, Isolation: sql.LevelRepeatableRead})
	if err != nil {
		return err
	}
	defer tx.Rollback() //nolint:errcheck // it wrote nothing
	var checkpoint joblog.Position
	if err = tx.QueryRowContext(ctx, `SELECT checkpoint FROM progress`).Scan(&checkpoint); err == nil {
		err = begin(version, checkpoint)
	}
	for _, table := range tables {
		if err == nil {
			err = dumpTable(ctx, tx, table, emit)
		}
	}
	return err
}

func dumpTable(ctx context.Context, tx *sql.Tx, table string, emit func(*pb.BackupRows) error) error {
	rows, err := tx.QueryContext(ctx, `SELECT * FROM `+table)
	if err != nil {
		return err
	}
	defer rows.Close()
	columns, err := rows.Columns()
	if err != nil {
		return err
	}
	row, into := make([]any, len(columns)), make([]any, len(columns))
	for i := range row {
		into[i] = &row[i]
	}
	part, size := &pb.BackupRows{Table: table, Columns: columns}, 0
	for rows.Next() {
		if err := rows.Scan(into...); err != nil {
			return err
		}
		for _, cell := range row {
			value := valueOf(cell)
			part.Values, size = append(part.Values, value), size+16+len(value.GetText())+len(value.GetData())
		}
		if size > dumpBytes {
			if err := emit(part); err != nil {
				return err
			}
			part.Values, size = nil, 0
		}
	}
	return errors.Join(rows.Err(), emit(part))
}

func valueOf(cell any) *pb.BackupValue {
	switch cell := cell.(type) {
	case int64:
		return &pb.BackupValue{Value: &pb.BackupValue_Number{Number: cell}}
	case string:
		return &pb.BackupValue{Value: &pb.BackupValue_Text{Text: cell}}
	}
	data, _ := cell.([]byte) // the only other type of column
	return &pb.BackupValue{Value: &pb.BackupValue_Data{Data: data}}
}

func cellOf(value *pb.BackupValue) any {
	switch value := value.GetValue().(type) {
	case *pb.BackupValue_Number:
		return value.Number
	case *pb.BackupValue_Text:
		return value.Text
	}
	return append([]byte{}, value.GetData()...) // never NULL
}

// Prepare makes the tables of a dump's version in an unused database. Load migrates them later.
func (s *Store) Prepare(ctx context.Context, version int64) error {
	provider, err := s.migrations()
	if err != nil {
		return err
	}
	current, known, err := provider.GetVersions(ctx)
	switch {
	case err != nil:
		return err
	case version > known:
		return fmt.Errorf("the backup's tables have version %d, and this build knows up to %d: restore with the newer Ballast that wrote it", version, known)
	case current > 0:
		return s.Unusable("it has been used: restore into a new database, and keep this one for what happened after the backup")
	}
	_, err = provider.UpTo(ctx, version)
	return err
}

// Fill writes part of a dump into prepared tables.
func (s *Store) Fill(ctx context.Context, part *pb.BackupRows) error {
	columns := part.GetColumns()
	notAName := func(name string) bool { return strings.Trim(name, "abcdefghijklmnopqrstuvwxyz0123456789_") != "" }
	if !slices.Contains(tables, part.GetTable()) || len(columns) == 0 || slices.ContainsFunc(columns, notAName) {
		return fmt.Errorf("the backup has rows for an unknown table, %q%q", part.GetTable(), columns)
	}
	values := make([]any, len(part.GetValues()))
	for i, value := range part.GetValues() {
		values[i] = cellOf(value)
	}
	return s.transact(ctx, func(w *writer) error {
		if part.GetTable() == "progress" && len(values) > 0 {
			w.exec(`DELETE FROM progress`) // the migration's own row
		}
		w.insert(part.GetTable(), columns, "", values)
		return w.err
	})
}
