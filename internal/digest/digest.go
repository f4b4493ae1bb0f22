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
		all = append(binary.AppendUvarint(append(all, 's'), uint64(len(part))), part...)
	}
	sum := sha256.Sum256(all)
	return hex.EncodeToString(sum[:16])
}
