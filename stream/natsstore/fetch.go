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
)

// A query is the body of JetStream's requests for stored messages.
type query struct {
	LastOn   string    `json:"last_by_subj,omitempty"`
	NextOn   string    `json:"next_by_subj,omitempty"`
	From     uint64    `json:"seq,omitempty"`
	Since    time.Time `json:"start_time,omitzero"`
	Batch    int       `json:"batch,omitempty"`
	MaxBytes int       `json:"max_bytes,omitempty"`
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
	head, err := getter(s.current).entry(ctx, query{LastOn: at.log()})
	if errors.Is(err, errNoMessage) {
		return entry{}, nil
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
		if m, err := s.direct(ctx, q); err == nil && m.Header.Get(jetstream.StreamHeader) == s.name {
			return m, nil
		}
	}
	return s.leader(ctx, q)
}

func (s *server) request(ctx context.Context, verb string, q query) (*nats.Msg, error) {
	body, err := json.Marshal(q)
	if err != nil {
		return nil, err
	}
	if err := s.singles.Enter(ctx); err != nil {
		return nil, err
	}
	defer s.singles.Release()
	return s.conn.RequestWithContext(ctx, s.api+verb+s.name, body)
}

// leader is the getter that only the stream's leader answers.
func (s *server) leader(ctx context.Context, q query) (message, error) {
	var answer struct {
		Error   *jetstream.APIError
		Message struct {
			Subject    string
			Seq        uint64
			Hdrs, Data []byte
		}
	}
	reply, err := s.request(ctx, "STREAM.MSG.GET.", q)
	if err == nil {
		err = json.Unmarshal(reply.Data, &answer)
	}
	if err == nil && answer.Error != nil {
		err = answer.Error
	}
	switch code := errorCode(err); {
	case code == jetstream.JSErrCodeStreamNotFound:
		s.seen.Store(nil)
		return message{}, errNoMessage
	case code == jetstream.JSErrCodeMessageNotFound:
		return message{}, errNoMessage
	case err != nil:
		return message{}, fmt.Errorf("natsstore: reading JetStream stream %s: %w", s.name, err)
	}
	stored := answer.Message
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
	body, err := json.Marshal(query{NextOn: subject, From: from, Batch: n, MaxBytes: batchBytes})
	if err != nil {
		return nil, err
	}
	if err := s.batches.Enter(ctx); err != nil {
		return nil, err
	}
	defer s.batches.Release()

	replies := make(chan *nats.Msg, n+1) // a status ends the batch
	sub, err := s.conn.ChanSubscribe(s.conn.NewInbox(), replies)
	if err != nil {
		return nil, err
	}
	defer func() { _ = sub.Unsubscribe() }() // fails only if it has ended already
	if err := s.conn.PublishRequest(s.api+directGet+s.name, sub.Subject, body); err != nil {
		return nil, err
	}
	var batch []message
	for {
		select {
		case reply := <-replies:
			m, err := directMessage(reply)
			if err != nil {
				return batch, nil
			}
			batch = append(batch, m)
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}
