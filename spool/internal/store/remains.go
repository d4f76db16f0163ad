package store

import (
	"cmp"
	"fmt"
	"iter"
	"math"
	"os"
	"slices"
)

// remains are the records that can be made out in a file, however damaged.
type remains struct {
	*survey
	window window
	isDone Set
	lost   uint64 // how many of the ledger's live records are not among them
}

func gatherRemains(file *os.File) (*remains, error) {
	s, err := surveyFile(file, true)
	if err != nil {
		return nil, err
	}
	r := &remains{survey: s, window: window{file: file, end: s.size, least: 1 << 16}}
	for _, data := range s.done {
		r.isDone = append(r.isDone, unpack(data)...)
	}
	r.isDone = r.isDone.normalized()
	r.segments = slices.DeleteFunc(r.segments, func(e entry) bool { return len(e.key) != segmentKeySize })

	gaps := r.gaps()
	r.sortSegments()
	if r.count(); r.lost > 0 && len(gaps) == 0 { // Nothing shows where they went missing.
		gaps, s.fault = Set{{r.Floor, r.Next}}, cmp.Or(s.fault, errUnindexed)
	}
	if s.fault != nil && (r.lost > 0 || s.stale) {
		// A doubtful segment outside the gaps can only be stale.
		r.segments = slices.DeleteFunc(r.segments, func(e entry) bool { return e.doubtful && !gaps.Has(firstOf(e.key)) })
		r.segments = append(r.segments, carve(&r.window, gaps)...)
		r.sortSegments()
		r.count()
	}
	return r, nil
}

// gaps returns the numbers with which a segment may begin that the walk did not
// reach whole. Only there is it worth the risk of finding a stale one.
func (r *remains) gaps() (gaps Set) {
	from, open := r.Floor, false
	for i, e := range r.segments {
		if e.doubtful || int64(intactBytes(e.key, r.window.read(e.at, e.size))) != e.size {
			r.segments[i].doubtful, open = true, true
			continue
		}
		if first := firstOf(e.key); open && from < first {
			gaps = append(gaps, Span{from, first})
		}
		from, open = firstOf(e.key)+1, false
	}
	if (open || r.shakyTail || len(r.segments) == 0) && from < r.Next {
		gaps = append(gaps, Span{from, r.Next})
	}
	if r.stale {
		gaps = append(gaps, Span{r.Next, math.MaxUint64})
	}
	return gaps.normalized()
}

// sortSegments puts them in order. Of those that begin alike the latest comes first,
// since a commit that failed leaves its numbers to the next.
func (r *remains) sortSegments() {
	slices.SortStableFunc(r.segments, func(a, b entry) int {
		return cmp.Or(cmp.Compare(firstOf(a.key), firstOf(b.key)), cmp.Compare(timeOf(b.key), timeOf(a.key)))
	})
}

func (r *remains) count() {
	r.lost = r.Live
	for f := range r.frames() {
		if f.number < r.Next && r.lost > 0 {
			r.lost--
		}
	}
}

// A remnant is an intact frame that is not known to be done.
type remnant struct {
	frame
	segmentKey  []byte
	afterDamage bool
}

// frames yields the remnants in order.
func (r *remains) frames() iter.Seq[remnant] {
	return func(yield func(remnant) bool) {
		next, damaged := r.Floor, false
		for rest := r.segments; len(rest) > 0; {
			// Each copy of a segment may have frames that another has lost.
			var all []frame
			key := rest[0].key
			for ; len(rest) > 0 && firstOf(rest[0].key) == firstOf(key); rest = rest[1:] {
				if e := rest[0]; timeOf(e.key) == timeOf(key) {
					damaged = damaged || e.doubtful
					for _, f := range frames(key, r.window.read(e.at, e.size)) {
						all = append(all, f)
					}
				}
			}
			slices.SortStableFunc(all, func(a, b frame) int { return cmp.Compare(a.number, b.number) })
			for _, f := range all {
				if f.number < next || f.number >= r.Next && !r.stale {
					continue
				}
				gap := damaged && f.number > next
				if next = f.number + 1; !r.isDone.Has(f.number) && !yield(remnant{f, key, gap}) {
					return
				}
			}
			damaged = damaged && len(all) == 0
		}
	}
}

// A Record is one with its key, which is nil in a spool without keys.
type Record struct{ Key, Data []byte }

// Salvage yields the intact records of the file at path that are not done, and
// errors where others are missing. It changes nothing.
func Salvage(path string) iter.Seq2[Record, error] {
	return func(yield func(Record, error) bool) {
		file, err := openLocked(path, os.O_RDONLY)
		var r *remains
		if err == nil {
			defer file.Close()
			r, err = gatherRemains(file)
		}
		if err != nil {
			yield(Record{}, fmt.Errorf("salvaging %s: %w", path, err))
			return
		}
		if r.fault != nil && !yield(Record{}, r.fault) {
			return
		}
		for f := range r.frames() {
			if f.afterDamage && r.lost > 0 && !yield(Record{}, fmt.Errorf("%w: records may be missing before number %d", ErrDamaged, f.number)) {
				return
			}
			if key, data := f.content(); !yield(Record{key, data}, nil) {
				return
			}
		}
		if r.lost > 0 {
			yield(Record{}, missing(r.lost))
		}
	}
}

func missing(count uint64) error {
	if count == 1 {
		return fmt.Errorf("%w: 1 record is missing or fails its checksum", ErrDamaged)
	}
	return fmt.Errorf("%w: %d records are missing or fail their checksums", ErrDamaged, count)
}
