// Package otelsheaf reports Sheaf's buffers, batchers, publishers and spools to
// OpenTelemetry: metrics, and a span for each attempt. It adds nothing to the
// cost of an add, and puts no item or key in an attribute.
package otelsheaf

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/trace"

	"github.com/sheaf/sheaf"
	"github.com/sheaf/sheaf/backoff"
)

const scope = "github.com/sheaf/sheaf/otelsheaf"

// Config holds the settings of an [Observer]. A nil provider means the global one.
type Config struct {
	MeterProvider  metric.MeterProvider
	TracerProvider trace.TracerProvider
}

// An Observer is a [sheaf.Observer] that reports under one name. Make one for
// each name, and set it as the Observer of any number of buffers: their figures
// add up, those of closed buffers included. It holds each buffer until that is
// closed. A nil *Observer reports nothing.
type Observer struct {
	name  attribute.KeyValue
	named metric.MeasurementOption
	span  string

	// Made once, since each variadic call would allocate.
	spanStart []trace.SpanStartOption
	recording []metric.RecordOption

	tracer trace.Tracer

	size     metric.Int64Histogram
	wait     metric.Float64Histogram
	duration metric.Float64Histogram
	retried  metric.Int64Counter

	accounts     accounts
	registration metric.Registration
}

var (
	sizeBuckets    = metric.WithExplicitBucketBoundaries(1, 2, 5, 10, 25, 50, 100, 250, 500, 1000, 2500, 5000, 10_000)
	secondsBuckets = metric.WithExplicitBucketBoundaries(0.001, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60)
	items, seconds = metric.WithUnit("{item}"), metric.WithUnit("s")
)

// New returns an observer whose metrics and spans have name as their sheaf.name.
func New(name string, cfg Config) (*Observer, error) {
	if name == "" {
		return nil, errors.New("otelsheaf: the name is empty")
	}
	meter := cmp.Or(cfg.MeterProvider, otel.GetMeterProvider()).Meter(scope)
	o := &Observer{
		name:   attribute.String("sheaf.name", name),
		span:   "send " + name,
		tracer: cmp.Or(cfg.TracerProvider, otel.GetTracerProvider()).Tracer(scope),
	}
	o.named = with(o.name)
	o.spanStart, o.recording = []trace.SpanStartOption{trace.WithAttributes(o.name)}, []metric.RecordOption{o.named}
	var errs [4]error
	o.size, errs[0] = meter.Int64Histogram("sheaf.batch.size", items, sizeBuckets,
		metric.WithDescription("Items in a batch, at its first attempt."))
	o.wait, errs[1] = meter.Float64Histogram("sheaf.batch.wait.duration", seconds, secondsBuckets,
		metric.WithDescription("Time from a batch's first item to its first attempt."))
	o.duration, errs[2] = meter.Float64Histogram("sheaf.attempt.duration", seconds, secondsBuckets,
		metric.WithDescription("Time that the handler took."))
	o.retried, errs[3] = meter.Int64Counter("sheaf.retried.items", items,
		metric.WithDescription("Items sent to the handler again."))
	err := errors.Join(errs[:]...)
	if err == nil {
		o.registration, err = o.accounts.register(meter, o.name)
	}
	if err != nil {
		return nil, fmt.Errorf("otelsheaf: %w", err)
	}
	o.retried.Add(context.Background(), 0, o.named) // so that the first retry shows as an increase
	return o, nil
}

func with(attributes ...attribute.KeyValue) metric.MeasurementOption {
	return metric.WithAttributeSet(attribute.NewSet(attributes...))
}

// Watch implements [sheaf.Observer].
func (o *Observer) Watch(snapshot func() sheaf.Snapshot) (closed func()) {
	if o == nil {
		return nil
	}
	return o.accounts.open(snapshot)
}

// Attempt implements [sheaf.Observer].
func (o *Observer) Attempt(ctx context.Context, a sheaf.Attempt) (_ context.Context, ended func(error)) {
	if o == nil {
		return ctx, nil
	}
	traced, span := o.tracer.Start(ctx, o.span, o.spanStart...)
	// An exemplar may keep its context, and the handler's leads to the whole buffer.
	ctx = trace.ContextWithSpanContext(context.Background(), span.SpanContext())
	if span.IsRecording() {
		span.SetAttributes(attribute.Int("sheaf.batch.size", a.Items), attribute.Bool("sheaf.attempt.retry", a.Retry))
	}
	if a.Retry {
		o.retried.Add(ctx, int64(a.Items), o.named)
	} else {
		o.size.Record(ctx, int64(a.Items), o.recording...)
		o.wait.Record(ctx, a.Waited.Seconds(), o.recording...)
	}
	began := time.Now()
	return traced, func(err error) {
		defer span.End()
		took, attributes := time.Since(began), o.recording
		if kind := errorType(err, a.Items); kind != "" {
			failure := attribute.String("error.type", kind)
			attributes = []metric.RecordOption{with(o.name, failure)}
			span.SetAttributes(failure)
			span.SetStatus(codes.Error, "") // The error's text may quote an item or a key.
		}
		o.duration.Record(ctx, took.Seconds(), attributes...)
	}
}

// errorType names one of a few kinds of failure, or returns "" if all n items
// were delivered.
func errorType(err error, n int) string {
	if err == nil {
		return ""
	}
	var failed int
	var first error
	for _, itemErr := range sheaf.ItemErrors(err, n) {
		if itemErr != nil {
			failed, first = failed+1, cmp.Or(first, itemErr)
		}
	}
	switch {
	case failed == 0:
		return ""
	case failed < n:
		return "partial"
	case errors.Is(first, context.DeadlineExceeded):
		return "timeout"
	case errors.Is(first, context.Canceled):
		return "canceled"
	case backoff.IsPermanent(first):
		return "permanent"
	}
	return "_OTHER"
}

// Close ends the reporting of the backlog and the counts. It is needed only if
// the meter provider is to outlive the observer.
func (o *Observer) Close(context.Context) error {
	if o == nil {
		return nil
	}
	return o.registration.Unregister()
}
