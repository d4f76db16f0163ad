package natsstore

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/sheaf/sheaf/backoff"
	"github.com/sheaf/sheaf/internal/cause"
	"github.com/sheaf/sheaf/stream"
	"github.com/sheaf/sheaf/stream/internal/gate"
)

// A server is the store's link to its JetStream stream.
type server struct {
	js     jetstream.JetStream
	conn   *nats.Conn
	api    string // what the subjects of JetStream's API begin with
	name   string
	wanted jetstream.StreamConfig
	seen   atomic.Pointer[sighting]

	// A server drops a client that has 64 MiB waiting for it, so these bound
	// the requests under way: for one message, and for a batch.
	singles, batches gate.Gate
}

const batchBytes = 4 << 20

func newServer(js jetstream.JetStream, cfg Config, payload int) *server {
	api := jetstream.DefaultAPIPrefix
	if opts := js.Options(); opts.Domain != "" {
		api = "$JS." + opts.Domain + ".API."
	} else if opts.APIPrefix != "" {
		api = strings.TrimSuffix(opts.APIPrefix, ".") + "."
	}
	each := subjects(cfg.Prefix + ".*")
	return &server{
		js: js, conn: js.Conn(), api: api, name: cfg.Prefix,
		singles: make(gate.Gate, max(16<<20/payload, 1)),
		batches: make(gate.Gate, max(16<<20/(batchBytes+payload), 1)),
		wanted: jetstream.StreamConfig{
			Name:               cfg.Prefix,
			Subjects:           []string{each.log(), each.archive()},
			Metadata:           map[string]string{formatKey: settingsFormat},
			Storage:            cfg.Storage,
			Replicas:           cfg.Replicas,
			AllowDirect:        true,
			AllowRollup:        true,
			AllowMsgTTL:        true,
			AllowMsgSchedules:  true,
			AllowAtomicPublish: true,
			// A subscriber to the log itself would hear of an append before it is stored.
			RePublish: &jetstream.RePublish{
				Source:      each.log(),
				Destination: subjects(cfg.Prefix + ".{{wildcard(1)}}").appended(),
				HeadersOnly: true,
			},
		},
	}
}

// A moment is when something was learnt from the server.
type moment struct {
	at         time.Time
	reconnects uint64
}

func (s *server) now() moment { return moment{time.Now(), s.conn.Stats().Reconnects} }

// within reports whether m is no older than age, and on the present connection.
func (s *server) within(age time.Duration, m moment) bool {
	return time.Since(m.at) < age && s.conn.Stats().Reconnects == m.reconnects
}

// A sighting is the JetStream stream as it was last found.
type sighting struct {
	moment
	jetstream.Stream
	replicated bool
}

const (
	sightingLife = 5 * time.Second

	codeSubjectsOverlap jetstream.ErrorCode = 10065
	codeLevelTooLow     jetstream.ErrorCode = 10185
)

// find returns the JetStream stream, or jetstream.ErrStreamNotFound.
func (s *server) find(ctx context.Context) (*sighting, error) {
	if seen := s.seen.Load(); seen != nil && s.within(sightingLife, seen.moment) {
		return seen, nil
	}
	now := s.now()
	found, err := s.js.Stream(ctx, s.name)
	if err != nil {
		return nil, fmt.Errorf("natsstore: finding JetStream stream %s: %w", s.name, err)
	}
	cfg := found.CachedInfo().Config
	if err := checkVersion(cfg.Metadata); err != nil {
		return nil, err
	}
	if why := configFault(cfg); why != "" {
		return nil, fmt.Errorf("%w: JetStream stream %s %s", stream.ErrFormat, s.name, why)
	}
	seen := &sighting{now, found, cfg.Replicas > 1}
	s.seen.Store(seen)
	return seen, nil
}

// configFault says why a JetStream stream cannot be used, if it cannot.
func configFault(cfg jetstream.StreamConfig) string {
	if why := formatFault(cfg.Metadata[formatKey], settingsFormat); why != "" {
		return why
	}
	if cfg.Retention != jetstream.LimitsPolicy || cfg.MaxAge > 0 || max(cfg.MaxMsgs, cfg.MaxMsgsPerSubject, cfg.MaxBytes) > 0 {
		return "is set to remove messages by itself; use Config.Retention instead"
	}
	return ""
}

// ensure makes the JetStream stream if it is missing, and checks it and its server.
func (s *server) ensure(ctx context.Context) error {
	_, err := s.find(ctx)
	if !errors.Is(err, jetstream.ErrStreamNotFound) {
		return err
	}
	err = s.create(ctx)
	switch code := errorCode(err); {
	case code == codeLevelTooLow:
		return tooOld("2.12 or earlier") // the refusal does not say which
	case code == codeSubjectsOverlap:
		return fmt.Errorf("%w: another JetStream stream holds subjects under %s: %w", stream.ErrFormat, s.name, err)
	case err != nil && code != jetstream.JSErrCodeStreamNameInUse:
		return fmt.Errorf("natsstore: making JetStream stream %s: %w", s.name, err)
	}
	_, err = s.find(ctx) // its leader need not be the server that made it
	return err
}

// create makes its own request, because the client's CreateStream cannot send
// the header that keeps an old server from making the stream.
func (s *server) create(ctx context.Context) error {
	body, err := json.Marshal(s.wanted)
	if err != nil {
		return err
	}
	if _, bounded := ctx.Deadline(); !bounded {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, s.js.Options().DefaultTimeout)
		defer cancel()
	}
	reply, err := s.conn.RequestMsgWithContext(ctx, &nats.Msg{
		Subject: s.api + "STREAM.CREATE." + s.name,
		Header:  nats.Header{neededLevelHeader: {strconv.Itoa(neededLevel)}},
		Data:    body,
	})
	if err != nil {
		return err
	}
	var answer struct{ Error *jetstream.APIError }
	if err := json.Unmarshal(reply.Data, &answer); err != nil || answer.Error == nil {
		return err
	}
	return answer.Error
}

// errorCode returns JetStream's code for err, or 0 if err is not its answer.
func errorCode(err error) jetstream.ErrorCode {
	if answer := (*jetstream.APIError)(nil); errors.As(err, &answer) {
		return answer.ErrorCode
	}
	return 0
}

const linkCheck = 50 * time.Millisecond

var errLinkLost = errors.New("natsstore: the connection to the server was lost")

// connected runs call once the client is connected, and cancels it if the
// connection breaks: the client itself would go on waiting for a lost reply.
func (s *server) connected(ctx context.Context, call func(context.Context) error) error {
	for !s.conn.IsConnected() {
		if s.conn.IsClosed() {
			return backoff.Permanent(nats.ErrConnectionClosed)
		}
		if err := cause.Sleep(ctx, linkCheck); err != nil {
			return fmt.Errorf("%w: %w", errLinkLost, err)
		}
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	began := s.now()
	defer time.AfterFunc(linkCheck, func() {
		for s.conn.IsConnected() && s.conn.Stats().Reconnects == began.reconnects {
			if cause.Sleep(ctx, linkCheck) != nil {
				return
			}
		}
		cancel(errLinkLost)
	}).Stop()

	err := call(ctx)
	if errors.Is(err, context.Canceled) && errors.Is(context.Cause(ctx), errLinkLost) {
		return errLinkLost
	}
	return err
}
