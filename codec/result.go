// Package codec turns cache entries into msgpack and back. What it decodes is exactly what it encoded.
package codec

import (
	"database/sql/driver"
	"reflect"
	"time"
)

// Column is all that a driver tells about one column of a result.
type Column struct {
	Name         string
	DatabaseType string
	// ScanType may be nil, as SQLite's is for NULL.
	ScanType reflect.Type

	Length, Precision, Scale int64
	Nullable                 bool

	HasLength, HasPrecision, HasNullable bool
}

// Result is one complete result set with at least one column. It is read-only once built.
type Result struct {
	Columns []Column
	// Cells holds the rows one after another. Each is nil, bool, int64, uint64, float32, float64, string,
	// []byte or time.Time.
	Cells []driver.Value
}

// Entry is a result with what a reader needs to decide whether it is still valid.
type Entry struct {
	// Epoch and Position say how much of the log was known before the query was sent.
	Epoch, Position uint64
	Tags            []uint64
	Created         time.Time
	TTL             time.Duration
	// Cost is how long the database took to produce the result.
	Cost   time.Duration
	Result Result
}
