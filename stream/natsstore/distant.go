package natsstore

import (
	"cmp"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/sheaf/sheaf/internal/cause"
)

// The leader gives a message in base64, which can take it over max_payload. A
// server drops a leaf node's link for that, with all who use it. So a client that
// may be behind one asks the leader only how far the stream has come, and takes
// messages as they are, by direct gets.

// isAmong reports whether the client is connected to one of a stream's cluster.
func (s *server) isAmong(cluster *jetstream.ClusterInfo) bool {
	return cluster != nil && (cluster.Leader == s.conn.ConnectedServerName() ||
		cluster.Name != "" && cluster.Name == s.conn.ConnectedClusterName())
}

const upToHeader = "Nats-UpTo-Sequence" // the last sequence of the copy that answered

var (
	errNoLeader = errors.New("natsstore: the JetStream stream has no leader")
	errBehind   = errors.New("natsstore: no up-to-date copy of the JetStream stream answered")
)

// leadersEnd returns the JetStream stream's last sequence, or errNoMessage if a
// subject has no message.
func (s *server) leadersEnd(ctx context.Context, subject string) (uint64, error) {
	info, err := s.ask(ctx, "STREAM.INFO.", query{CountOn: subject, small: true})
	switch {
	case err != nil:
		return 0, err
	case info.Cluster.RaftGroup != "" && info.Cluster.LeaderSince == nil: // any replica answers then
		return 0, errNoLeader
	case info.State.Subjects[subject] == 0:
		return 0, errNoMessage
	}
	return info.State.LastSeq, nil
}

// distantLast answers a query with LastOn, from a copy that has come as
// far as the leader had when it was called.
func (s *server) distantLast(ctx context.Context, q query) (message, error) {
	subject := q.LastOn
	end, err := s.leadersEnd(ctx, subject)
	if err != nil {
		return message{}, err
	}
	return awaitCopy(ctx, func() (message, error) {
		batch, status, err := s.gather(ctx, s.gateFor(q), query{LastOnEach: []string{subject}, Batch: 1})
		if err != nil {
			return message{}, err
		}
		if len(batch) == 0 { // it may have expired meanwhile
			_, err := s.leadersEnd(ctx, subject)
			return message{}, cmp.Or(err, errBehind)
		}
		if reached, err := strconv.ParseUint(status.Get(upToHeader), 10, 64); err != nil || reached < end {
			return message{}, errBehind
		}
		return batch[0], nil
	})
}

// distantNext answers a query with NextOn. A replica that lags lacks only the
// newest messages, so any that it gives is right. A mirror may lack old ones too.
func (s *server) distantNext(ctx context.Context, q query) (message, error) {
	return awaitCopy(ctx, func() (message, error) {
		m, err := s.direct(ctx, q)
		switch {
		case errors.Is(err, errNoMessage):
			return message{}, s.confirmNone(ctx, q)
		case err != nil || !s.isMirrored(m):
			return m, err
		case base64.StdEncoding.EncodedLen(len(m.Data)+envelopeBytes) < int(s.conn.MaxPayload()):
			return s.leader(ctx, q) // the mirror may be the only copy that this client reaches
		}
		return message{}, errBehind
	})
}

// confirmNone returns errNoMessage if even the newest message comes before what
// q asks for, and errBehind if it does not.
func (s *server) confirmNone(ctx context.Context, q query) error {
	newest, err := s.distantLast(ctx, query{LastOn: q.NextOn})
	if err != nil {
		return err
	}
	stored, err := time.Parse(time.RFC3339Nano, newest.Header.Get(jetstream.TimeStampHeaer))
	switch {
	case err != nil:
		return newest.unreadable("has no time")
	case newest.Sequence < q.From || stored.Before(q.Since):
		return errNoMessage
	}
	return errBehind
}

const longestCatchUpPause = 100 * time.Millisecond

// awaitCopy calls get until it gives anything but errBehind.
func awaitCopy(ctx context.Context, get func() (message, error)) (message, error) {
	for pause := time.Millisecond; ; pause = min(2*pause, longestCatchUpPause) {
		m, err := get()
		if !errors.Is(err, errBehind) {
			return m, err
		}
		if ended := cause.Sleep(ctx, pause); ended != nil {
			return message{}, fmt.Errorf("%w: %w", errBehind, ended)
		}
	}
}
