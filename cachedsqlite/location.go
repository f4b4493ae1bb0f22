package cachedsqlite

import "os"

// location is a database file.
type location struct {
	path string
	// id tells the file from one that takes its path later.
	id       string
	readOnly bool
}

// locate fails if the connection's file is no longer at its path.
func locate(h *handle) (location, bool) {
	path := h.filename()
	info, err := os.Stat(path)
	if err != nil || h.moved() {
		return location{}, false
	}
	return location{path: path, id: "file " + inode(info) + " " + path, readOnly: h.readOnly()}, true
}
