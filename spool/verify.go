package spool

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"io"
	"os"

	bolt "go.etcd.io/bbolt"
)

// verify reads all that the file holds, without changing it.
func verify(path string) error {
	db, err := openDB(path, true)
	if err != nil {
		return err
	}
	defer db.Close()
	raw, err := os.Open(path)
	if err != nil {
		return err
	}
	defer raw.Close()
	return survive(func() error {
		return db.View(func(tx *bolt.Tx) error {
			pages := pageCheck{file: raw, size: int64(db.Info().PageSize)}
			pages.used = make([]bool, tx.Size()/pages.size)
			if err := pages.tree(tx.Cursor().Bucket()); err != nil || empty(tx) && tx.ID() <= 1 {
				return err // A crash while the file was being made leaves it empty.
			}
			l, err := readLedger(tx)
			if err != nil {
				return err
			}
			for _, name := range [][]byte{metaBucket, logBucket} {
				if err := pages.tree(tx.Bucket(name)); err != nil {
					return err
				}
			}
			return scan(tx, l.oldest(), l.Next, func(segment []byte) []byte { return segment }, func(frame) bool { return true })
		})
	})
}

// A pageCheck walks bbolt's trees in the file itself. Opened for writing, bbolt
// walks them on a goroutine of its own, where damage would end the process.
type pageCheck struct {
	file io.ReaderAt
	size int64
	used []bool

	lastKey []byte
	inLeaf  bool // lastKey is a leaf's, so the next must be higher
}

// bbolt's page layout, in the machine's byte order.
const (
	pageHeader  = 16 // id (8) | flags (2) | count (2) | overflow pages (4)
	pageElement = 16 // of a branch: key offset (4) | key size (4) | child (8); of a leaf: flags (4) | key offset (4) | key size (4) | value size (4)
	branchPage  = 1
	leafPage    = 2
)

func (c *pageCheck) tree(b *bolt.Bucket) error {
	if c.lastKey, c.inLeaf = nil, false; b.Root() == 0 {
		return nil // It is stored inside its parent's page.
	}
	return c.page(uint64(b.Root()))
}

func (c *pageCheck) page(id uint64) error {
	order, broken := binary.NativeEndian, fmt.Errorf("%w: page %d is malformed or cut off", ErrDamaged, id)
	first := make([]byte, c.size)
	if id < 2 || id >= uint64(len(c.used)) || !c.read(first, int64(id)*c.size) || order.Uint64(first) != id {
		return broken
	}
	flags, count, end := order.Uint16(first[8:]), int64(order.Uint16(first[10:])), id+1+uint64(order.Uint32(first[12:]))
	if end > uint64(len(c.used)) || flags != leafPage && (flags != branchPage || count == 0) {
		return broken
	}
	for p := id; p < end; p++ {
		if c.used[p] {
			return broken
		}
		c.used[p] = true
	}
	extent := int64(end-id) * c.size
	part := func(at, n int64) []byte {
		if at+n <= c.size {
			return first[at : at+n]
		}
		if data := make([]byte, min(n, bolt.MaxKeySize)); at+n <= extent && c.read(data, int64(id)*c.size+at) {
			return data
		}
		return nil
	}
	for i := range count {
		at := pageHeader + i*pageElement
		element := part(at, pageElement)
		if element == nil {
			return broken
		}
		field := func(n int) int64 { return int64(order.Uint32(element[4*n:])) }
		keyAt, keySize, valueSize := field(0), field(1), int64(0)
		if flags == leafPage {
			keyAt, keySize, valueSize = field(1), field(2), field(3)
		}
		key := part(at+keyAt, keySize)
		rank := bytes.Compare(key, c.lastKey)
		if len(key) == 0 || at+keyAt+keySize+valueSize > extent || rank < 0 || rank == 0 && c.inLeaf {
			return broken
		}
		if c.lastKey, c.inLeaf = key, flags == leafPage; !c.inLeaf {
			if err := c.page(order.Uint64(element[8:])); err != nil {
				return err
			}
		}
	}
	return nil
}

func (c *pageCheck) read(data []byte, at int64) bool {
	_, err := c.file.ReadAt(data, at)
	return err == nil
}
