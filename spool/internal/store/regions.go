package store

import (
	"math"
	"slices"
	"sort"

	bolt "go.etcd.io/bbolt"
)

// A record that is done may share its segment with one that waits for days. To
// rewrite the segment for each would multiply the writes by the records in it. So
// a record is only marked, and the log is swept a region at a time.
//
// A region is due once half of it is done. It is swept at once if that is all of it
// or one run, which rewrites next to nothing. Otherwise it waits until half of the
// whole log is done too. So the log is at most twice its live records, and sweeps
// write no more than adds do.

// tolerated is how many bytes of done records are not worth rewriting anything for.
const tolerated = 4 << 20

// regionBytes is how large a region grows, and so bounds the work of one sweep.
const regionBytes = 256 << 10

// A region is whole segments, from its first record up to that of the next region.
type region struct {
	first     uint64
	bytes     int       // of its frames
	doneBytes int       // of those that are marked
	marks     packedSet // their numbers
	scattered bool      // they are not one run
	due       bool
}

// regions has those of a log, in order.
type regions struct {
	all   []*region
	due   []*region // for a sweep
	empty int       // how many of all have no frames left

	liveBytes, doneBytes int64
	marked               int // regions with marks
	markBytes            int // the size of those marks
}

// of returns the region of a record that is in the log, and where that region ends.
func (rs *regions) of(number uint64) (r *region, end uint64) {
	next := sort.Search(len(rs.all), func(i int) bool { return rs.all[i].first > number })
	if next == len(rs.all) {
		return rs.all[next-1], math.MaxUint64
	}
	return rs.all[next-1], rs.all[next].first
}

// extend counts a segment that is now the last in the log, and is not empty.
func (rs *regions) extend(segment Ref) {
	if n := len(rs.all); n == 0 || rs.all[n-1].bytes >= regionBytes {
		rs.all = append(rs.all, &region{first: segment.Number})
	} else if rs.all[n-1].bytes == 0 {
		rs.empty--
	}
	rs.all[len(rs.all)-1].bytes += segment.Bytes
	rs.liveBytes += int64(segment.Bytes)
}

func (rs *regions) markDone(refs []Ref) {
	for len(refs) > 0 {
		r, end := rs.of(refs[0].Number)
		n := 1
		for n < len(refs) && refs[n].Number == refs[n-1].Number+1 && refs[n].Number < end {
			n++
		}
		rs.mark(r, Span{refs[0].Number, refs[n-1].Number + 1}, BytesOf(refs[:n]))
		refs = refs[n:]
	}
}

func (rs *regions) mark(r *region, span Span, bytes int) {
	before := len(r.marks.data)
	if before == 0 {
		rs.marked++
	}
	r.scattered = r.scattered || before > 0 && span[0] != r.marks.end
	r.marks.add(span)
	rs.markBytes += len(r.marks.data) - before
	r.doneBytes += bytes
	rs.liveBytes, rs.doneBytes = rs.liveBytes-int64(bytes), rs.doneBytes+int64(bytes)
	if !r.due && r.doneBytes >= r.bytes-r.doneBytes {
		r.due, rs.due = true, append(rs.due, r)
	}
}

// marks returns the packed marks that are left after the given sweeps.
func (rs *regions) marks(swept []*region) (all [][]byte) {
	gone := make(map[*region]bool, len(swept))
	for _, r := range swept {
		gone[r] = true
	}
	for _, r := range rs.all {
		if len(r.marks.data) > 0 && !gone[r] {
			all = append(all, r.marks.data)
		}
	}
	return all
}

// An effort says which regions a commit sweeps.
type effort int

const (
	sweepNone   effort = iota
	sweepLeast         // only one that is all done, which takes the fewest free pages
	sweepUsual         // as described above
	sweepUtmost        // all that are due
)

// These bound the sweeps of one commit, for which adds are waiting.
const mostRewritten, mostRegions = 512 << 10, 256

// choose returns the regions to sweep in one commit, and whether it has left any for the next.
func (rs *regions) choose(effort effort) (chosen []*region, more bool) {
	excess, rewritten := rs.doneBytes-rs.liveBytes-tolerated, 0
	for _, r := range rs.due {
		live := r.bytes - r.doneBytes
		if effort == sweepNone || live > 0 && (effort == sweepLeast || effort == sweepUsual && r.scattered && excess <= 0) {
			continue
		}
		if rewritten+live > mostRewritten && chosen != nil || len(chosen) == mostRegions || effort == sweepLeast && chosen != nil {
			return chosen, true
		}
		chosen, excess, rewritten = append(chosen, r), excess-int64(r.doneBytes), rewritten+live
	}
	return chosen, false
}

// sweep removes the marked frames of regions. The caller passes them to forget
// once that is committed.
func sweep(log *bolt.Bucket, chosen []*region, l *ledger) error {
	var changes []change
	for _, r := range chosen {
		changes = planSweep(changes, log, unpack(r.marks.data))
	}
	return apply(log, changes, l)
}

func apply(log *bolt.Bucket, changes []change, l *ledger) error {
	for _, c := range changes {
		l.Bytes -= int64(c.removed)
		// Only a Delete makes bbolt merge pages that have become small.
		if err := log.Delete(c.key); err != nil {
			return err
		}
		if len(c.rest) > 0 {
			if err := log.Put(c.key, c.rest); err != nil {
				return err
			}
		}
	}
	return nil
}

// A change leaves only the rest of a segment.
type change struct {
	key, rest []byte
	removed   int // bytes
}

// planSweep appends the changes that remove the frames in done. It goes by what
// the frames say of themselves, so a damaged key cannot cost a neighbour's records.
func planSweep(changes []change, log *bolt.Bucket, done Set) []change {
	var rest []byte
	cursor := log.Cursor()
	for key, segment := seek(cursor, done[0][0]); len(key) == segmentKeySize && firstOf(key) < done.end(); key, segment = cursor.Next() {
		marks, changed := done.from(firstOf(key)), false
		for _, f := range frames(key, segment) {
			if marks.skipTo(f.number) {
				changed = true
			} else {
				rest = append(slices.Grow(rest, len(segment)-len(rest)), f.raw...)
			}
		}
		if changed {
			changes, rest = append(changes, change{key, rest, len(segment) - len(rest)}), rest[len(rest):]
		}
		rest = rest[:0]
	}
	return changes
}

// forget takes note that a sweep has been committed.
func (rs *regions) forget(swept []*region) {
	for _, r := range swept {
		rs.doneBytes -= int64(r.doneBytes)
		rs.markBytes -= len(r.marks.data)
		rs.marked--
		*r = region{first: r.first, bytes: r.bytes - r.doneBytes}
		if r.bytes == 0 {
			rs.empty++
		}
	}
	rs.due = slices.DeleteFunc(rs.due, func(r *region) bool { return !r.due })
	if rs.empty > len(rs.all)/2 { // One by one, a long drain would take quadratic time.
		rs.all, rs.empty = slices.DeleteFunc(rs.all, func(r *region) bool { return r.bytes == 0 }), 0
	}
}
