package history

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/anishathalye/porcupine"
)

// rowSet has a bit for each row.
type rowSet uint8

// state is the value of each row.
type state [rowCount]int64

// with returns s with value in the given rows.
func (s state) with(rows rowSet, value int64) state {
	for id := range s {
		if rows&(1<<id) != 0 {
			s[id] = value
		}
	}
	return s
}

// operation is an atomic read or write of some rows. A write stores one positive value that no other write does.
type operation struct {
	Process string
	Write   bool `json:",omitempty"`
	Rows    rowSet
	Values  state // zero outside Rows
	Call    time.Duration
	Return  time.Duration // zero for a write whose outcome is unknown
}

// written returns the value that a write stores.
func (op operation) written() int64 { return slices.Max(op.Values[:]) }

var model = porcupine.Model{
	Init: func() any { return state{} },
	Step: func(before, input, _ any) (bool, any) {
		s, op := before.(state), input.(operation)
		if op.Write {
			return true, s.with(op.Rows, op.written())
		}
		return s.with(^op.Rows, 0) == op.Values, s
	},
}

// resolveUnknown gives each write of unknown outcome an end. One that was read took effect before the first
// such read returned, however long after its error. One that nobody read may as well not have happened.
// Leaving them open for ever would mean the same, but double the checker's work with each.
func resolveUnknown(ops []operation) []operation {
	firstRead := map[int64]time.Duration{}
	for _, op := range ops {
		for _, value := range op.Values {
			if at, ok := firstRead[value]; !op.Write && (!ok || op.Return < at) {
				firstRead[value] = op.Return
			}
		}
	}
	var resolved []operation
	for _, op := range ops {
		if op.Write && op.Return == 0 {
			at, ok := firstRead[op.written()]
			if !ok {
				continue
			}
			op.Return = max(at, op.Call)
		}
		resolved = append(resolved, op)
	}
	return resolved
}

var errNotLinearizable = errors.New("the history is not linearizable")

func check(ops []operation) error {
	ops = resolveUnknown(ops)
	slices.SortFunc(ops, func(a, b operation) int { return cmp.Compare(a.Call, b.Call) })
	history := make([]porcupine.Operation, len(ops))
	for i, op := range ops {
		history[i] = porcupine.Operation{Input: op, Call: int64(op.Call), Return: int64(op.Return)}
	}
	result, info := porcupine.CheckOperationsVerbose(model, history, time.Minute)
	switch result {
	case porcupine.Ok:
		return nil
	case porcupine.Illegal:
		return fmt.Errorf("%w:\n%s", errNotLinearizable, explain(ops, info.PartialLinearizations()[0]))
	default:
		return fmt.Errorf("the checker could not decide %d operations in time", len(ops))
	}
}

// explain lists the first operation that the longest legal order leaves out, among the writes near it.
func explain(ops []operation, orders [][]int) string {
	placed := make([]bool, len(ops))
	if len(orders) > 0 {
		for _, i := range slices.MaxFunc(orders, func(a, b []int) int { return cmp.Compare(len(a), len(b)) }) {
			placed[i] = true
		}
	}
	stuck := -1
	for i, op := range ops {
		if !placed[i] && (stuck < 0 || op.Return < ops[stuck].Return) {
			stuck = i
		}
	}
	var lines []string
	for i, op := range ops {
		if op.Call > ops[stuck].Return || !op.Write && op.Rows&ops[stuck].Rows == 0 || !op.Write && i < stuck-10 {
			continue
		}
		verb := "read "
		if op.Write {
			verb = "wrote"
		}
		line := fmt.Sprintf("%12v to %12v  %-10s %s %v", op.Call-ops[stuck].Call, op.Return-ops[stuck].Call, op.Process, verb, op.Values)
		if i == stuck {
			lines = append(lines[max(0, len(lines)-20):], line+"  <- no order explains this")
		} else if i < stuck || op.Write {
			lines = append(lines, line)
		}
	}
	return strings.Join(lines, "\n")
}
