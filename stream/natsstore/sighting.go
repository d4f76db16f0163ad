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

	"github.com/sheaf/sheaf/stream"
)

// A sighting is the JetStream stream as it was last found.
type sighting struct {
	moment
	jetstream.Stream
	replicated bool
	distant    bool // a leaf node may lie between, and direct gets are allowed
}

const (
	sightingLife = 5 * time.Second

	codeSubjectsOverlap jetstream.ErrorCode = 10065
	codeLevelTooLow     jetstream.ErrorCode = 10185
)

// find returns the JetStream stream, or jetstream.ErrStreamNotFound.
func (s *server) find(ctx context.Context) (*sighting, error) {
	for {
		if seen := s.lately(); seen != nil {
			return seen, nil
		}
		if err := s.looking.do(ctx, s.look); err != nil {
			return nil, err
		}
	}
}

// lately returns the last sighting, or nil if that is stale.
func (s *server) lately() *sighting {
	if seen := s.seen.Load(); seen != nil && s.within(sightingLife, seen.moment) {
		return seen
	}
	return nil
}

func (s *server) look(ctx context.Context) error {
	if s.lately() != nil {
		return nil
	}
	reconnects := s.now().reconnects
	found, err := s.js.Stream(ctx, s.name)
	if err != nil {
		return fmt.Errorf("natsstore: finding JetStream stream %s: %w", s.name, err)
	}
	cfg := found.CachedInfo().Config
	if err := checkVersion(cfg.Metadata); err != nil {
		return err
	}
	if why := configFault(cfg); why != "" {
		return fmt.Errorf("%w: JetStream stream %s %s", stream.ErrFormat, s.name, why)
	}
	s.seen.Store(&sighting{
		moment: moment{time.Now(), reconnects}, Stream: found,
		replicated: cfg.Replicas > 1,
		distant:    cfg.AllowDirect && !s.isAmong(found.CachedInfo().Cluster),
	})
	return nil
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
	err = s.making.do(ctx, s.create)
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
	var a answer
	if err := json.Unmarshal(reply.Data, &a); err != nil || a.Error == nil {
		return err
	}
	return a.Error
}
