package follow

import (
	"errors"
	"strings"
)

// A checklist gathers what the server lacks, so that the user hears of all of it at once.
type checklist []string

func (c *checklist) require(met bool, fix string) {
	if !met {
		*c = append(*c, fix)
	}
}

func (c checklist) err() error {
	if len(c) == 0 {
		return nil
	}
	return errors.New("the server is not set up for the follower:\n- " + strings.Join(c, "\n- "))
}

var errMoved = errors.New("the DSN now leads to another server")

const needsPrimary = "the server is read-only or a replica: point the follower at the primary"
