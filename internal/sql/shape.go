package sql

import "bytes"

const maxShape = 1024

// shape is a Statement's Shape in the making. It takes no more tokens once it is past maxShape.
type shape []byte

func (s *shape) add(t *item) {
	b := *s
	if len(b) > maxShape {
		return
	}
	if !t.adjacent && len(b) > 0 {
		b = append(b, ' ')
	}
	switch t.Kind {
	case String, Number, Param, Invalid:
		b = appendToList(bytes.TrimSuffix(b, []byte("-")), b, "?")
	default:
		b = append(b, t.Text[:min(len(t.Text), maxShape+1)]...)
		if t.word == ")" && bytes.HasSuffix(b, []byte("(?)")) {
			before := b[:len(b)-len("(?)")]
			b = appendToList(before, before, "(?)")
		}
	}
	*s = b
}

// appendToList drops the comma if list ends in the element and a comma, and else appends the element to b.
func appendToList(list, b []byte, element string) []byte {
	list, comma := bytes.CutSuffix(bytes.TrimSuffix(list, []byte(" ")), []byte(","))
	list = bytes.TrimSuffix(list, []byte(" "))
	if comma && bytes.HasSuffix(list, []byte(element)) {
		return list
	}
	return append(b, element...)
}

func (s *shape) String() string { return cut(string(*s), maxShape) }
