package natsstore

import (
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/nats-io/nats.go"

	"github.com/sheaf/sheaf/stream"
	"github.com/sheaf/sheaf/stream/internal/frame"
)

const (
	formatVersion = "1"
	formatHeader  = "Sheaf-Format"
	stateHeader   = "Sheaf-State"
	formatKey     = "sheaf.format" // in the JetStream stream's metadata
)

// subjects is the two tokens that all of one stream's subjects begin with.
type subjects string

func subjectsOf(prefix, name string) subjects {
	var b strings.Builder
	b.WriteString(prefix + ".")
	for _, c := range []byte(name) {
		if 'a' <= c && c <= 'z' || 'A' <= c && c <= 'Z' || '0' <= c && c <= '9' || c == '-' || c == '_' {
			b.WriteByte(c)
		} else {
			fmt.Fprintf(&b, "%%%02X", c)
		}
	}
	return subjects(b.String())
}

// JetStream stores the first two. The others are plain messages.
func (s subjects) log() string      { return string(s) + ".log" }
func (s subjects) archive() string  { return string(s) + ".archive" }
func (s subjects) appended() string { return string(s) + ".appended" }
func (s subjects) turn() string     { return string(s) + ".turn" }

// A message is one that JetStream has stored.
type message struct {
	Subject  string
	Sequence uint64
	Header   nats.Header
	Data     []byte
}

func (m message) unreadable(why string) error {
	return fmt.Errorf("%w: message %d on %s %s", stream.ErrFormat, m.Sequence, m.Subject, why)
}

func (m message) checkFormat() error {
	if why := formatFault(m.Header.Get(formatHeader)); why != "" {
		return m.unreadable(why)
	}
	return nil
}

// formatFault says what is wrong with a format version, if anything.
func formatFault(version string) string {
	switch version {
	case formatVersion:
		return ""
	case "":
		return "holds something else than Sheaf's data"
	}
	return fmt.Sprintf("has format version %s, and this release reads version %s", version, formatVersion)
}

// A state describes a stream just after one append. Each log message has all of
// it, so the newest is enough, whatever has been trimmed.
type state struct {
	ID     string `json:"id"` // empty if there is no stream
	First  int64  `json:"first"`
	Last   int64  `json:"last"`
	Count  int64  `json:"count"` // of the records in this message, which end at Last
	Sealed bool   `json:"sealed,omitempty"`

	Marks   marks `json:"marks"`             // those made since the archive was written
	Archive int64 `json:"archive,omitempty"` // how many times it has been
	Expires int64 `json:"expires,omitempty"` // when its schedule fires, in Unix milliseconds
}

// An entry is a message of a stream's log.
type entry struct {
	state
	sequence uint64
	body     []byte
}

// offset returns that of the entry's first record.
func (e entry) offset() int64 { return e.Last - e.Count + 1 }

func (e entry) holds(offset int64) bool { return e.offset() <= offset && offset <= e.Last }

func encodeEntry(at subjects, s state, body []byte) (*nats.Msg, error) {
	encoded, err := json.Marshal(s)
	header := nats.Header{formatHeader: {formatVersion}, stateHeader: {string(encoded)}}
	return &nats.Msg{Subject: at.log(), Header: header, Data: body}, err
}

// decodeEntry gives a zero state for the message that the server leaves for a
// moment in place of an expired stream.
func decodeEntry(m message) (entry, error) {
	e := entry{sequence: m.Sequence}
	if err := m.checkFormat(); err != nil || m.Header.Get(schedulerHeader) != "" {
		return e, err
	}
	err := json.Unmarshal([]byte(m.Header.Get(stateHeader)), &e.state)
	if err != nil || e.ID == "" || e.Count < 0 || e.Count > min(e.Last, int64(len(m.Data))) ||
		e.First < 1 || e.First > e.Last+1 || e.Sealed != (e.Count == 0) {
		return entry{}, m.unreadable("has a damaged " + stateHeader)
	}
	e.body = m.Data
	return e, nil
}

// unpack returns the entry's records, which share the memory of its body.
func (e entry) unpack() ([][]byte, error) {
	records, rest := make([][]byte, 0, e.Count), e.body
	for range e.Count {
		record, after, ok := frame.Cut(rest)
		if !ok {
			break
		}
		records, rest = append(records, record), after
	}
	if int64(len(records)) != e.Count || len(rest) > 0 {
		return nil, fmt.Errorf("%w: message %d has damaged records", stream.ErrFormat, e.sequence)
	}
	return records, nil
}

const (
	recentMarks   = 16   // the most in a log message
	archivedMarks = 1024 // the most in an archive
	markBytes     = 176  // the most that one takes as JSON
)

type mark struct {
	Producer string `json:"producer"` // from producerKey
	Epoch    int64  `json:"epoch"`
	Sequence int64  `json:"sequence"`
	Last     int64  `json:"last"`
	Digest   uint64 `json:"digest,string"`
}

// producerKey gives any name a short form that JSON can hold.
func producerKey(name string) string {
	sum := sha256.Sum256([]byte(name))
	return base64.RawURLEncoding.EncodeToString(sum[:16])
}

// marks has at most one for each producer, oldest first.
type marks []mark

func (ms marks) find(producer string) (stream.Mark, bool) {
	for _, m := range ms {
		if m.Producer == producer {
			return stream.Mark{Epoch: m.Epoch, Sequence: m.Sequence, Last: m.Last, Digest: m.Digest}, true
		}
	}
	return stream.Mark{}, false
}

// with returns a copy in which newer marks replace their producers' older ones.
func (ms marks) with(newer ...mark) marks {
	kept := slices.DeleteFunc(slices.Clone(ms), func(m mark) bool {
		_, replaced := marks(newer).find(m.Producer)
		return replaced
	})
	return append(kept, newer...)
}

// An archive holds the marks that no longer travel in log messages. It tells
// only of appends before the one that wrote it, so it is true even if a full
// server stored it and then refused the rest of the batch.
type archive struct {
	ID        string `json:"id"`
	Edition   int64  `json:"edition"` // compare state.Archive
	Forgotten int64  `json:"forgotten"`
	Marks     marks  `json:"marks"`
}

// absorb returns the edition that follows, with the marks of s and no more than limit.
func (a archive) absorb(s state, limit int) archive {
	a.ID, a.Edition, a.Marks = s.ID, s.Archive+1, a.Marks.with(s.Marks...)
	if excess := len(a.Marks) - limit; excess > 0 {
		a.Forgotten, a.Marks = max(a.Forgotten, a.Marks[excess-1].Last), a.Marks[excess:]
	}
	return a
}

func encodeArchive(at subjects, a archive) (*nats.Msg, error) {
	encoded, err := json.Marshal(a)
	header := nats.Header{formatHeader: {formatVersion}, nats.MsgRollup: {nats.MsgRollupSubject}}
	return &nats.Msg{Subject: at.archive(), Header: header, Data: encoded}, err
}

func decodeArchive(m message) (archive, error) {
	var a archive
	if err := m.checkFormat(); err != nil {
		return a, err
	}
	if json.Unmarshal(m.Data, &a) != nil || a.ID == "" || a.Edition < 1 {
		return archive{}, m.unreadable("is a damaged archive")
	}
	return a, nil
}
