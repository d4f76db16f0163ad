package natsstore

import (
	"errors"
	"strings"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

// A server is the store's way to its JetStream stream.
type server struct {
	js     jetstream.JetStream
	conn   *nats.Conn
	link   *link
	api    string // what the subjects of JetStream's API begin with
	name   string
	wanted jetstream.StreamConfig
	seen   atomic.Pointer[sighting]

	looking, making *sharedCall // for the JetStream stream
	*admission
}

func newServer(js jetstream.JetStream, cfg Config, payload int) *server {
	api := jetstream.DefaultAPIPrefix
	if opts := js.Options(); opts.Domain != "" {
		api = "$JS." + opts.Domain + ".API."
	} else if opts.APIPrefix != "" {
		api = strings.TrimSuffix(opts.APIPrefix, ".") + "."
	}
	each := everyStream(cfg.Prefix)
	return &server{
		js: js, conn: js.Conn(), link: newLink(js.Conn()), api: api, name: cfg.Prefix,
		looking: newSharedCall(), making: newSharedCall(),
		admission: newAdmission(payload),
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

// errorCode returns JetStream's code for err, or 0 if err is not its answer.
func errorCode(err error) jetstream.ErrorCode {
	if refusal := (*jetstream.APIError)(nil); errors.As(err, &refusal) {
		return refusal.ErrorCode
	}
	return 0
}
