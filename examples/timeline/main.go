// Timeline makes the same calls to a debouncer, a throttler and a buffer, on
// the real clock, and draws when each of them ran and with what.
//
//	go run ./examples/timeline > docs/timeline.svg
package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"strings"
	"time"

	"github.com/sheaf/sheaf"
	"github.com/sheaf/sheaf/pace"
)

const (
	period    = 300 * time.Millisecond
	batchSize = 4
	duration  = 2 * time.Second
)

// callTimes holds, in milliseconds, a long burst and then a lone call.
var callTimes = []int{100, 160, 220, 280, 340, 520, 580, 760, 1500}

// A mark is a call or a run, with its arguments.
type mark struct {
	at   time.Duration
	args string
}

// A row is one line of the picture.
type row struct {
	name, setting string
	marks         []mark
}

// record makes the calls. Its first row holds them, and the others the runs.
func record(ctx context.Context) ([]*row, error) {
	calls := &row{name: "Calls"}
	debounced := &row{name: "Debouncer", setting: fmt.Sprint("Wait ", period)}
	throttled := &row{name: "Throttler", setting: fmt.Sprint("Interval ", period)}
	buffered := &row{name: "Buffer", setting: fmt.Sprint("MaxSize ", batchSize, ", MaxWait ", period)}

	start := time.Now()
	note := func(r *row, args ...string) { // no lock: one row's runs never overlap
		r.marks = append(r.marks, mark{time.Since(start), strings.Join(args, " ")})
	}
	noteIn := func(r *row) func(string) struct{} {
		return func(arg string) struct{} {
			note(r, arg)
			return struct{}{}
		}
	}
	debouncer, debounceErr := pace.NewDebouncer(noteIn(debounced), pace.DebounceConfig{Wait: period})
	throttler, throttleErr := pace.NewThrottler(noteIn(throttled), pace.ThrottleConfig{Interval: period})
	buffer, bufferErr := sheaf.New(func(_ context.Context, batch []string) error {
		note(buffered, batch...)
		return nil
	}, sheaf.Config[string]{MaxSize: batchSize, MaxWait: period})
	if err := errors.Join(debounceErr, throttleErr, bufferErr); err != nil {
		return nil, err
	}

	for i, ms := range callTimes {
		time.Sleep(time.Duration(ms)*time.Millisecond - time.Since(start))
		arg := string(rune('a' + i))
		note(calls, arg)
		debouncer.Call(arg)
		throttler.Call(arg)
		if err := buffer.Add(ctx, arg); err != nil {
			return nil, err
		}
	}
	time.Sleep(duration - time.Since(start))
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Minute)
	defer cancel()
	err := errors.Join(debouncer.Close(ctx), throttler.Close(ctx), buffer.Close(ctx))
	return []*row{calls, debounced, throttled, buffered}, err
}

func main() {
	rows, err := record(context.Background())
	if err != nil {
		log.Fatal(err)
	}
	if _, err := fmt.Print(draw(rows)); err != nil {
		log.Fatal(err)
	}
}
