package testbed

import (
	"errors"
	"fmt"
	"net"
	"net/url"
	"slices"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
)

// NATS is a nats-server with JetStream, inside this process.
type NATS struct {
	*server.Server
	options *server.Options
}

const natsPatience = 20 * time.Second

// StartNATS starts a server on loopback that keeps its data in dir. The caller stops it.
func StartNATS(dir string, adjust ...func(*server.Options)) (*NATS, error) {
	n := &NATS{options: &server.Options{
		Host: "127.0.0.1", Port: server.RANDOM_PORT, JetStream: true, StoreDir: dir, NoSigs: true, NoLog: true,
	}}
	for _, f := range adjust {
		f(n.options)
	}
	return n, n.Start()
}

// NewNATS starts a server until the test ends.
func NewNATS(t testing.TB, adjust ...func(*server.Options)) *NATS {
	t.Helper()
	n, err := StartNATS(t.TempDir(), adjust...)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(n.Stop)
	return n
}

// NewNATSCluster starts three servers until the test ends, and waits for their election.
func NewNATSCluster(t testing.TB, adjust ...func(*server.Options)) []*NATS {
	t.Helper()
	var routes []*url.URL
	ports := []int{FreePort(t), FreePort(t), FreePort(t)}
	for _, port := range ports {
		routes = append(routes, &url.URL{Scheme: "nats", Host: fmt.Sprintf("127.0.0.1:%d", port)})
	}
	var nodes []*NATS
	for i, port := range ports {
		join := func(o *server.Options) {
			o.ServerName, o.Routes = fmt.Sprint("node", i), routes
			o.Cluster = server.ClusterOpts{Name: "testbed", Host: "127.0.0.1", Port: port}
		}
		nodes = append(nodes, NewNATS(t, append(slices.Clip(adjust), join)...))
	}
	for began := time.Now(); time.Since(began) < natsPatience; time.Sleep(20 * time.Millisecond) {
		for _, n := range nodes {
			if len(n.JetStreamClusterPeers()) == len(nodes) {
				return nodes
			}
		}
	}
	t.Fatal("the NATS cluster did not form")
	return nil
}

// AcceptLeaves is the setting for a server that leaf nodes can connect to.
func AcceptLeaves(t testing.TB) func(*server.Options) {
	return func(o *server.Options) {
		o.LeafNode = server.LeafNodeOpts{Host: "127.0.0.1", Port: FreePort(t)}
		shareJetStream(o)
	}
}

// shareJetStream lets JetStream's API cross a leaf node's link without a domain.
func shareJetStream(o *server.Options) {
	o.JsAccDefaultDomain = map[string]string{server.DEFAULT_GLOBAL_ACCOUNT: ""}
}

// NewLeaf starts a leaf node of n without JetStream, until the test ends.
func (n *NATS) NewLeaf(t testing.TB) *NATS {
	t.Helper()
	hub := &url.URL{Scheme: "nats", Host: fmt.Sprintf("127.0.0.1:%d", n.options.LeafNode.Port)}
	leaf := NewNATS(t, shareJetStream, func(o *server.Options) {
		o.JetStream, o.LeafNode.Remotes = false, []*server.RemoteLeafOpts{{URLs: []*url.URL{hub}}}
	})
	conn, err := nats.Connect(leaf.Addr())
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	err = eventually(func() error {
		_, err := conn.Request(server.JSApiAccountInfo, nil, time.Second)
		return err
	})
	if err != nil {
		t.Fatalf("the leaf node does not reach JetStream: %v", err)
	}
	return leaf
}

// Start starts a stopped server again, with the same address and directory.
func (n *NATS) Start() (err error) {
	if n.Server, err = server.NewServer(n.options.Clone()); err != nil {
		return err
	}
	n.Server.Start()
	if !n.ReadyForConnections(natsPatience) {
		n.Stop()
		return errors.New("nats-server did not start")
	}
	n.options.Port = n.Server.Addr().(*net.TCPAddr).Port
	return nil
}

// Stop returns when the server has closed its files.
func (n *NATS) Stop() {
	n.Shutdown()
	n.WaitForShutdown()
}

// Addr returns the address for clients.
func (n *NATS) Addr() string { return fmt.Sprintf("127.0.0.1:%d", n.options.Port) }

// Dir returns where the server keeps its data.
func (n *NATS) Dir() string { return n.options.StoreDir }
