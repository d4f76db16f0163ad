package natsstore

import "sync"

// A place is an offset in the stream with some ID.
type place struct {
	id     string
	offset int64
}

// A bookmark spares the search for a place where a page ended or an append began.
// It is only a hint.
type bookmark struct {
	sequence uint64 // the first entry from here on should hold the place
	count    int    // how many records to expect in an entry
}

// bookmarks keeps the latest ones, by dropping the older of two generations.
type bookmarks struct {
	mu           sync.Mutex
	newer, older map[place]bookmark
}

const bookmarkGeneration = 16 << 10

func (bs *bookmarks) get(p place) (bookmark, bool) {
	bs.mu.Lock()
	defer bs.mu.Unlock()
	b, ok := bs.newer[p]
	if !ok {
		b, ok = bs.older[p]
	}
	return b, ok
}

func (bs *bookmarks) put(p place, b bookmark) {
	bs.mu.Lock()
	defer bs.mu.Unlock()
	if bs.newer == nil || len(bs.newer) == bookmarkGeneration {
		bs.newer, bs.older = map[place]bookmark{}, bs.newer
	}
	bs.newer[p] = b
}
