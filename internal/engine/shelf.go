package engine

import (
	"encoding/binary"
	"time"

	"github.com/sheaf/sheaf/internal/container"
)

// A shelf is a queue of what the machine knows of waiting items that a Store
// holds. There can be many millions, so each is written as its difference from
// the one before, which mostly takes one to five bytes.
type shelf struct {
	front, back label
	len         int
	differences byteQueue // of all but the front
}

// A label stands for one stored item.
type label struct {
	number uint64 // in the store
	bytes  int
	since  Time
}

// A difference is a varint of the change in size, with two flags that say which
// further varints follow.
const (
	numberJumps = 1 << iota
	timeMoves
	flagBits = iota
)

// grain is how exactly a shelf keeps time. It rounds down, so no batch is late.
const grain = Time(time.Millisecond)

func (s *shelf) push(next label) {
	s.len++
	if s.len == 1 {
		s.front, s.back = next, next
		return
	}
	head := int64(next.bytes-s.back.bytes) << flagBits
	jump, grains := int64(next.number-s.back.number-1), max(next.since-s.back.since, 0)/grain
	if jump != 0 {
		head |= numberJumps
	}
	if grains != 0 {
		head |= timeMoves
	}
	s.differences.write(head)
	if jump != 0 {
		s.differences.write(jump)
	}
	if grains != 0 {
		s.differences.write(grains)
	}
	s.back = label{next.number, next.bytes, s.back.since + grains*grain}
}

// dropFront removes the first label, which must exist.
func (s *shelf) dropFront() {
	s.len--
	if s.len == 0 {
		return
	}
	head := s.differences.read()
	s.front.bytes += int(head >> flagBits)
	s.front.number++
	if head&numberJumps != 0 {
		s.front.number += uint64(s.differences.read())
	}
	if head&timeMoves != 0 {
		s.front.since += s.differences.read() * grain
	}
}

type byteQueue struct{ container.Deque[byte] }

func (q *byteQueue) write(n int64) {
	var room [binary.MaxVarintLen64]byte
	for _, b := range binary.AppendVarint(room[:0], n) {
		*q.Push() = b
	}
}

func (q *byteQueue) read() int64 {
	n, _ := binary.ReadVarint(q) // It reads only what write has written.
	return n
}

func (q *byteQueue) ReadByte() (byte, error) {
	b := *q.Front()
	q.DropFront()
	return b, nil
}
