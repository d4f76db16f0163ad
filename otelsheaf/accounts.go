package otelsheaf

import (
	"context"
	"sync"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"

	"github.com/sheaf/sheaf"
)

type snapshot = sheaf.Snapshot

// A series is one number of a snapshot, as a metric.
type series struct {
	instrument *instrument
	value      string // of the instrument's attribute
	read       func(*snapshot) int64
}

type instrument struct {
	name, unit, attribute, description string
}

var (
	backlog   = &instrument{"sheaf.backlog.count", "{item}", "sheaf.state", "Items that are waiting or under way."}
	accepted  = &instrument{"sheaf.accepted.items", "{item}", "", "Items taken by an add."}
	refused   = &instrument{"sheaf.refused.items", "{item}", "", "Items of adds that returned an error."}
	delivered = &instrument{"sheaf.delivered.items", "{item}", "", "Items that the handler confirmed."}
	failed    = &instrument{"sheaf.failed.items", "{item}", "sheaf.reason", "Items given up."}
	shed      = &instrument{"sheaf.shed.items", "{item}", "sheaf.reason", "Items removed from the backlog unsent."}
	started   = &instrument{"sheaf.started.batches", "{batch}", "sheaf.reason", "Batches started."}
)

var allSeries = [...]series{
	{backlog, "queued", func(s *snapshot) int64 { return s.Queued }},
	{backlog, "sending", func(s *snapshot) int64 { return s.Sending }},
	{accepted, "", func(s *snapshot) int64 { return s.Accepted }},
	{refused, "", func(s *snapshot) int64 { return s.Refused }},
	{delivered, "", func(s *snapshot) int64 { return s.Delivered }},
	{failed, "permanent", func(s *snapshot) int64 { return s.Permanent }},
	{failed, "exhausted", func(s *snapshot) int64 { return s.Exhausted }},
	{failed, "closed", func(s *snapshot) int64 { return s.Abandoned }},
	{shed, "full", func(s *snapshot) int64 { return s.Dropped }},
	{shed, "canceled", func(s *snapshot) int64 { return s.Canceled }},
	{started, "size", func(s *snapshot) int64 { return s.BySize }},
	{started, "bytes", func(s *snapshot) int64 { return s.ByBytes }},
	{started, "flush", func(s *snapshot) int64 { return s.ByFlush }},
	{started, "time", func(s *snapshot) int64 { return s.ByTime }},
	{started, "backlog", func(s *snapshot) int64 { return s.ByBacklog }},
}

type totals [len(allSeries)]int64

// accounts adds up the buffers of one observer, when a reader collects.
type accounts struct {
	mu     sync.Mutex
	live   map[*func() snapshot]bool
	closed totals
}

func (a *accounts) open(read func() snapshot) (closed func()) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.live == nil {
		a.live = map[*func() snapshot]bool{}
	}
	a.live[&read] = true
	return func() {
		a.mu.Lock()
		defer a.mu.Unlock()
		delete(a.live, &read)
		last := read()
		last.Queued, last.Sending = 0, 0 // A spool's stay on disk, and count when it is opened again.
		a.closed.add(&last)
	}
}

func (t *totals) add(s *snapshot) {
	for i, each := range allSeries {
		t[i] += each.read(s)
	}
}

func (a *accounts) sum() (all totals, oldest time.Duration) {
	a.mu.Lock()
	defer a.mu.Unlock()
	all = a.closed
	for read := range a.live {
		s := (*read)()
		all.add(&s)
		oldest = max(oldest, s.Oldest)
	}
	return all, oldest
}

func (a *accounts) register(meter metric.Meter, name attribute.KeyValue) (metric.Registration, error) {
	age, err := meter.Float64ObservableGauge("sheaf.backlog.age", seconds,
		metric.WithDescription("Age of the oldest item that is waiting or under way."))
	if err != nil {
		return nil, err
	}
	observed, made := []metric.Observable{age}, map[*instrument]metric.Int64Observable{}
	var attributes [len(allSeries)]metric.MeasurementOption
	for i, each := range allSeries {
		in := each.instrument
		if made[in] == nil {
			if made[in], err = in.make(meter); err != nil {
				return nil, err
			}
			observed = append(observed, made[in])
		}
		if attributes[i] = with(name); in.attribute != "" {
			attributes[i] = with(name, attribute.String(in.attribute, each.value))
		}
	}
	return meter.RegisterCallback(func(_ context.Context, o metric.Observer) error {
		all, oldest := a.sum()
		o.ObserveFloat64(age, oldest.Seconds(), with(name))
		for i, each := range allSeries {
			o.ObserveInt64(made[each.instrument], all[i], attributes[i])
		}
		return nil
	}, observed...)
}

func (in *instrument) make(meter metric.Meter) (metric.Int64Observable, error) {
	unit, description := metric.WithUnit(in.unit), metric.WithDescription(in.description)
	if in == backlog {
		return meter.Int64ObservableUpDownCounter(in.name, unit, description)
	}
	return meter.Int64ObservableCounter(in.name, unit, description)
}
