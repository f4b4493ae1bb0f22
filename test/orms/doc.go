// Package orms runs GORM, sqlx, bun, sqlc-style code, goose and otelsql on the caching drivers and on real
// servers, and compares each result with the plain driver's. It has only tests.
package orms
