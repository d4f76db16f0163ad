package testbed

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

// natsConfigVariable names a configuration file. A program that imports this
// package and finds it set runs as that server, so none has to be installed.
const natsConfigVariable = "SHEAF_TESTBED_NATS_CONFIG"

func init() {
	if file := os.Getenv(natsConfigVariable); file != "" {
		fmt.Fprintln(os.Stderr, serveNATS(file))
		os.Exit(1)
	}
}

// serveNATS returns when standard input closes, as it does however the parent ends.
func serveNATS(configFile string) error {
	options, err := server.ProcessConfigFile(configFile)
	if err != nil {
		return err
	}
	s, err := server.NewServer(options)
	if err != nil {
		return err
	}
	s.ConfigureLogger()
	go s.Start()
	_, err = io.Copy(io.Discard, os.Stdin)
	return errors.Join(errors.New("the parent process has ended"), err)
}

// A NATSProcess is a nats-server with JetStream on loopback, with a process and
// a directory of its own.
type NATSProcess struct {
	dir, addr string
	process   *exec.Cmd
}

// StartNATSProcess starts a server with default settings. The caller closes it.
func StartNATSProcess() (*NATSProcess, error) {
	addrs, err := freeAddrs(1)
	if err != nil {
		return nil, err
	}
	return startNATSProcess(addrs[0], "")
}

func startNATSProcess(addr, moreConfig string) (*NATSProcess, error) {
	dir, err := os.MkdirTemp("", "sheaf-nats-")
	if err != nil {
		return nil, err
	}
	n := &NATSProcess{dir: dir, addr: addr}
	config := fmt.Appendf(nil, "server_name: %q\nlisten: %q\njetstream { store_dir: %q }\n%s", n.Name(), addr, dir, moreConfig)
	if err = os.WriteFile(n.configFile(), config, 0o600); err == nil {
		err = n.Restart()
	}
	if err != nil {
		n.Close()
		return nil, err
	}
	return n, nil
}

// NewNATSProcessCluster starts three servers until the test ends, and waits
// until they can keep three replicas.
func NewNATSProcessCluster(t testing.TB) (nodes []*NATSProcess) {
	t.Helper()
	const size = 3
	addrs, err := freeAddrs(2 * size)
	if err != nil {
		t.Fatal(err)
	}
	routes := `"nats://` + strings.Join(addrs[size:], `", "nats://`) + `"`
	for i := range size {
		n, err := startNATSProcess(addrs[i], fmt.Sprintf("cluster { name: testbed, listen: %q, routes: [%s] }\n", addrs[size+i], routes))
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(n.Close)
		nodes = append(nodes, n)
	}
	if err := eventually(func() error { return nodes[0].canReplicate(size) }); err != nil {
		t.Fatalf("the NATS cluster did not form: %v", err)
	}
	return nodes
}

func (n *NATSProcess) canReplicate(replicas int) error {
	conn, err := nats.Connect(n.addr)
	if err != nil {
		return err
	}
	defer conn.Close()
	js, err := jetstream.New(conn)
	if err != nil {
		return err
	}
	ctx, stop := context.WithTimeout(context.Background(), time.Second)
	defer stop()
	if _, err := js.CreateStream(ctx, jetstream.StreamConfig{Name: "probe", Replicas: replicas}); err != nil {
		return err
	}
	return js.DeleteStream(ctx, "probe")
}

// freeAddrs returns different loopback addresses that were free a moment ago.
func freeAddrs(n int) (addrs []string, _ error) {
	for range n {
		port, err := freePort()
		if err != nil {
			return nil, err
		}
		addrs = append(addrs, fmt.Sprint("127.0.0.1:", port))
	}
	return addrs, nil
}

// Addr returns the address for clients.
func (n *NATSProcess) Addr() string { return n.addr }

// Name returns what JetStream calls the server.
func (n *NATSProcess) Name() string { return filepath.Base(n.dir) }

// Pid returns the process ID of a server that is running.
func (n *NATSProcess) Pid() int { return n.process.Process.Pid }

func (n *NATSProcess) configFile() string { return filepath.Join(n.dir, "nats.conf") }

// Kill ends the server as kill -9 does.
func (n *NATSProcess) Kill() {
	if n.process != nil {
		_ = n.process.Process.Kill() // it may have ended by itself
		_ = n.process.Wait()         // reports only the signal
		n.process = nil
	}
}

// Restart kills the server, and starts it again on the same ports and files.
func (n *NATSProcess) Restart() error {
	n.Kill()
	self, err := os.Executable()
	if err != nil {
		return err
	}
	log, err := os.Create(filepath.Join(n.dir, "nats.log"))
	if err != nil {
		return err
	}
	defer log.Close()
	process := exec.Command(self)
	process.Env, process.Stderr = append(os.Environ(), natsConfigVariable+"="+n.configFile()), log
	if _, err := process.StdinPipe(); err != nil { // open until Wait
		return err
	}
	if err := process.Start(); err != nil {
		return err
	}
	n.process = process
	if err := eventually(n.ready); err != nil {
		said, _ := os.ReadFile(log.Name()) // only to explain err
		return fmt.Errorf("nats-server did not start: %w\n%s", err, said)
	}
	return nil
}

func (n *NATSProcess) ready() error {
	conn, err := nats.Connect(n.addr)
	if err == nil {
		conn.Close()
	}
	return err
}

// Close kills the server and removes its files.
func (n *NATSProcess) Close() {
	n.Kill()
	os.RemoveAll(n.dir)
}
