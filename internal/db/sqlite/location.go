package sqlite

import "os"

// location is a database file, and the way to open it.
type location struct {
	path string
	// id is the FileID that the path had.
	id       string
	readOnly bool
	open     Opener
}

func (l location) is(other location) bool { return l.id == other.id && l.path == other.path }

// FileID tells the file at a path from one that takes the path later. The Session.Database of a connection to that
// file starts with it. It is empty if there is no such file.
func FileID(path string) string {
	info, err := os.Stat(path)
	if err != nil {
		return ""
	}
	return "file " + inode(info) + " "
}
