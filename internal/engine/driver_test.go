package engine_test

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/sheaf/sheaf/internal/engine"
	"github.com/sheaf/sheaf/internal/retry"
)

// The events of a script:
//
//	machine SETTING...        begins a timeline; see newDriver
//	at TIME                   moves the clock, and ticks where the machine asks for it
//	add|try|deliver ITEM...   "try" will not wait. "a1" has the key "a", and "a1:5" a size of 5.
//	hurry
//	ok ITEM                   ends the attempt that begins with the item
//	fail ITEM [HOW] [PAUSE]   likewise; HOW is permanent, split or sure
//	flush [KEY], close, abort, cancel, resume
//	limits SIZE SLOTS
//	stats

type (
	machine = engine.Machine[string, string]
	flight  = engine.Flight[string, string]
	outcome = engine.Outcome[string, string]
)

// A driver is a shell with no goroutines, which writes down what it is asked to do.
type driver struct {
	t         *testing.T
	m         machine
	keyed     bool
	now       engine.Time
	deadline  engine.Time
	running   []*flight
	blocked   []blocked
	closing   *engine.Flush[string, string]
	decisions []string
}

// blocked is a call that waits for its signal.
type blocked struct {
	signal *engine.Signal
	woken  func() string
}

func newDriver(t *testing.T, settings []string) *driver {
	d := &driver{t: t, deadline: engine.Never}
	unlimited := engine.Limit{Items: engine.Unlimited, Bytes: engine.Unlimited}
	cfg := engine.Config[string, string]{
		Batch: unlimited, Backlog: unlimited, Lane: unlimited, Slots: 1, OnFailure: engine.Keep,
		Retry: retry.Policy{Attempts: 3, Initial: 100 * time.Millisecond, Max: time.Minute},
		Blame: func(key string, err error) error { return fmt.Errorf("key %s: %w", key, err) },
	}
	numbers := map[string]*int{
		"size": &cfg.Batch.Items, "bytes": &cfg.Batch.Bytes, "queue": &cfg.Backlog.Items,
		"slots": &cfg.Slots, "maxslots": &cfg.MaxSlots, "attempts": &cfg.Retry.Attempts,
	}
	switches := map[string]func(){
		"keyed":      func() { cfg.Keyed = true },
		"watchdog":   func() { cfg.Watchdog = true },
		"ondrop":     func() { cfg.DropHook = true },
		"discard":    func() { cfg.OnFailure = engine.Discard },
		"halt":       func() { cfg.OnFailure = engine.Halt },
		"dropoldest": func() { cfg.Overflow = engine.DropOldest },
		"dropnewest": func() { cfg.Overflow = engine.DropNewest },
	}
	for _, setting := range settings {
		switch name, value, _ := strings.Cut(setting, "="); {
		case name == "wait":
			cfg.MaxWait = d.duration(value)
		case numbers[name] != nil:
			*numbers[name] = d.number(value)
		case switches[name] != nil:
			switches[name]()
		default:
			t.Fatalf("unknown setting %q", setting)
		}
	}
	cfg.Sized, cfg.MaxSlots = cfg.Batch.Bytes != engine.Unlimited, max(cfg.MaxSlots, cfg.Slots)
	d.keyed = cfg.Keyed
	d.m.Init(cfg)
	return d
}

func (d *driver) number(text string) int {
	n, err := strconv.Atoi(text)
	if err != nil {
		d.t.Fatal(err)
	}
	return n
}

func (d *driver) duration(text string) time.Duration {
	duration, err := time.ParseDuration(text)
	if err != nil {
		d.t.Fatal(err)
	}
	return duration
}

func (d *driver) clock() engine.Time { return d.now }

func (d *driver) say(format string, args ...any) {
	d.decisions = append(d.decisions, fmt.Sprintf(format, args...))
}

func (d *driver) handle(event string, args []string) []string {
	d.decisions = nil
	switch event {
	case "at":
		d.advance(engine.Time(d.duration(args[0])))
	case "add", "try", "deliver", "hurry":
		d.add(event, args)
	case "ok", "fail":
		d.finish(event == "ok", args[0], args[1:])
	case "flush":
		d.flush(args)
	case "close":
		d.closing = &engine.Flush[string, string]{Signal: engine.NewSignal()}
		d.m.Close(d.closing, false, d.now)
		d.blocked = append(d.blocked, blocked{&d.closing.Signal, func() string { return "close may abort" }})
	case "abort":
		_, notices := d.m.Abort(errors.New("closed"), d.now)
		d.say("close returns %s", describe(d.closing.Outcome))
		d.notice(notices...)
	case "cancel":
		for _, removed := range d.m.Cancel(nil, d.now) {
			d.say("removed %v", removed.Items)
		}
	case "resume":
		d.m.Resume(nil, d.now)
	case "limits":
		d.m.SetLimits(engine.Limit{Items: d.number(args[0]), Bytes: engine.Unlimited}, d.number(args[1]), d.now)
	case "stats":
		s := d.m.Stats()
		d.say("accepted %d = delivered %d + failed %d + dropped %d + canceled %d + queued %d + sending %d",
			s.Accepted, s.Delivered, s.Failed, s.Dropped, s.Canceled, s.Queued, s.Sending)
	default:
		d.t.Fatalf("unknown event %q", event)
	}
	d.carryOut()
	return d.decisions
}

func (d *driver) advance(to engine.Time) {
	for d.deadline <= to {
		d.now = max(d.now, d.deadline)
		before := len(d.decisions)
		d.m.Tick(d.now)
		d.carryOut()
		for i := before; i < len(d.decisions); i++ {
			d.decisions[i] = fmt.Sprint(time.Duration(d.now), ": ", d.decisions[i])
		}
	}
	d.now = to
}

func (d *driver) add(event string, items []string) {
	var key string
	g := engine.Group[string]{Items: items}
	for _, item := range items {
		if _, size, sized := strings.Cut(item, ":"); sized {
			g.Sizes = append(g.Sizes, d.number(size))
		}
		if d.keyed {
			key = item[:1]
		}
	}
	if event == "add" && len(items) == 1 && d.m.Append(key, items[0], append(g.Sizes, 0)[0]) {
		return
	}
	how := engine.Manner[string, string]{Impatient: event == "try", Due: event == "deliver" || event == "hurry"}
	if event == "deliver" {
		how.Delivery = &engine.Delivery[string, string]{Signal: engine.NewSignal()}
		d.blocked = append(d.blocked, blocked{&how.Delivery.Signal, func() string {
			d.m.EndDelivery(how.Delivery, nil, d.clock)
			return fmt.Sprintf("deliver %v returns %s", items, describe(how.Delivery.Outcome))
		}})
	}
	var a engine.Admission[string, string]
	switch d.m.Admit(key, &g, how, d.clock, &a); a.Verdict {
	case engine.Refused:
		d.say("refused: %v", a.Err)
	case engine.Wait:
		d.say("wait")
		d.blocked = append(d.blocked, blocked{&a.Waiter.Signal, func() string {
			return fmt.Sprintf("add %v returns %v", items, a.Waiter.Result())
		}})
	case engine.Shed:
		d.say("shed")
		d.notice(a.Notices...)
	}
}

func (d *driver) finish(ok bool, first string, how []string) {
	i := slices.IndexFunc(d.running, func(f *flight) bool { return f.Items[0] == first })
	if i < 0 {
		d.t.Fatalf("no attempt begins with %s", first)
	}
	f := d.running[i]
	d.running = slices.Delete(d.running, i, i+1)
	var failure *engine.Failure
	if !ok {
		failure = d.failure(how)
	} else if d.m.Continue(f, d.now) {
		d.started(f)
		return
	}
	if n := d.m.Finish(f, failure, d.now); n != nil {
		d.notice(n)
	}
}

func (d *driver) failure(how []string) *engine.Failure {
	fate := engine.Fate{Err: errors.New("down"), InDoubt: true}
	var failure engine.Failure
	for _, word := range how {
		switch word {
		case "permanent", "split", "sure":
			fate = engine.Fate{Err: errors.New("refused"), Permanent: word != "split"}
			failure.Split = word != "permanent"
		default:
			failure.After = d.duration(word)
		}
	}
	failure.Fates, failure.Err = []engine.Fate{fate}, fate.Err
	if fate.Permanent {
		failure.Refusal = fate.Err
	}
	return &failure
}

func (d *driver) flush(keys []string) {
	fl, name := &engine.Flush[string, string]{Signal: engine.NewSignal()}, strings.Join(append([]string{"flush"}, keys...), " ")
	var key *string
	if len(keys) > 0 {
		key = &keys[0]
	}
	d.m.Flush(fl, key, d.now)
	d.blocked = append(d.blocked, blocked{&fl.Signal, func() string { return name + " returns " + describe(fl.Outcome) }})
}

func describe(o outcome) string {
	if o.Count == 0 && o.Err == nil {
		return "nil"
	}
	text := fmt.Sprintf("%d undelivered, %d in doubt: %v", o.Count, o.InDoubt, o.Err)
	for _, r := range o.Handbacks {
		text += fmt.Sprint(", with ", r.Items)
	}
	return text
}

func (d *driver) notice(notices ...*engine.Notice[string, string]) {
	for _, n := range notices {
		if n.Overdue > 0 {
			d.say("report an attempt overdue after %v", n.Overdue)
		}
		if n.Failure != nil {
			d.say("report %v", n.Failure)
		}
		if n.Lost > 0 {
			d.say("log %d given up", n.Lost)
		}
		if len(n.Items) > 0 {
			d.say("OnDrop %v", n.Items)
		}
		d.m.Noticed(n, d.now)
	}
}

type interrupter struct {
	d *driver
	f *flight
}

func (i interrupter) Interrupt() { i.d.say("interrupt %v", i.f.Items) }

func (d *driver) started(f *flight) {
	f.Interrupter, d.running = interrupter{d, f}, append(d.running, f)
	if f.Deadline == engine.Never {
		d.say("start %v", f.Items)
	} else {
		d.say("start %v, with %v to finish", f.Items, time.Duration(f.Deadline-d.now))
	}
}

// carryOut does what Ready asks, until it asks for nothing more.
func (d *driver) carryOut() {
	for d.m.Stirred() {
		var ready engine.Ready[string, string]
		d.m.Ready(&ready)
		d.deadline = ready.Deadline
		d.notice(ready.Alarms...)
		for _, attempt := range ready.Interrupts {
			attempt.Interrupt()
		}
		ready.Woken.Raise()
		d.blocked = slices.DeleteFunc(d.blocked, func(b blocked) bool {
			select {
			case <-b.signal.C:
				d.say("%s", b.woken())
				return true
			default:
				return false
			}
		})
		for range ready.Flights {
			d.started(d.m.Next(d.now))
		}
	}
}
