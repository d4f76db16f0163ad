package store

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"hash/fnv"
	"io"
	"slices"

	bolt "go.etcd.io/bbolt"
)

// bbolt's layout, in the machine's byte order.
const (
	pageHeader   = 16 // id (8) | flags (2) | count (2) | overflow pages (4)
	pageElement  = 16 // of a branch: key offset (4) | key size (4) | child (8); of a leaf: flags (4) | key offset (4) | key size (4) | value size (4)
	bucketHeader = 16 // root page (8) | sequence (8); with no root page, a leaf follows

	branchPage = 1
	leafPage   = 2

	firstPages = 4 // written at once when a file is made
)

var native = binary.NativeEndian

// A meta is one of the two pages that each describe the file after a commit.
type meta struct {
	pageSize uint32
	root     uint64 // the page with the buckets
	pages    uint64 // how many are in use or free
	commitID uint64
}

var errNoMeta = fmt.Errorf("%w: both meta pages fail their checksums", ErrDamaged)

func readMeta(file io.ReaderAt, at int64) (m meta, ok bool) {
	var data [64]byte
	if _, err := file.ReadAt(data[:], at+pageHeader); err != nil {
		return m, false
	}
	field := func(offset int) uint64 { return native.Uint64(data[offset:]) }
	m = meta{pageSize: native.Uint32(data[8:]), root: field(16), pages: field(40), commitID: field(48)}
	sum := fnv.New64a()
	sum.Write(data[:56])
	return m, field(56) == sum.Sum64() && m.pageSize >= 1<<10
}

// readMetas returns the intact meta pages, the newer first.
func readMetas(file io.ReaderAt) (metas []meta) {
	if m, ok := readMeta(file, 0); ok {
		metas = append(metas, m)
	}
	for size := uint32(1 << 10); size <= 1<<16; size *= 2 { // The second lies one page in.
		if m, ok := readMeta(file, int64(size)); ok && m.pageSize == size {
			metas = append(metas, m)
			break
		}
	}
	if len(metas) == 2 && metas[1].commitID > metas[0].commitID {
		slices.Reverse(metas)
	}
	return metas
}

// A window reads a file in pieces of at least some size.
type window struct {
	file  io.ReaderAt
	end   int64
	least int64

	at   int64
	data []byte
}

// read returns as much of a stretch as the file has, which is the caller's to keep.
func (w *window) read(at, size int64) []byte {
	size = max(min(size, w.end-at), 0)
	if at < w.at || at+size > w.at+int64(len(w.data)) {
		w.at, w.data = at, make([]byte, max(size, w.least))
		n, _ := w.file.ReadAt(w.data, at) // A short read is damage, whatever its cause.
		w.data = w.data[:n]
	}
	rest := w.data[at-w.at:]
	return rest[:min(size, int64(len(rest)))]
}

// A walker goes through bbolt's trees in the file itself, because bbolt trusts
// them: damage can send it round in circles, or panic on a goroutine of its own.
// The walk notes the first fault, and goes on with all that it can make out.
type walker struct {
	window
	pageSize int64
	used     []bool
	seen     []bool // the first pages of nodes

	entries    []entry // of the tree that it is in
	forget     bool    // keep only a few of them
	valueBytes int64   // of all entries so far
	fault      error
	shaken     bool // there has been a fault since the last entry
}

// An entry is a key, and where its value is.
type entry struct {
	key      []byte
	at, size int64
	bucket   bool
	doubtful bool // entries may be missing just before it, or it may be stale
}

func find(entries []entry, key []byte) entry {
	if i := slices.IndexFunc(entries, func(e entry) bool { return bytes.Equal(e.key, key) }); i >= 0 {
		return entries[i]
	}
	return entry{}
}

func newWalker(file io.ReaderAt, fileSize int64, m meta) *walker {
	w := &walker{window: window{file: file, least: 512}, pageSize: int64(m.pageSize)}
	pages := min(m.pages, uint64(fileSize/w.pageSize)+1)
	w.end = min(int64(pages)*w.pageSize, fileSize)
	w.used, w.seen = make([]bool, pages), make([]bool, pages)
	w.expect(uint64(w.end/w.pageSize) == m.pages, w.end)
	return w
}

// expect notes a fault at an offset unless ok, which it returns.
func (w *walker) expect(ok bool, at int64) bool {
	if !ok {
		w.note(fmt.Errorf("%w: page %d is malformed or cut off", ErrDamaged, at/w.pageSize))
	}
	return ok
}

func (w *walker) note(fault error) {
	if w.shaken = true; w.fault == nil {
		w.fault = fault
	}
}

func (w *walker) value(e entry) []byte { return w.read(e.at, e.size) }

// tree returns the entries under a root page.
func (w *walker) tree(root uint64) []entry {
	w.entries, w.shaken = nil, false
	w.page(root)
	return w.entries
}

// bucket returns the entries of the bucket that e holds.
func (w *walker) bucket(e entry) []entry {
	header := w.read(e.at, bucketHeader+pageHeader)
	if !w.expect(e.key != nil && len(header) == bucketHeader+pageHeader, e.at) {
		return nil
	}
	w.expect(e.bucket && e.size >= bucketHeader, e.at)
	if root := native.Uint64(header); root != 0 {
		return w.tree(root)
	}
	w.entries, w.shaken = nil, false
	w.expect(e.size >= bucketHeader+pageHeader && native.Uint16(header[bucketHeader+8:]) == leafPage, e.at)
	w.node(header[bucketHeader:], e.at+bucketHeader, e.at+e.size, false)
	return w.entries
}

// claim marks the pages of a node as used, and returns its header and extent.
func (w *walker) claim(id uint64) (header []byte, at, end int64) {
	at = int64(min(id, uint64(len(w.seen)))) * w.pageSize
	if header = w.read(at, pageHeader); !w.expect(id >= 2 && len(header) == pageHeader && !w.seen[id], at) {
		return nil, 0, 0
	}
	w.seen[id] = true
	end = at + (1+int64(native.Uint32(header[12:])))*w.pageSize
	w.expect(native.Uint64(header) == id && end <= w.end, at)
	for p := at / w.pageSize; w.fault == nil && p < end/w.pageSize; p++ {
		w.used[p] = w.expect(!w.used[p], at)
	}
	return header, at, end
}

// page adds the entries under a page, and returns the first one's key.
func (w *walker) page(id uint64) (firstKey []byte) {
	header, at, end := w.claim(id)
	if header == nil {
		return nil
	}
	return w.node(header, at, end, true)
}

// node is page for the branch or leaf between two offsets. A small bucket has a
// leaf that is not in pages of its own.
func (w *walker) node(header []byte, start, end int64, inPages bool) (firstKey []byte) {
	flags, count := native.Uint16(header[8:]), int64(native.Uint16(header[10:]))
	if !w.expect(flags == leafPage || flags == branchPage && inPages && count > 0, start) {
		return nil
	}
	// Keys and values follow the elements without a gap.
	expected := start + pageHeader + count*pageElement
	elements := w.read(start+pageHeader, count*pageElement)
	tiled := w.expect(expected <= end, start)
	for at := start + pageHeader; len(elements) >= pageElement; at, elements = at+pageElement, elements[pageElement:] {
		field := func(n int) int64 { return int64(native.Uint32(elements[4*n:])) }
		keyAt, keySize, valueSize := at+field(0), field(1), int64(0)
		if flags == leafPage {
			keyAt, keySize, valueSize = at+field(1), field(2), field(3)
		}
		tiled = w.expect(keyAt == expected, start) && tiled
		if expected = keyAt + keySize + valueSize; !w.expect(keySize > 0 && keySize <= bolt.MaxKeySize && expected <= end, start) {
			continue
		}
		key := bytes.Clone(w.read(keyAt, keySize))
		if firstKey == nil {
			firstKey = key
		}
		if flags == leafPage {
			w.expect(field(0) <= 1, start)
			w.add(entry{key: key, at: keyAt + keySize, size: valueSize, bucket: field(0) == 1})
		} else {
			w.child(native.Uint64(elements[8:]), key, start)
		}
	}
	// The count may be wrong, so more can be missing after the last.
	w.expect(tiled && (inPages || expected == end), start)
	return firstKey
}

func (w *walker) child(id uint64, key []byte, parent int64) {
	before := len(w.entries)
	if !w.expect(bytes.Equal(w.page(id), key), parent) {
		for i := before; i < len(w.entries); i++ {
			w.entries[i].doubtful = true
		}
	}
}

func (w *walker) add(e entry) {
	if n := len(w.entries); n > 0 {
		w.expect(bytes.Compare(w.entries[n-1].key, e.key) < 0, e.at)
	}
	if w.forget {
		w.expect(!e.bucket && len(e.key) == segmentKeySize, e.at)
		w.entries = w.entries[:0]
	}
	e.doubtful, w.shaken = w.shaken, false
	w.valueBytes += e.size
	w.entries = append(w.entries, e)
}
