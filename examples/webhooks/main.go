// Webhooks posts each tenant's events to that tenant's endpoint, in order.
// A tenant that answers with Retry-After waits as long as it asked, and holds
// up no other. Events wait in webhooks.spool, so a restart or a crash loses none.
//
//	go run ./examples/webhooks
//
// Interrupt it and run it again, and it first sends what was left.
// The endpoints run in this process, on loopback.
package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strconv"
	"time"

	"github.com/sheaf/sheaf"
	"github.com/sheaf/sheaf/backoff"
	"github.com/sheaf/sheaf/spool"
)

// Nothing shortens a backoff.RetryAfter, so cap what a tenant can ask for.
const maxRetryAfter = time.Hour

type event struct {
	Seq int `json:"seq"`
}

// openDispatcher returns a spool that posts a tenant's events to baseURL/tenant.
func openDispatcher(path string, transport http.RoundTripper, baseURL string) (*spool.Keyed[string, event], error) {
	client := &http.Client{
		Transport: transport,
		// A followed redirect can turn the POST into a GET, whose 200 would pass for delivery.
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
	return spool.OpenKeyed(path, func(ctx context.Context, tenant string, batch []event) error {
		return post(ctx, client, baseURL+"/"+url.PathEscape(tenant), batch)
	}, spool.KeyedConfig[string, event]{
		MaxSize:              5,
		MaxWait:              50 * time.Millisecond,
		MaxQueuedBytesPerKey: 16 << 20,
		Timeout:              10 * time.Second,
		OnDrop: func(_ context.Context, tenant string, events []event, reason error) {
			log.Printf("%s missed %d events: %v", tenant, len(events), reason)
		},
	})
}

// post makes one request, and marks its error with what should happen next.
func post(ctx context.Context, client *http.Client, endpoint string, batch []event) error {
	body, err := json.Marshal(batch)
	if err != nil {
		return backoff.Permanent(err)
	}
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, endpoint, bytes.NewReader(body))
	if err != nil {
		return backoff.Permanent(err)
	}
	req.Header.Set("Content-Type", "application/json")
	if id, ok := spool.BatchFrom(ctx); ok { // A batch that comes again has the same ID.
		req.Header.Set("Idempotency-Key", id.String())
	}
	resp, err := client.Do(req)
	if err != nil {
		return err
	}
	defer resp.Body.Close()

	switch code := resp.StatusCode; {
	case code < 300:
		return nil
	case code == http.StatusBadRequest, code == http.StatusRequestEntityTooLarge, code == http.StatusUnprocessableEntity:
		return sheaf.Split(errors.New(resp.Status)) // One event may be at fault.
	default: // Even a 401 or a 404 is no event's fault, and the tenant may put it right.
		return backoff.RetryAfter(retryAfter(resp.Header.Get("Retry-After")), errors.New(resp.Status))
	}
}

// retryAfter reads a number of seconds or an HTTP date. For anything else it
// returns zero, which leaves the pause to the retry policy.
func retryAfter(header string) time.Duration {
	var pause time.Duration
	if seconds, err := strconv.ParseUint(header, 10, 32); err == nil || errors.Is(err, strconv.ErrRange) {
		pause = time.Duration(seconds) * time.Second
	} else if date, err := http.ParseTime(header); err == nil {
		pause = time.Until(date)
	}
	return min(max(pause, 0), maxRetryAfter)
}

// dispatch sends ten events to each tenant.
func dispatch(path string, transport http.RoundTripper, baseURL string) (err error) {
	hooks, err := openDispatcher(path, transport, baseURL)
	if err != nil {
		return err
	}
	defer func() {
		ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
		defer cancel()
		err = errors.Join(err, hooks.Close(ctx))
	}()

	for seq := range 10 {
		for _, tenant := range []string{busyForSeconds, busyUntilDate, healthy} {
			// Add would wait for a tenant whose backlog is full, and this loop serves them all.
			if err := hooks.TryAdd(tenant, event{Seq: seq}); err != nil {
				log.Printf("%s misses event %d: %v", tenant, seq, err)
			}
		}
	}
	return nil
}

func main() {
	path := flag.String("spool", "webhooks.spool", "the `file` in which events wait")
	flag.Parse()
	server := httptest.NewServer(newEndpoints(func(tenant, outcome string) {
		fmt.Printf("%s  %-16s  %s\n", time.Now().UTC().Format("15:04:05.000"), tenant, outcome)
	}))
	err := dispatch(*path, server.Client().Transport, server.URL)
	server.Close()
	if err != nil {
		log.Fatal(err)
	}
}
