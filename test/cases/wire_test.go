package cases

import (
	"bytes"
	"encoding/binary"
	"strings"
)

// executions counts, in all that clients have sent on each connection, the requests to run query.
// It ignores whatever the cache sends for itself.
func executions(plainDriver string, streams [][]byte, query string) int {
	count := mysqlExecutions
	if plainDriver == "pgx" {
		count = postgresExecutions
	}
	n := 0
	for _, stream := range streams {
		if bytes.Contains(stream, []byte(query)) {
			n += count(stream, query)
		}
	}
	return n
}

// mysqlExecutions counts any statement's execution once query has been prepared, since only the
// server's replies say which number a prepared text has.
func mysqlExecutions(stream []byte, query string) (n int) {
	const header, comQuery, comPrepare, comExecute = 4, 0x03, 0x16, 0x17
	prepared := false
	for len(stream) > header {
		end := min(len(stream), header+int(binary.LittleEndian.Uint32(stream)&0xffffff))
		sequence, body := stream[3], stream[header:end]
		stream = stream[end:]
		if sequence != 0 || len(body) == 0 {
			continue // part of the handshake
		}
		switch command, matches := body[0], string(body[1:]) == query; {
		case command == comPrepare && matches:
			prepared = true
		case command == comQuery && matches, command == comExecute && prepared:
			n++
		}
	}
	return n
}

func postgresExecutions(stream []byte, query string) (n int) {
	const header = 5
	statements := map[string]string{}
	if len(stream) < header {
		return 0
	}
	stream = stream[binary.BigEndian.Uint32(stream):] // the start-up message has no type
	for len(stream) >= header {
		end := min(len(stream), 1+int(binary.BigEndian.Uint32(stream[1:])))
		kind, fields := stream[0], strings.SplitN(string(stream[header:end])+"\x00", "\x00", 3)
		stream = stream[end:]
		switch {
		case kind == 'P': // Parse: name, text
			statements[fields[0]] = fields[1]
		case kind == 'Q' && fields[0] == query, kind == 'B' && statements[fields[1]] == query: // Bind: portal, name
			n++
		}
	}
	return n
}
