package integration

import (
	"strings"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/sheaf/sheaf/stream/natsstore"
)

// relayed returns a client on c's connection whose calls to JetStream's API go
// to intercept first. Those that it does not answer go on to the server.
func (c natsClient) relayed(cfg natsstore.Config, intercept func(request *nats.Msg) (answered bool)) natsClient {
	c.t.Helper()
	conn := c.js.Conn()
	_, err := conn.Subscribe("relay.>", func(m *nats.Msg) {
		m.Subject = jetstream.DefaultAPIPrefix + strings.TrimPrefix(m.Subject, "relay.")
		if !intercept(m) {
			_ = conn.PublishMsg(m) // fails only once the test has closed the connection
		}
	})
	c.must(err)
	js, err := jetstream.NewWithAPIPrefix(conn, "relay")
	c.must(err)
	c.Store, err = natsstore.New(js, cfg)
	c.must(err)
	return c
}
