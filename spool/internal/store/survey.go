package store

import (
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
)

// A survey is what a file says of itself, read without bbolt and without changing it.
type survey struct {
	file *os.File
	size int64

	books
	blank   bool  // it has never been a spool, nor anything else
	isSpool bool  // it has the bucket that says so
	fault   error // the first that makes it unfit for bbolt, or may have cost a commit

	// The books are those of an earlier commit, or were made up for want of any.
	// There may then be records past Next.
	stale bool

	segments  []entry // if they were asked for
	shakyTail bool    // more may be missing after them
}

var (
	errNoSpool   = fmt.Errorf("%w: it is not a spool", ErrFormat)
	errForeign   = fmt.Errorf("%w: it is a bbolt database, but not a spool", ErrFormat)
	errUnindexed = fmt.Errorf("%w: its index does not lead to all its records", ErrDamaged)
	errOneMeta   = fmt.Errorf("%w: one of its two meta pages is unreadable, and it was not closed", ErrDamaged)
)

// surveyFile returns an error only for a file that must be left alone. To list the
// segments takes memory for each.
//
//	the newer meta page leads to a ledger    it is used, and is stale only if the other page is lost
//	only the older one does                  it is used, and is stale
//	either, and that ledger is closed        it is not stale: see File.Close
//	neither, but the file is a spool         the books are made up
func surveyFile(file *os.File, listSegments bool) (*survey, error) {
	info, err := file.Stat()
	if err != nil {
		return nil, err
	}
	metas := readMetas(file)
	if info.Size() == 0 || halfMade(metas, info.Size()) {
		return &survey{blank: true}, nil
	}

	var fault error // of a newer commit than the one that is used
	refusal, named := errNoSpool, false
	for _, m := range metas {
		s := &survey{file: file, size: info.Size()}
		switch err := s.walk(m, listSegments); {
		case !s.isSpool && err != nil:
			refusal, fault = err, cmp.Or(fault, errLedger)
		case errors.Is(err, ErrFormat):
			return nil, err
		case err != nil:
			named, fault = true, cmp.Or(fault, err)
		case s.blank && fault != nil: // It tells nothing of the commit after it.
		default:
			s.stale = (fault != nil || len(metas) == 1) && !s.Closed && !s.blank
			if s.fault = cmp.Or(fault, s.fault); s.stale {
				s.fault = cmp.Or(s.fault, errOneMeta)
			}
			return s, nil
		}
	}

	s := &survey{file: file, size: info.Size(), stale: true, fault: cmp.Or(fault, errNoMeta)}
	if !named && !s.showsRecords() {
		return nil, refusal
	}
	s.ID = rand.Text() // The numbers of its batches are lost, and must not come again.
	return s, nil
}

// halfMade reports whether a crash or a full disk cut bbolt's first write short.
// Such a file has never had a commit, the first of which has the ID 2.
func halfMade(metas []meta, size int64) bool {
	return len(metas) > 0 && metas[0].commitID <= 1 && size < firstPages*int64(metas[0].pageSize)
}

// walk reads the file as one of its meta pages has it. It returns an error if that
// leads to no ledger.
func (s *survey) walk(m meta, listSegments bool) (err error) {
	w := newWalker(s.file, s.size, m)
	buckets := w.tree(m.root)
	if s.blank = w.fault == nil && len(buckets) == 0 && m.commitID <= 1; s.blank {
		return nil
	}
	if s.isSpool = find(buckets, metaBucket).key != nil; !s.isSpool {
		return cmp.Or(w.fault, errForeign)
	}
	own := w.bucket(find(buckets, metaBucket))
	version := string(w.value(find(own, versionKey)))
	if err := checkVersion(version); err != nil {
		return err
	}
	if s.books, err = decodeLedger(w.value(find(own, ledgerKey))); err != nil {
		return cmp.Or(w.fault, err)
	}
	if s.wasFormat1 != (version == firstVersion) {
		return errLedger
	}

	expected := 2
	if !s.wasFormat1 {
		expected = 4
		s.readSets(w, find(buckets, doneBucket), func(_ uint64, data []byte) { s.done = append(s.done, data) })
		s.readSets(w, find(buckets, claimsBucket), func(batch uint64, data []byte) { s.claims[int64(batch)] = unpack(data) })
	}
	if w.fault != nil || len(buckets) != expected || len(own) != 2 || own[0].bucket || own[1].bucket {
		w.note(fmt.Errorf("%w: it does not have a spool's buckets", ErrDamaged))
	}
	w.forget, w.valueBytes = !listSegments, 0
	s.segments = w.bucket(find(buckets, logBucket))
	s.shakyTail = w.shaken
	if !s.wasFormat1 && w.valueBytes != s.Bytes {
		w.note(errUnindexed) // A wrong pointer can lead to a sound part of the tree.
	}
	s.fault = w.fault
	return nil
}

func (s *survey) readSets(w *walker, bucket entry, yield func(number uint64, data []byte)) {
	for _, e := range w.bucket(bucket) {
		if w.expect(len(e.key) == 8 && !e.bucket, e.at) {
			if data, ok := unsealed(firstOf(e.key), w.value(e)); w.expect(ok, e.at) {
				yield(firstOf(e.key), data)
			}
		}
	}
}

// showsRecords reports whether a file with no ledger begins as a spool would: with
// bbolt's numbered pages, and a frame that passes its checksum.
func (s *survey) showsRecords() bool {
	const enough = 16 << 20
	w := window{file: s.file, end: min(s.size, enough), least: 1 << 20}
	pageSize := int64(os.Getpagesize())
	for at := 2 * pageSize; at+8 <= w.end; at += pageSize {
		if id := w.read(at, 8); len(id) == 8 && native.Uint64(id) == uint64(at/pageSize) {
			return len(carve(&w, everything)) > 0
		}
	}
	return false
}
