package testbed

import (
	"context"
	"math/rand/v2"
	"net"
	"sync"
	"sync/atomic"
	"testing"
)

// A Fault is what a proxy does with one read's worth of bytes.
type Fault int

const (
	// Pass forwards the bytes.
	Pass Fault = iota

	// Cut forwards some of the bytes, and closes the connection.
	Cut

	// LoseReply forwards a client's bytes, and closes the connection when the
	// server answers.
	LoseReply
)

// A Proxy stands between clients and one server, and breaks their connections.
type Proxy struct {
	listener net.Listener
	server   string
	decide   atomic.Pointer[func(request []byte) Fault]
	faults   atomic.Int64
	relays   sync.WaitGroup
}

// NewProxy starts a proxy for a server on loopback, until the test ends.
func NewProxy(t testing.TB, server string) *Proxy {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	p := &Proxy{listener: listener, server: server}
	ctx, stop := context.WithCancel(context.Background())
	p.relays.Go(func() {
		for client, err := listener.Accept(); err == nil; client, err = listener.Accept() {
			p.relays.Go(func() { p.relay(ctx, client) })
		}
	})
	t.Cleanup(func() {
		listener.Close()
		stop()
		p.relays.Wait()
	})
	return p
}

// Addr returns the address for clients.
func (p *Proxy) Addr() string { return p.listener.Addr().String() }

// Faults returns how many connections the proxy has broken.
func (p *Proxy) Faults() int64 { return p.faults.Load() }

// Inject has decide choose the fate of whatever clients send. Nil ends the faults.
func (p *Proxy) Inject(decide func(request []byte) Fault) {
	if decide == nil {
		p.decide.Store(nil)
	} else {
		p.decide.Store(&decide)
	}
}

// Randomly returns a seeded choice for Inject that breaks one send in n.
func Randomly(seed uint64, n int) func([]byte) Fault {
	var mu sync.Mutex
	random := rand.New(rand.NewPCG(seed, 0))
	return func([]byte) Fault {
		mu.Lock()
		defer mu.Unlock()
		if random.IntN(n) > 0 {
			return Pass
		}
		return Cut + Fault(random.IntN(2))
	}
}

func (p *Proxy) relay(ctx context.Context, client net.Conn) {
	defer client.Close()
	server, err := net.Dial("tcp", p.server)
	if err != nil {
		return
	}
	hangUp := func() {
		client.Close()
		server.Close()
	}
	defer context.AfterFunc(ctx, hangUp)()

	var losing atomic.Bool
	var directions sync.WaitGroup
	directions.Go(func() {
		defer hangUp()
		p.pump(server, client, func(reply []byte) ([]byte, bool) {
			if losing.Load() {
				return nil, true
			}
			return reply, false
		})
	})
	p.pump(client, server, func(request []byte) ([]byte, bool) {
		if decide := p.decide.Load(); decide != nil && !losing.Load() {
			switch (*decide)(request) {
			case Cut:
				return request[:len(request)/2], true
			case LoseReply:
				losing.Store(true)
			}
		}
		return request, false
	})
	hangUp()
	directions.Wait()
}

// pump copies until either side closes, or filter breaks the connection.
func (p *Proxy) pump(from, to net.Conn, filter func([]byte) (forward []byte, broken bool)) {
	buffer := make([]byte, 64<<10)
	for {
		n, err := from.Read(buffer)
		if err != nil {
			return
		}
		forward, broken := filter(buffer[:n])
		_, err = to.Write(forward)
		if broken {
			p.faults.Add(1)
		}
		if broken || err != nil {
			return
		}
	}
}
