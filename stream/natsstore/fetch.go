package natsstore

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/sheaf/sheaf/stream/internal/gate"
)

// A query is the body of JetStream's requests about stored messages.
type query struct {
	LastOn   string    `json:"last_by_subj,omitempty"`
	NextOn   string    `json:"next_by_subj,omitempty"`
	From     uint64    `json:"seq,omitempty"`
	Since    time.Time `json:"start_time,omitzero"`
	Batch    int       `json:"batch,omitempty"`
	MaxBytes int       `json:"max_bytes,omitempty"`

	LastOnEach []string `json:"multi_last,omitempty"`
	CountOn    string   `json:"subjects_filter,omitempty"`

	small bool // the answer is expected to be
}

// A getter answers a query for one message, or returns errNoMessage.
type getter func(context.Context, query) (message, error)

var errNoMessage = errors.New("natsstore: no such message")

func (get getter) entry(ctx context.Context, q query) (entry, error) {
	m, err := get(ctx, q)
	if err != nil {
		return entry{}, err
	}
	return decodeEntry(m)
}

// head returns the newest entry of a log, or a zero one.
func (s *server) head(ctx context.Context, at subjects) (entry, error) {
	head, err := getter(s.current).entry(ctx, query{LastOn: at.log(), small: s.expectSmall(at)})
	if errors.Is(err, errNoMessage) {
		err = nil
	}
	if err == nil {
		s.noteHead(at, len(head.body))
	}
	return head, err
}

// current is the getter whose answers are up to date. It takes the faster
// direct answer only where no other copy can have given it.
func (s *server) current(ctx context.Context, q query) (message, error) {
	seen, err := s.find(ctx)
	if errors.Is(err, jetstream.ErrStreamNotFound) {
		return message{}, errNoMessage
	} else if err != nil {
		return message{}, err
	}
	if !seen.replicated {
		if m, err := s.direct(ctx, q); err == nil && !s.isMirrored(m) {
			return m, nil
		}
	}
	switch {
	case !seen.distant:
		return s.leader(ctx, q)
	case q.LastOn != "":
		return s.distantLast(ctx, q)
	}
	return s.distantNext(ctx, q)
}

// isMirrored reports whether a direct answer came from a mirror.
func (s *server) isMirrored(m message) bool { return m.Header.Get(jetstream.StreamHeader) != s.name }

func (s *server) request(ctx context.Context, verb string, q query) (*nats.Msg, error) {
	body, err := json.Marshal(q)
	if err != nil {
		return nil, err
	}
	bound := s.gateFor(q)
	if err := enterInTime(ctx, bound); err != nil {
		return nil, err
	}
	defer bound.Release()
	return s.conn.RequestWithContext(ctx, s.api+verb+s.name, body)
}

// An answer has what the store needs of STREAM.MSG.GET's or STREAM.INFO's.
type answer struct {
	Error   *jetstream.APIError
	Message struct {
		Subject    string
		Seq        uint64
		Hdrs, Data []byte
	}
	State   jetstream.StreamState
	Cluster jetstream.ClusterInfo
}

// ask gives errNoMessage if the message or the JetStream stream is missing.
func (s *server) ask(ctx context.Context, verb string, q query) (a answer, _ error) {
	reply, err := s.request(ctx, verb, q)
	if err == nil {
		err = json.Unmarshal(reply.Data, &a)
	}
	if err == nil && a.Error != nil {
		err = a.Error
	}
	switch code := errorCode(err); {
	case code == jetstream.JSErrCodeStreamNotFound:
		s.seen.Store(nil)
		return a, errNoMessage
	case code == jetstream.JSErrCodeMessageNotFound:
		return a, errNoMessage
	case err != nil:
		return a, fmt.Errorf("natsstore: reading JetStream stream %s: %w", s.name, err)
	}
	return a, nil
}

// leader is the getter that only the stream's leader answers.
func (s *server) leader(ctx context.Context, q query) (message, error) {
	a, err := s.ask(ctx, "STREAM.MSG.GET.", q)
	if err != nil {
		return message{}, err
	}
	stored := a.Message
	header, _ := nats.DecodeHeadersMsg(stored.Hdrs) // a message without any is refused as foreign
	return message{stored.Subject, stored.Seq, header, stored.Data}, nil
}

const directGet = "DIRECT.GET."

// direct is the getter that any replica or mirror may answer, however far behind.
func (s *server) direct(ctx context.Context, q query) (message, error) {
	reply, err := s.request(ctx, directGet, q)
	if errors.Is(err, nats.ErrNoResponders) {
		return message{}, errNoMessage
	} else if err != nil {
		return message{}, err
	}
	return directMessage(reply)
}

// directMessage gives errNoMessage for a reply that is only a status.
func directMessage(reply *nats.Msg) (message, error) {
	sequence, err := strconv.ParseUint(reply.Header.Get(jetstream.SequenceHeader), 10, 64)
	if err != nil {
		return message{}, errNoMessage
	}
	return message{reply.Header.Get(jetstream.SubjectHeader), sequence, reply.Header, reply.Data}, nil
}

// directBatch is like direct, for up to n messages of a subject from a sequence on.
func (s *server) directBatch(ctx context.Context, subject string, from uint64, n int) ([]message, error) {
	if n == 1 { // for a batch, the server would count all the messages that follow
		m, err := s.direct(ctx, query{NextOn: subject, From: from})
		return []message{m}, err
	}
	batch, _, err := s.gather(ctx, s.batches, query{NextOn: subject, From: from, Batch: n, MaxBytes: batchBytes})
	return batch, err
}

// gather makes a direct get of up to q.Batch messages, and also returns the
// status that ends them.
func (s *server) gather(ctx context.Context, bound gate.Gate, q query) (batch []message, status nats.Header, _ error) {
	body, err := json.Marshal(q)
	if err != nil {
		return nil, nil, err
	}
	if err := enterInTime(ctx, bound); err != nil {
		return nil, nil, err
	}
	defer bound.Release()

	replies := make(chan *nats.Msg, q.Batch+1)
	sub, err := s.conn.ChanSubscribe(s.conn.NewInbox(), replies)
	if err != nil {
		return nil, nil, err
	}
	defer func() { _ = sub.Unsubscribe() }() // fails only if it has ended already
	if err := s.conn.PublishRequest(s.api+directGet+s.name, sub.Subject, body); err != nil {
		return nil, nil, err
	}
	for {
		select {
		case reply := <-replies:
			m, err := directMessage(reply)
			if err != nil {
				return batch, reply.Header, nil
			}
			batch = append(batch, m)
		case <-ctx.Done():
			return nil, nil, ctx.Err()
		}
	}
}
