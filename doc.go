// Package cachedsql caches SELECT results inside a database/sql driver, and keeps them as fresh as the
// database itself across all processes that use it.
//
// Import one of the driver packages and change the driver's name:
//
//	import _ "github.com/cachedsql/cachedsql/cachedmysql" // or cachedpgx, cachedsqlite
//
//	db, err := sql.Open("cachedmysql", "app:secret@tcp(db)/shop?cache_redis=redis://cache:6379")
//
// This package has what the three drivers share:
//
//   - To configure in code, pass [Options] to a driver package's NewConnector or Wrap.
//   - To tune one query, use [WithTTL], [WithoutCache] or [WithMaxRows], or the same hints in a comment.
//   - To cache a computed value with the queries behind it as its dependencies, use [Fetch].
//   - To cache tables with row-level security, use [WithScope].
//   - To read statistics or invalidate by hand, get the [Cache] with [From].
//   - To reach the inner driver in [database/sql.Conn.Raw], use [Unwrap].
package cachedsql
