//go:build !unix

package sqlite

import "os"

// inode is not needed on Windows, where a file that SQLite has open cannot be replaced.
func inode(os.FileInfo) string { return "" }
