package spool

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"hash/fnv"
	"io"
	"os"
	"slices"

	bolt "go.etcd.io/bbolt"
)

// verify reads all that the file holds, without changing it.
func verify(path string) error {
	f, err := openDB(path, true)
	if err != nil {
		return err
	}
	defer f.db.Close()
	return f.transact(false, func(tx *bolt.Tx) error {
		pages, err := newPageCheck(f, tx)
		if err != nil {
			return err
		}
		buckets := pages.tree(uint64(tx.Cursor().Bucket().Root()))
		if pages.err != nil || len(buckets) == 0 && tx.ID() <= 1 {
			return pages.err // A crash while the file was being made leaves it empty.
		}
		meta := pages.bucket(find(buckets, metaBucket))
		if pages.err != nil {
			return pages.err
		}
		if err := checkVersionOf(pages, buckets, meta); err != nil {
			return err
		}
		log := pages.bucket(find(buckets, logBucket))
		if pages.err != nil {
			return pages.err
		}
		if len(buckets) != 2 || slices.ContainsFunc(slices.Concat(meta, log), func(e entry) bool { return e.flags != 0 }) {
			return fmt.Errorf("%w: it does not have a spool's two buckets", ErrDamaged)
		}
		l, err := readLedger(tx)
		if err != nil {
			return err
		}
		return scan(tx, l.oldest(), l.Next, func(segment []byte) []byte { return segment }, func(frame) bool { return true })
	})
}

func checkVersionOf(pages *pageCheck, buckets, meta []entry) error {
	if find(buckets, metaBucket).key == nil {
		return errForeign
	}
	return checkVersion(pages.value(find(meta, versionKey)))
}

// bbolt's layout, in the machine's byte order.
const (
	pageHeader   = 16 // id (8) | flags (2) | count (2) | overflow pages (4)
	pageElement  = 16 // of a branch: key offset (4) | key size (4) | child (8); of a leaf: flags (4) | key offset (4) | key size (4) | value size (4)
	bucketHeader = 16 // root page (8) | sequence (8); with no root page, a leaf follows
	branchPage   = 1
	leafPage     = 2

	metaPageSize = 8 // offsets after a meta page's header
	metaTxID     = 48
	metaChecksum = 56
	firstPages   = 4 // written at once when a file is made
)

var native = binary.NativeEndian

// readMeta returns the meta page at an offset, or nil if it fails its checksum.
func readMeta(raw io.ReaderAt, at int64) []byte {
	meta, sum := make([]byte, metaChecksum+8), fnv.New64a()
	_, err := raw.ReadAt(meta, at+pageHeader)
	if sum.Write(meta[:metaChecksum]); err != nil || sum.Sum64() != native.Uint64(meta[metaChecksum:]) {
		return nil
	}
	return meta
}

// checkHead comes before a transaction. With no meta page to begin from, bbolt
// panics while it holds its locks, and every later call hangs.
func (f file) checkHead() error {
	if _, err := f.raw.ReadAt(make([]byte, 1), 2*f.pageSize-1); err != nil {
		return fmt.Errorf("%w: its meta pages are unreadable: %w", ErrDamaged, err)
	}
	if readMeta(f.raw, 0) == nil && readMeta(f.raw, f.pageSize) == nil {
		return fmt.Errorf("%w: both meta pages fail their checksums", ErrDamaged)
	}
	return nil
}

// halfMade reports whether a crash or a full disk cut bbolt's first write short.
// Such a file has never had a commit, the first of which replaces meta page 0.
func halfMade(path string) bool {
	raw, err := os.Open(path)
	if err != nil {
		return false
	}
	defer raw.Close()
	meta := readMeta(raw, 0)
	info, err := raw.Stat()
	return err == nil && meta != nil && native.Uint64(meta[metaTxID:]) == 0 &&
		info.Size() < firstPages*int64(native.Uint32(meta[metaPageSize:]))
}

// A pageCheck walks bbolt's trees in the file itself, because bbolt trusts them:
// damage can send it round in circles, or panic on a goroutine of its own. The
// walk notes the first fault, and goes on with all that it can make out.
type pageCheck struct {
	file      io.ReaderAt
	size, end int64 // of a page, and of the pages in use
	used      []bool
	seen      []bool // the first pages of nodes
	err       error
}

// An entry is a key, and where its value is.
type entry struct {
	key      []byte
	flags    int64
	at, size int64
}

func find(entries []entry, key []byte) entry {
	if i := slices.IndexFunc(entries, func(e entry) bool { return bytes.Equal(e.key, key) }); i >= 0 {
		return entries[i]
	}
	return entry{}
}

func newPageCheck(f file, tx *bolt.Tx) (*pageCheck, error) {
	info, err := f.raw.Stat()
	if err != nil {
		return nil, err
	}
	c := &pageCheck{file: f.raw, size: f.pageSize, end: min(tx.Size(), info.Size())}
	c.used, c.seen = make([]bool, c.end/c.size+1), make([]bool, c.end/c.size+1)
	return c, nil
}

// expect notes a fault at an offset unless ok, which it returns.
func (c *pageCheck) expect(ok bool, at int64) bool {
	if !ok && c.err == nil {
		c.err = fmt.Errorf("%w: page %d is malformed or cut off", ErrDamaged, at/c.size)
	}
	return ok
}

// read returns as much of a stretch as the file has.
func (c *pageCheck) read(at, size int64) []byte {
	data := make([]byte, max(min(size, c.end-at), 0))
	n, _ := c.file.ReadAt(data, at) // A short read is a fault, whatever its cause.
	c.expect(int64(n) == size, at)
	return data[:n]
}

func (c *pageCheck) value(e entry) []byte { return c.read(e.at, e.size) }

// bucket returns the entries of the bucket that e holds, if e was found.
func (c *pageCheck) bucket(e entry) []entry {
	header := c.read(e.at, bucketHeader+pageHeader)
	if e.key == nil || len(header) < bucketHeader+pageHeader {
		return nil
	}
	c.expect(e.flags == 1 && e.size >= bucketHeader, e.at)
	if root := native.Uint64(header); root != 0 {
		return c.tree(root)
	}
	c.expect(e.size >= bucketHeader+pageHeader && native.Uint16(header[bucketHeader+8:]) == leafPage, e.at)
	return c.node(nil, header[bucketHeader:], e.at+bucketHeader, e.at+e.size)
}

func (c *pageCheck) tree(root uint64) []entry { return c.page(nil, root) }

// page appends the entries under a page.
func (c *pageCheck) page(entries []entry, id uint64) []entry {
	at := int64(min(id, uint64(len(c.seen)))) * c.size
	if !c.expect(id >= 2 && at+pageHeader <= c.end && !c.seen[id], at) {
		return entries
	}
	c.seen[id] = true
	header := c.read(at, pageHeader)
	if len(header) < pageHeader {
		return entries
	}
	end := at + (1+int64(native.Uint32(header[12:])))*c.size
	c.expect(native.Uint64(header) == id && end <= c.end, at)
	for p := at / c.size; c.err == nil && p < end/c.size; p++ {
		c.used[p] = c.expect(!c.used[p], at)
	}
	return c.node(entries, header, at, end)
}

// node appends the entries under the branch or leaf between two offsets.
func (c *pageCheck) node(entries []entry, header []byte, start, end int64) []entry {
	leaf, count := c.shape(header, start, end)
	elements := c.read(start+pageHeader, count*pageElement)
	for at := start + pageHeader; len(elements) >= pageElement; at, elements = at+pageElement, elements[pageElement:] {
		field := func(n int) int64 { return int64(native.Uint32(elements[4*n:])) }
		keyAt, keySize, valueSize := at+field(0), field(1), int64(0)
		if leaf {
			keyAt, keySize, valueSize = at+field(1), field(2), field(3)
		}
		c.expect(keySize > 0 && keySize <= bolt.MaxKeySize && keyAt+keySize+valueSize <= end, start)
		key, n := c.read(keyAt, min(keySize, bolt.MaxKeySize)), len(entries)
		if leaf {
			c.expect(n == 0 || bytes.Compare(entries[n-1].key, key) < 0, start)
			entries = append(entries, entry{key, field(0), keyAt + keySize, valueSize})
		} else {
			entries = c.page(entries, native.Uint64(elements[8:]))
			c.expect(len(entries) > n && bytes.Equal(entries[n].key, key), start)
		}
	}
	return entries
}

// shape tells a node's kind and number of elements. Where the header is damaged
// the first element tells both, as its key lies just after the last.
func (c *pageCheck) shape(header []byte, start, end int64) (leaf bool, count int64) {
	flags, count := native.Uint16(header[8:]), int64(native.Uint16(header[10:]))
	if flags == leafPage && count == 0 && end-start == pageHeader {
		return true, 0 // an empty bucket
	}
	first := c.read(start+pageHeader, pageElement)
	if len(first) < pageElement {
		return true, 0
	}
	if leaf = flags == leafPage; !c.expect(leaf || flags == branchPage, start) {
		leaf = native.Uint32(first) < pageElement
	}
	if leaf {
		first = first[4:]
	}
	implied := int64(native.Uint32(first)) / pageElement
	if !c.expect(count == implied && (leaf || count > 0), start) {
		count = min(max(count, implied), c.size/pageElement)
	}
	return leaf, count
}
