package natsstore

import (
	"crypto/sha256"
	"encoding/base64"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"strconv"

	"github.com/nats-io/nats.go"

	"github.com/sheaf/sheaf/stream"
	"github.com/sheaf/sheaf/stream/internal/frame"
)

const (
	stateHeader = "Sheaf-State"

	// The server announces only a message's headers, so a body of up to
	// announcedBytes goes into this one as well.
	recordsHeader  = "Sheaf-Records"
	announcedBytes = 2 << 10
)

// A state describes a stream just after one append. Each log message has all of
// it, so the newest is enough, whatever has been trimmed.
type state struct {
	ID    string `json:"id"` // empty if there is no stream
	First int64  `json:"first"`
	Last  int64  `json:"last"`
	Count int64  `json:"count"` // of the records in this message, which end at Last

	Tag   uint64 `json:"tag,string,omitempty"`   // of the record at Last
	Prior uint64 `json:"prior,string,omitempty"` // the Tag of the message before

	// Sealed is not set with Aborted, since readers take it to mean complete.
	Sealed  bool   `json:"sealed,omitempty"`
	Aborted bool   `json:"aborted,omitempty"`
	Reason  []byte `json:"reason,omitempty"`

	Marks   marks `json:"marks"`             // those made since the archive was written
	Archive int64 `json:"archive,omitempty"` // how many times it has been
	Expires int64 `json:"expires,omitempty"` // when its schedule fires, in Unix milliseconds
}

// after returns the state that follows an append, but for marks and retention.
func (s state) after(a stream.Append) state {
	if s.ID == "" {
		s = state{ID: strconv.FormatUint(a.Nonce, 36), First: 1}
	}
	s.Count, s.Prior = int64(len(a.Records)), s.Tag
	s.Sealed, s.Aborted, s.Reason = a.Seal, a.Abort, []byte(a.Reason)
	if s.Count > 0 {
		s.Last += s.Count
		s.Tag = nextTag(s.Prior, a.Nonce, s.Last)
	}
	return s
}

// nextTag is the same only for the same append in the same place. It takes in the
// offset because every record of format 1 has the tag 0.
func nextTag(prior, nonce uint64, last int64) uint64 {
	var input [24]byte
	binary.BigEndian.PutUint64(input[0:], prior)
	binary.BigEndian.PutUint64(input[8:], nonce)
	binary.BigEndian.PutUint64(input[16:], uint64(last))
	sum := sha256.Sum256(input[:])
	return binary.BigEndian.Uint64(sum[:])
}

func (s state) ended() bool { return s.Sealed || s.Aborted }

// offset returns that of the message's first record.
func (s state) offset() int64 { return s.Last - s.Count + 1 }

func (s state) holds(offset int64) bool { return s.offset() <= offset && offset <= s.Last }

// page describes the stream, without records.
func (s state) page() stream.Page {
	return stream.Page{ID: s.ID, First: s.First, Last: s.Last, Sealed: s.ended(), Aborted: s.Aborted, Reason: string(s.Reason)}
}

// runs cover the message's records, and the one before them.
func (s state) runs() []stream.Run {
	return []stream.Run{{First: s.offset() - 1, Tag: s.Prior}, {First: s.offset(), Tag: s.Tag}}
}

func (s state) plausible() bool {
	return s.ID != "" && 0 <= s.Count && s.Count <= s.Last && 1 <= s.First && s.First-1 <= s.Last &&
		(s.Count == 0 || !s.ended()) && (!s.Sealed || !s.Aborted)
}

// An entry is a message of a stream's log.
type entry struct {
	state
	sequence uint64
	body     []byte
}

func encodeEntry(at subjects, s state, body []byte) (*nats.Msg, error) {
	encoded, err := json.Marshal(s)
	header := nats.Header{formatHeader: {messageFormat}, stateHeader: {string(encoded)}}
	if 0 < len(body) && len(body) <= announcedBytes {
		header.Set(recordsHeader, base64.StdEncoding.EncodeToString(body))
	}
	return &nats.Msg{Subject: at.log(), Header: header, Data: body}, err
}

// decodeEntry gives a zero state for the message that the server leaves for a
// moment in place of an expired stream.
func decodeEntry(m message) (entry, error) {
	if err := m.checkFormat(); err != nil || m.Header.Get(schedulerHeader) != "" {
		return entry{sequence: m.Sequence}, err
	}
	s, ok := decodeState(m.Header)
	if !ok || s.Count > int64(len(m.Data)) {
		return entry{}, m.unreadable("has a damaged " + stateHeader)
	}
	return entry{s, m.Sequence, m.Data}, nil
}

func decodeState(header nats.Header) (s state, ok bool) {
	err := json.Unmarshal([]byte(header.Get(stateHeader)), &s)
	return s, err == nil && s.plausible()
}

// unpack returns the entry's records, which share the memory of its body.
func (e entry) unpack() ([][]byte, error) {
	records, rest := make([][]byte, 0, min(e.Count, int64(len(e.body)))), e.body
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
