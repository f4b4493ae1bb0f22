// Package digest shortens lists of texts in a way that is the same in every process.
package digest

import (
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
)

// Of returns 32 hexadecimal digits. They are part of keys in Redis, and so of the log's format.
func Of(parts ...string) string {
	var all []byte
	for _, part := range parts {
		// The length keeps different lists from running together into the same bytes.
		all = append(all, 's')
		all = binary.AppendUvarint(all, uint64(len(part)))
		all = append(all, part...)
	}
	sum := sha256.Sum256(all)
	return hex.EncodeToString(sum[:16])
}
