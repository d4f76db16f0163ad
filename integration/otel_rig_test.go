package integration

import (
	"context"
	"fmt"
	"log/slog"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"go.opentelemetry.io/otel/attribute"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"
	"go.opentelemetry.io/otel/trace"

	"github.com/sheaf/sheaf/backoff"
	"github.com/sheaf/sheaf/otelsheaf"
)

// private is in the keys, items and errors of these tests, and must be in no telemetry.
const private = "private"

var (
	errPrivate  = fmt.Errorf("cannot take %s", private)
	unlogged    = slog.New(slog.DiscardHandler)
	twoAttempts = backoff.Policy{Attempts: 2, Initial: time.Second, Jitter: backoff.NoJitter}
)

// An otelRig is an observer named "orders" with the real SDK behind it.
type otelRig struct {
	t        *testing.T
	observer *otelsheaf.Observer
	reader   *sdkmetric.ManualReader
	spans    *tracetest.SpanRecorder
	tracer   trace.Tracer
}

func newOtelRig(t *testing.T) *otelRig {
	r := &otelRig{t: t, reader: sdkmetric.NewManualReader(), spans: tracetest.NewSpanRecorder()}
	traces := sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(r.spans))
	r.tracer = traces.Tracer("handler")
	var err error
	r.observer, err = otelsheaf.New("orders", otelsheaf.Config{
		MeterProvider: sdkmetric.NewMeterProvider(sdkmetric.WithReader(r.reader)), TracerProvider: traces,
	})
	r.must(err)
	return r
}

// onVirtualClock makes every duration exact.
func onVirtualClock(t *testing.T, play func(ctx context.Context, r *otelRig)) {
	synctest.Test(t, func(t *testing.T) { play(t.Context(), newOtelRig(t)) })
}

func (r *otelRig) must(err error) {
	r.t.Helper()
	if err != nil {
		r.t.Fatal(err)
	}
}

// work is a handler's body: a second in a span of its own.
func (r *otelRig) work(ctx context.Context) {
	_, span := r.tracer.Start(ctx, "work")
	defer span.End()
	time.Sleep(time.Second)
}

// readings holds values by metric and attribute value, as in "shed.items full".
// A histogram has a "count" and a "sum".
type readings map[string]float64

func (r *otelRig) collect() readings {
	r.t.Helper()
	var collected metricdata.ResourceMetrics
	r.must(r.reader.Collect(context.Background(), &collected))
	all := readings{}
	for _, scope := range collected.ScopeMetrics {
		for _, m := range scope.Metrics {
			put := func(attributes attribute.Set, suffix string, value float64) {
				all[strings.TrimPrefix(m.Name, "sheaf.")+r.label(attributes.ToSlice())+suffix] = value
			}
			readPoints[int64](m.Data, put)
			readPoints[float64](m.Data, put)
		}
	}
	return all
}

func readPoints[N int64 | float64](data metricdata.Aggregation, put func(attribute.Set, string, float64)) {
	var points []metricdata.DataPoint[N]
	switch data := data.(type) {
	case metricdata.Sum[N]:
		points = data.DataPoints
	case metricdata.Gauge[N]:
		points = data.DataPoints
	case metricdata.Histogram[N]:
		for _, p := range data.DataPoints {
			put(p.Attributes, " count", float64(p.Count))
			put(p.Attributes, " sum", float64(p.Sum))
		}
	}
	for _, p := range points {
		put(p.Attributes, "", float64(p.Value))
	}
}

// label checks the attributes, and returns the values of all but the name.
func (r *otelRig) label(attributes []attribute.KeyValue) (label string) {
	named := false
	for _, a := range attributes {
		if a == attribute.String("sheaf.name", "orders") {
			named = true
		} else {
			label += fmt.Sprint(" ", a.Value.AsInterface())
		}
	}
	if !named || strings.Contains(label, private) {
		r.t.Errorf("want the name and no key or item in %v", attributes)
	}
	return label
}

func (r *otelRig) expect(want readings) {
	r.t.Helper()
	all := r.collect()
	for name, value := range want {
		if got, ok := all[name]; !ok || got != value {
			r.t.Errorf("%s is %v (reported: %t), want %v", name, got, ok, value)
		}
	}
}

// expectSpans checks the size, retry flag, error type and status of each attempt's
// span, and the spans inside it.
func (r *otelRig) expectSpans(want ...string) {
	r.t.Helper()
	var got []string
	children := map[trace.SpanID]string{}
	for _, span := range r.spans.Ended() {
		if span.Name() != "send orders" {
			children[span.Parent().SpanID()] += " > " + span.Name()
			continue
		}
		if span.Status().Description != "" || len(span.Events()) > 0 {
			r.t.Errorf("a span quotes the error: %v, %v", span.Status(), span.Events())
		}
		got = append(got, fmt.Sprint(span.Status().Code, r.label(span.Attributes()), children[span.SpanContext().SpanID()]))
	}
	if fmt.Sprintf("%q", got) != fmt.Sprintf("%q", want) {
		r.t.Errorf("spans %q, want %q", got, want)
	}
}

// watch collects without a pause until stop, and fails if a count goes down.
func (r *otelRig) watch() (stop func()) {
	stopped, cancel := context.WithCancel(context.Background())
	done := make(chan struct{})
	go func() {
		defer close(done)
		for last := (readings{}); stopped.Err() == nil; {
			now := r.collect()
			for name, value := range now {
				if value < 0 || value < last[name] && !strings.HasPrefix(name, "backlog") {
					r.t.Errorf("%s went from %v to %v", name, last[name], value)
				}
			}
			last = now
		}
	}()
	return func() {
		cancel()
		<-done
	}
}

func endedContext() context.Context {
	ctx, cancel := context.WithCancel(context.Background())
	cancel()
	return ctx
}
