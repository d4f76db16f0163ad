package stream

import (
	"cmp"
	"context"
	"crypto/rand"
	"slices"
	"sort"
	"sync"
	"time"

	"github.com/sheaf/sheaf/internal/cause"
	"github.com/sheaf/sheaf/internal/container"
	"github.com/sheaf/sheaf/stream/internal/frame"
)

// Memory is a [Store] within the process. Its streams end with it.
type Memory struct {
	retention Retention

	mu       sync.Mutex
	streams  map[string]*memoryStream
	watchers map[string]map[chan struct{}]bool
}

// NewMemory returns a store that keeps everything.
func NewMemory() *Memory {
	return &Memory{streams: map[string]*memoryStream{}, watchers: map[string]map[chan struct{}]bool{}}
}

// NewMemoryWithRetention returns a store that removes what r allows.
func NewMemoryWithRetention(r Retention) (*Memory, error) {
	if err := r.Check(); err != nil {
		return nil, err
	}
	m := NewMemory()
	m.retention = r
	return m, nil
}

const (
	memoryAppendBytes = 4 << 20
	memoryProducers   = 4096 // remembered for each stream, and as many fences
)

// Limits implements [Store]: 10,000 records and 4 MiB.
func (m *Memory) Limits() Limits {
	return Limits{Records: 10_000, RecordBytes: memoryAppendBytes, Bytes: memoryAppendBytes}
}

type memoryStream struct {
	id          string
	first, last int64
	sealed      bool
	aborted     bool
	reason      string
	appends     []memoryAppend // the first may begin before first
	appended    time.Time
	expiry      *time.Timer

	marks         map[string]*memoryMark
	fences, plain markQueue
	forgotten     int64
}

// A memoryAppend is the records of one append, which never change.
type memoryAppend struct {
	first   int64
	records [][]byte
	at      time.Time
}

func (r memoryAppend) end() int64 { return r.first + int64(len(r.records)) }

type memoryMark struct {
	Mark
	producer string
	link     container.Link[memoryMark]
}

// A markQueue holds the marks of one kind, oldest first.
type markQueue struct {
	container.List[memoryMark]
	size int
}

// Append implements [Store].
func (m *Memory) Append(ctx context.Context, name string, a Append) (int64, error) {
	if err := a.Check(name, m.Limits()); err != nil {
		return 0, err
	}
	if ctx.Err() != nil {
		return 0, cause.Chain(ErrNotWritten, cause.Ended(ctx))
	}
	records, digest := frame.Clone(a.Records), a.Digest()

	m.mu.Lock()
	defer m.mu.Unlock()
	s := m.find(name)
	if s == nil {
		s = &memoryStream{id: rand.Text(), first: 1, marks: map[string]*memoryMark{}}
	}
	standing := Standing{Last: s.last, Sealed: s.sealed, Aborted: s.aborted, Forgotten: s.forgotten}
	if mark := s.marks[a.Producer]; mark != nil {
		standing.Latest = mark.Mark
	}
	if repeat, err := a.Admit(standing); err != nil {
		return 0, err
	} else if repeat {
		return standing.Latest.Last, nil
	}

	m.streams[name], s.appended = s, time.Now()
	s.sealed, s.aborted, s.reason = a.Seal || a.Abort, a.Abort, a.Reason
	if len(records) > 0 {
		s.appends = append(s.appends, memoryAppend{s.last + 1, records, s.appended})
		s.last += int64(len(records))
	}
	s.remember(a.Producer, Mark{a.Epoch, a.Sequence, s.last, digest})
	s.trim(m.retention)
	m.scheduleExpiry(name, s)
	m.signal(name)
	return s.last, nil
}

func (s *memoryStream) remember(producer string, latest Mark) {
	mark := s.marks[producer]
	if mark == nil {
		mark = &memoryMark{producer: producer}
		s.marks[producer] = mark
	} else {
		s.dequeue(mark)
	}
	mark.Mark = latest
	queue := s.queueOf(mark)
	queue.Push(mark, &mark.link)
	queue.size++
	if queue.size > memoryProducers {
		oldest := queue.Front()
		s.dequeue(oldest)
		delete(s.marks, oldest.producer)
		s.forgotten = max(s.forgotten, oldest.Last)
	}
}

func (s *memoryStream) queueOf(mark *memoryMark) *markQueue {
	if mark.Fences() {
		return &s.fences
	}
	return &s.plain
}

func (s *memoryStream) dequeue(mark *memoryMark) {
	queue := s.queueOf(mark)
	queue.Remove(&mark.link)
	queue.size--
}

func (s *memoryStream) trim(r Retention) {
	if r.MaxRecords > 0 {
		s.first = max(s.first, s.last-r.MaxRecords+1)
	}
	for len(s.appends) > 0 && (s.appends[0].end() <= s.first || r.MaxAge > 0 && time.Since(s.appends[0].at) >= r.MaxAge) {
		s.first = max(s.first, s.appends[0].end())
		s.appends[0], s.appends = memoryAppend{}, s.appends[1:]
	}
}

func (m *Memory) scheduleExpiry(name string, s *memoryStream) {
	switch idle := m.retention.IdleExpiry; {
	case idle == 0:
	case s.expiry != nil:
		s.expiry.Reset(idle)
	default:
		s.expiry = time.AfterFunc(idle, func() {
			m.mu.Lock()
			defer m.mu.Unlock()
			m.find(name)
		})
	}
}

// find returns the named stream, or nil. It removes one that has expired.
func (m *Memory) find(name string) *memoryStream {
	s := m.streams[name]
	if idle := m.retention.IdleExpiry; s != nil && idle > 0 && time.Since(s.appended) >= idle {
		delete(m.streams, name)
		m.signal(name)
		return nil
	}
	return s
}

// Read implements [Store].
func (m *Memory) Read(ctx context.Context, name string, from int64, limit int) (Page, error) {
	if err := cmp.Or(CheckName(name), ctx.Err()); err != nil {
		return Page{}, err
	}
	page, err := m.share(name, from, limit)
	page.Records = frame.Clone(page.Records)
	return page, err
}

// share returns a page that refers to the store's own records.
func (m *Memory) share(name string, from int64, limit int) (Page, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	s := m.find(name)
	if s == nil {
		return Page{}, ErrNotFound
	}
	s.trim(m.retention)
	page := Page{ID: s.id, First: s.first, Last: s.last, Sealed: s.sealed, Aborted: s.aborted, Reason: s.reason}
	if from < s.first {
		return page, nil
	}
	room := Limits{Records: max(limit, 0), RecordBytes: memoryAppendBytes, Bytes: memoryAppendBytes}
	for _, a := range s.appends[sort.Search(len(s.appends), func(i int) bool { return s.appends[i].end() > from }):] {
		if len(page.Records) >= limit {
			break
		}
		page.Records = append(page.Records, a.records[max(from-a.first, 0):]...)
	}
	page.Records = slices.Clip(page.Records[:room.fit(page.Records)])
	return page, nil
}

// Watch implements [Store].
func (m *Memory) Watch(ctx context.Context, name string) <-chan struct{} {
	changed := make(chan struct{}, 1)
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.watchers[name] == nil {
		m.watchers[name] = map[chan struct{}]bool{}
	}
	m.watchers[name][changed] = true
	context.AfterFunc(ctx, func() {
		m.mu.Lock()
		defer m.mu.Unlock()
		if delete(m.watchers[name], changed); len(m.watchers[name]) == 0 {
			delete(m.watchers, name)
		}
	})
	return changed
}

func (m *Memory) signal(name string) {
	for changed := range m.watchers[name] {
		select {
		case changed <- struct{}{}:
		default:
		}
	}
}
