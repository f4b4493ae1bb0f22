module github.com/cachedsql/cachedsql/test/oracle

go 1.26.0

require (
	github.com/cachedsql/cachedsql v0.0.0
	github.com/sqlc-dev/marino v0.4.0
	github.com/sqlc-dev/meyer v0.1.3
	github.com/sqlc-dev/oliphant v0.2.1
	google.golang.org/protobuf v1.36.12
)

require golang.org/x/text v0.41.0 // indirect

replace github.com/cachedsql/cachedsql => ../..
