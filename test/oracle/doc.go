// Package oracle checks the SQL analyser against full parsers for MySQL, PostgreSQL and SQLite. It is a module
// of its own so that the parsers stay out of the library's dependencies.
package oracle
