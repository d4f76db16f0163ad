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
	memoryProducers   = 4096 // remembered for each stream
)

// Limits implements [Store]: 10,000 records and 4 MiB.
func (m *Memory) Limits() Limits {
	return Limits{Records: 10_000, RecordBytes: memoryAppendBytes, Bytes: memoryAppendBytes}
}

type memoryStream struct {
	id          string
	first, last int64
	sealed      bool
	runs        []memoryRun // the first may begin before first
	appended    time.Time
	expiry      *time.Timer

	marks     map[string]*memoryMark
	byAge     container.List[memoryMark]
	forgotten int64
}

// A memoryRun is the records of one append, which never change.
type memoryRun struct {
	first   int64
	records [][]byte
	at      time.Time
}

func (r memoryRun) end() int64 { return r.first + int64(len(r.records)) }

type memoryMark struct {
	Mark
	producer string
	link     container.Link[memoryMark]
}

// Append implements [Store].
func (m *Memory) Append(ctx context.Context, name string, a Append) (int64, error) {
	if err := a.Check(name, m.Limits()); err != nil {
		return 0, err
	}
	if ctx.Err() != nil {
		return 0, cause.Chain(ErrNotWritten, cause.Ended(ctx))
	}
	records, digest := cloneRecords(a.Records), a.Digest()

	m.mu.Lock()
	defer m.mu.Unlock()
	s := m.find(name)
	if s == nil {
		s = &memoryStream{id: rand.Text(), first: 1, marks: map[string]*memoryMark{}}
	}
	standing := Standing{Last: s.last, Sealed: s.sealed, Forgotten: s.forgotten}
	if mark := s.marks[a.Producer]; mark != nil {
		standing.Latest = mark.Mark
	}
	if repeat, err := a.Admit(standing); err != nil {
		return 0, err
	} else if repeat {
		return standing.Latest.Last, nil
	}

	m.streams[name], s.appended, s.sealed = s, time.Now(), a.Seal
	if !a.Seal {
		s.runs = append(s.runs, memoryRun{s.last + 1, records, s.appended})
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
	}
	mark.Mark = latest
	s.byAge.Remove(&mark.link)
	s.byAge.Push(mark, &mark.link)
	if len(s.marks) > memoryProducers {
		oldest := s.byAge.Front()
		s.byAge.Remove(&oldest.link)
		delete(s.marks, oldest.producer)
		s.forgotten = oldest.Last
	}
}

func (s *memoryStream) trim(r Retention) {
	if r.MaxRecords > 0 {
		s.first = max(s.first, s.last-r.MaxRecords+1)
	}
	for len(s.runs) > 0 && (s.runs[0].end() <= s.first || r.MaxAge > 0 && time.Since(s.runs[0].at) >= r.MaxAge) {
		s.first = max(s.first, s.runs[0].end())
		s.runs[0], s.runs = memoryRun{}, s.runs[1:]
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
	page.Records = cloneRecords(page.Records)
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
	page := Page{ID: s.id, First: s.first, Last: s.last, Sealed: s.sealed}
	if from < s.first {
		return page, nil
	}
	room := Limits{Records: max(limit, 0), RecordBytes: memoryAppendBytes, Bytes: memoryAppendBytes}
	for _, run := range s.runs[sort.Search(len(s.runs), func(i int) bool { return s.runs[i].end() > from }):] {
		if len(page.Records) >= limit {
			break
		}
		page.Records = append(page.Records, run.records[max(from-run.first, 0):]...)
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
