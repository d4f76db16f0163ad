package spool

import (
	"cmp"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"slices"
	"sort"
)

// A span is the record numbers from its first element up to its second.
type span [2]uint64

// A set of record numbers is spans in order, with gaps between them.
type set []span

func (s set) has(number uint64) bool {
	i := sort.Search(len(s), func(i int) bool { return s[i][1] > number })
	return i < len(s) && s[i][0] <= number
}

func (s set) overlaps(other set) bool {
	for len(s) > 0 && len(other) > 0 {
		switch {
		case s[0][1] <= other[0][0]:
			s = s[1:]
		case other[0][1] <= s[0][0]:
			other = other[1:]
		default:
			return true
		}
	}
	return false
}

// extend adds a span that does not begin before the last one.
func (s set) extend(more span) set {
	if n := len(s); n > 0 && s[n-1][1] >= more[0] {
		s[n-1][1] = max(s[n-1][1], more[1])
		return s
	}
	return append(s, more)
}

func (s set) union(other set) (all set) {
	spans := slices.Concat(s, other)
	slices.SortFunc(spans, func(a, b span) int { return cmp.Compare(a[0], b[0]) })
	for _, more := range spans {
		all = all.extend(more)
	}
	return all
}

func (s set) countBelow(end uint64) (n uint64) {
	for _, each := range s {
		n += min(each[1], end) - min(each[0], end)
	}
	return n
}

func (s set) covers(other set) bool { return slices.Equal(s.union(other), s) }

// valid reports whether s is in order and lies below end.
func (s set) valid(end uint64) bool {
	for i, each := range s {
		if each[0] >= each[1] || each[1] > end || i > 0 && s[i-1][1] >= each[0] {
			return false
		}
	}
	return true
}

// A ledger says what has become of the records. Every commit stores it whole.
type ledger struct {
	ID      string  `json:"id"`
	Next    uint64  `json:"next"`    // the number of the next record
	Done    set     `json:"done"`    // delivered or given up
	Batches int64   `json:"batches"` // the number of the latest
	Claims  []claim `json:"claims"`  // the batches under way
}

// A claim fixes a batch's records before the handler sees them.
type claim struct {
	Batch   int64 `json:"batch"`
	Records set   `json:"records"`
}

// oldest returns the number of the first record that is not done.
func (l *ledger) oldest() uint64 {
	if len(l.Done) == 0 || l.Done[0][0] > 0 {
		return 0
	}
	return l.Done[0][1]
}

// claim returns the number of the batch of these records. Any other choice of
// records, such as the rest of a batch that failed in part, is a new batch.
func (l *ledger) claim(records set) int64 {
	for _, c := range l.Claims {
		if slices.Equal(c.Records, records) {
			return c.Batch
		}
	}
	l.Batches++
	l.Claims = append(l.claimsApartFrom(records), claim{l.Batches, records})
	return l.Batches
}

func (l *ledger) settle(records set) {
	l.Done, l.Claims = l.Done.union(records), l.claimsApartFrom(records)
}

// claimsApartFrom copies, so that a copy of the ledger is a snapshot.
func (l *ledger) claimsApartFrom(records set) []claim {
	return slices.DeleteFunc(slices.Clone(l.Claims), func(c claim) bool { return c.Records.overlaps(records) })
}

func (l *ledger) encode() ([]byte, error) {
	text, err := json.Marshal(l)
	return binary.BigEndian.AppendUint32(text, checksum(0, text)), err
}

func decodeLedger(data []byte) (l ledger, err error) {
	end := len(data) - 4
	ok := end > 0 && binary.BigEndian.Uint32(data[end:]) == checksum(0, data[:end]) &&
		json.Unmarshal(data[:end], &l) == nil && l.Done.valid(l.Next) &&
		!slices.ContainsFunc(l.Claims, func(c claim) bool {
			return len(c.Records) == 0 || !c.Records.valid(l.Next) || c.Records.overlaps(l.Done)
		})
	if !ok {
		return ledger{}, fmt.Errorf("%w: its account of delivered records fails its checks", ErrDamaged)
	}
	return l, nil
}
