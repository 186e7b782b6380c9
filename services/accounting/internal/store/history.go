package store

import (
	"context"
	"database/sql"
	"iter"
	"math"
	"strconv"
)

// Span picks records of history.
type Span struct {
	// Jobs and Users are empty for all.
	Jobs  []uint64
	Users []string
	// FromJob and FromStep are the first step wanted.
	FromJob  uint64
	FromStep uint32
	// SinceMs leaves out the records whose steps had all ended before it.
	SinceMs int64
}

// A query returns few records at first, for the caller who wants one job, and more as the scan goes on.
const fewRecords, manyRecords = 64, 2048

// History yields records in order of job and first step. An error is the last thing it yields.
func (s *Store) History(ctx context.Context, span Span) iter.Seq2[*Record, error] {
	return func(yield func(*Record, error) bool) {
		job, err := s.firstJob(ctx, span)
		step := int64(-1)
		// The caller may stop at any row, and a user's rows each cost a read from disk: fetch a quarter more at most.
		for read := 0; err == nil; {
			limit := min(max(read/4, fewRecords), manyRecords)
			read += limit
			var records []*Record
			if records, err = s.recordsAfter(ctx, span, job, step, limit); err != nil {
				break
			}
			for _, record := range records {
				if !yield(record, nil) {
					return
				}
				job, step = int64(record.Job), int64(record.FirstStep)
			}
			if len(records) < limit {
				return
			}
		}
		yield(nil, err)
	}
}

func asColumn(job uint64) int64 { return int64(min(job, math.MaxInt64)) }

func (s *Store) firstJob(ctx context.Context, span Span) (int64, error) {
	if span.SinceMs <= 0 || len(span.Jobs) > 0 {
		return asColumn(span.FromJob), nil
	}
	var first sql.NullInt64
	err := s.db.QueryRowContext(ctx, `SELECT MIN(first_job) FROM endings WHERE day >= $1`, span.SinceMs/dayMs).Scan(&first)
	if !first.Valid {
		return math.MaxInt64, err
	}
	return max(first.Int64, asColumn(span.FromJob)), err
}

func (s *Store) recordsAfter(ctx context.Context, span Span, job, step int64, limit int) (records []*Record, err error) {
	var w where
	if len(span.Jobs) > 0 {
		jobs := make([]any, len(span.Jobs))
		for i, id := range span.Jobs {
			jobs[i] = asColumn(id)
		}
		w.among("job", jobs)
		// Written so that the list is looked up, and no range scanned.
		w.add("(job + 0, first_step) > (?, ?)", job, step)
	} else {
		w.among("user_name", texts(span.Users))
		w.add("(job, first_step) > (?, ?)", job, step)
	}
	w.add("ended_ms >= ?", span.SinceMs)
	if span.FromStep > 0 {
		w.add("(job <> ? OR last_step >= ?)", asColumn(span.FromJob), int64(span.FromStep))
	}
	query := "SELECT job, first_step, last_step, submitted_ms, steps FROM history" + w.String() + " ORDER BY job, first_step LIMIT " + strconv.Itoa(limit)
	err = s.query(ctx, query, w.args, func(rows *sql.Rows) error {
		record := &Record{}
		records = append(records, record)
		return rows.Scan(&record.Job, &record.FirstStep, &record.LastStep, &record.SubmittedMs, &record.Steps)
	})
	return records, err
}
