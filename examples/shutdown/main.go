// Shutdown is a service that loses no accepted event when it is told to stop.
// On SIGTERM or Ctrl-C the HTTP server stops, two buffers drain in turn, and
// what is left after the grace period goes to a dead-letter file.
//
//	go run ./examples/shutdown [-listen ADDR] [-upstream URL] [-grace 5s] [-dead-letters DIR]
//	curl -d '{"id":"1","text":"hello"}' http://ADDR/events
//
// It prints its address, and without -upstream the batches too. Its exit status
// is 1 if any event was left over.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"net"
	"net/http"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/sheaf/sheaf"
)

var (
	listen   = flag.String("listen", "127.0.0.1:0", "`address` to serve on")
	upstream = flag.String("upstream", "", "`URL` to post batches to, instead of printing them")
	grace    = flag.Duration("grace", 5*time.Second, "time allowed for stopping")
	deadDir  = flag.String("dead-letters", os.TempDir(), "`directory` for undelivered events")
)

// assemble builds server → inbox → outbox from the far end, so that the scope
// closes each stage before the one that it feeds.
func assemble(scope *sheaf.Scope) (*http.Server, error) {
	// The waits are long so that there is something to drain.
	cfg := sheaf.Config[event]{
		MaxWait: time.Minute,
		Timeout: 10 * time.Second,
		OnDrop: func(_ context.Context, events []event, reason error) {
			if err := saveDeadLetters(*deadDir, events); err != nil {
				log.Printf("lost %d events (%v): %v", len(events), reason, err)
			}
		},
	}
	outbox, err := sheaf.New(forwardTo(*upstream), cfg)
	if err != nil {
		return nil, err
	}
	inbox, err := sheaf.New(func(ctx context.Context, batch []event) error {
		return outbox.AddAll(ctx, distinct(batch)...)
	}, cfg)
	if err != nil {
		return nil, err
	}
	server := &http.Server{Handler: acceptInto(inbox), ReadTimeout: 2 * time.Second}
	return server, errors.Join(scope.Add(outbox), scope.Add(inbox), scope.AddFunc(server.Shutdown))
}

func run() error {
	signalled, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM, os.Interrupt)
	defer stop()

	var scope sheaf.Scope
	server, err := assemble(&scope)
	if err != nil {
		return err
	}
	listener, err := net.Listen("tcp", *listen)
	if err != nil {
		return err
	}
	fmt.Printf("http://%s/events\n", listener.Addr())

	served := make(chan error, 1)
	go func() { served <- server.Serve(listener) }()
	select {
	case err = <-served:
	case <-signalled.Done():
	}
	stop() // a second signal ends the process at once

	// Closing needs a context of its own: the signal's has ended.
	ctx, cancel := context.WithTimeout(context.Background(), *grace)
	defer cancel()
	return errors.Join(err, scope.Close(ctx))
}

func main() {
	flag.Parse()
	if err := run(); err != nil {
		log.Fatal(err)
	}
}
