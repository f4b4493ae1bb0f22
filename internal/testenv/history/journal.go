package history

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"io/fs"
	"log"
	"os"
	"time"
)

// entry is one line of a process's journal. Exactly one field is set.
type entry struct {
	Op       *operation `json:",omitempty"` // a read, or a write that is about to be sent
	Done     *outcome   `json:",omitempty"` // the last write has committed
	Failure  *Failure   `json:",omitempty"`
	Progress *progress  `json:",omitempty"`
}

type outcome struct{ At time.Duration }

// progress holds a process's running totals.
type progress struct {
	At, WorstRead, WorstWrite time.Duration
	Reads, Hits, Unavailable  uint64
}

// journalWriter has no buffer, so that a killed process leaves all that it recorded.
type journalWriter struct{ file *os.File }

func (j journalWriter) add(e entry) {
	if err := json.NewEncoder(j.file).Encode(e); err != nil {
		log.Fatal(err) // a history with a write missing would blame the cache
	}
}

// journalReader follows a journal while it grows.
type journalReader struct {
	path   string
	offset int64

	ops       []operation
	lastWrite int // its index in ops
	summary   Summary
	progress  progress // the last that was read
}

func (j *journalReader) catchUp() error {
	file, err := os.Open(j.path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	defer file.Close()
	if _, err := file.Seek(j.offset, io.SeekStart); err != nil {
		return err
	}
	text, err := io.ReadAll(file)
	if err != nil {
		return err
	}
	text = text[:bytes.LastIndexByte(text, '\n')+1]
	j.offset += int64(len(text))
	for line := range bytes.Lines(text) {
		var e entry
		if err := json.Unmarshal(line, &e); err != nil {
			return err
		}
		j.apply(e)
	}
	return nil
}

func (j *journalReader) apply(e entry) {
	s := &j.summary
	switch {
	case e.Op != nil:
		if e.Op.Write {
			j.lastWrite = len(j.ops)
		}
		j.ops = append(j.ops, *e.Op)
	case e.Done != nil:
		j.ops[j.lastWrite].Return = e.Done.At
		s.Writes++
	case e.Failure != nil:
		s.Failures = append(s.Failures, *e.Failure)
	case e.Progress != nil:
		p := e.Progress
		if p.Hits > s.Hits {
			s.HitTimes = append(s.HitTimes, p.At)
		}
		if p.Unavailable > j.progress.Unavailable {
			s.UnavailableTimes = append(s.UnavailableTimes, p.At)
		}
		if p.At-j.progress.At >= ShortStall {
			s.LastStall = p.At
		}
		s.Reads, s.Hits = p.Reads, p.Hits
		s.WorstRead, s.WorstWrite = p.WorstRead, p.WorstWrite
		j.progress = *p
	}
}
