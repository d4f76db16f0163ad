package natsstore

import (
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"slices"

	"github.com/nats-io/nats.go"

	"github.com/sheaf/sheaf/stream"
)

const (
	recentMarks   = 16   // the most in a log message
	archivedMarks = 1024 // the most of each kind in an archive: see stream.Mark.Fences
	markBytes     = 176  // the most that one takes as JSON
)

type mark struct {
	Producer string `json:"producer"` // from producerKey
	Epoch    int64  `json:"epoch"`
	Sequence int64  `json:"sequence"`
	Last     int64  `json:"last"`
	Digest   uint64 `json:"digest,string"`
}

func (m mark) public() stream.Mark {
	return stream.Mark{Epoch: m.Epoch, Sequence: m.Sequence, Last: m.Last, Digest: m.Digest}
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
			return m.public(), true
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

// absorb returns the edition that follows, with the marks of s and no more than
// limit of each kind.
func (a archive) absorb(s state, limit int) archive {
	a.ID, a.Edition, a.Marks = s.ID, s.Archive+1, a.Marks.with(s.Marks...)
	var fences, others int
	kept := make(marks, 0, len(a.Marks))
	for _, m := range slices.Backward(a.Marks) {
		count := &others
		if m.public().Fences() {
			count = &fences
		}
		if *count++; *count <= limit {
			kept = append(kept, m)
		} else {
			a.Forgotten = max(a.Forgotten, m.Last)
		}
	}
	slices.Reverse(kept)
	a.Marks = kept
	return a
}

func encodeArchive(at subjects, a archive) (*nats.Msg, error) {
	encoded, err := json.Marshal(a)
	header := nats.Header{formatHeader: {messageFormat}, nats.MsgRollup: {nats.MsgRollupSubject}}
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
