// Metrics feeds a buffer and shows what goes on inside it, in two ways: at
// /metrics for Prometheus, and at /debug/vars through expvar.
//
//	go run -C examples/metrics . [-addr 127.0.0.1:9464]
package main

import (
	"context"
	"errors"
	"expvar"
	"flag"
	"fmt"
	"log"
	"math/rand/v2"
	"net"
	"net/http"
	"os"
	"os/signal"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	otelprometheus "go.opentelemetry.io/otel/exporters/prometheus"
	"go.opentelemetry.io/otel/sdk/metric"

	"github.com/sheaf/sheaf"
	"github.com/sheaf/sheaf/otelsheaf"
)

// buffers holds the Stats of each buffer, by name.
var buffers = expvar.NewMap("sheaf")

func main() {
	addr := flag.String("addr", "127.0.0.1:9464", "`address` to serve on")
	flag.Parse()
	if err := run(*addr); err != nil {
		log.Fatal(err)
	}
}

func run(addr string) error {
	events, pages, err := observedBuffer(flakyStore)
	if err != nil {
		return err
	}
	listener, err := net.Listen("tcp", addr)
	if err != nil {
		return err
	}
	server := &http.Server{Handler: pages, ReadHeaderTimeout: 5 * time.Second}
	defer server.Close()
	served := make(chan error, 1)
	go func() { served <- server.Serve(listener) }()
	fmt.Printf("curl -s http://%[1]s/metrics\ncurl -s http://%[1]s/debug/vars\nCtrl-C stops.\n", listener.Addr())

	signalled, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	for tick := time.Tick(5 * time.Millisecond); err == nil && signalled.Err() == nil; {
		select {
		case err = <-served:
		case <-tick:
			err = events.TryAdd("click")
		}
	}
	stop() // a second Ctrl-C ends the process at once

	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	return errors.Join(err, events.Close(ctx))
}

// observedBuffer returns a buffer for store, and the pages that report on it.
func observedBuffer(store func(context.Context, []string) error) (*sheaf.Buffer[string], http.Handler, error) {
	registry := prometheus.NewRegistry()
	exporter, err := otelprometheus.New(otelprometheus.WithRegisterer(registry), otelprometheus.WithoutScopeInfo())
	if err != nil {
		return nil, nil, err
	}
	observer, err := otelsheaf.New("events", otelsheaf.Config{MeterProvider: metric.NewMeterProvider(metric.WithReader(exporter))})
	if err != nil {
		return nil, nil, err
	}
	events, err := sheaf.New(store, sheaf.Config[string]{MaxWait: 200 * time.Millisecond, Observer: observer})
	if err != nil {
		return nil, nil, err
	}

	// Stats needs neither an observer nor OpenTelemetry.
	buffers.Set("events", expvar.Func(func() any { return events.Stats() }))

	pages := http.NewServeMux()
	pages.Handle("GET /metrics", promhttp.HandlerFor(registry, promhttp.HandlerOpts{}))
	pages.Handle("GET /debug/vars", expvar.Handler())
	return events, pages, nil
}

// flakyStore takes a moment, and fails one call in ten.
func flakyStore(context.Context, []string) error {
	time.Sleep(rand.N(50 * time.Millisecond))
	if rand.N(10) == 0 {
		return errors.New("the store is busy")
	}
	return nil
}
