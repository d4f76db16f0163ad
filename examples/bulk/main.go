// Bulk feeds an API that takes at most 10 entries and 256 KiB in a request and
// fails entries one by one. Throttled entries are sent again, invalid ones are
// handed back, and stored ones are never repeated.
//
//	go run ./examples/bulk
//
// The API runs in this process, on loopback.
package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"time"

	"github.com/sheaf/sheaf"
	"github.com/sheaf/sheaf/backoff"
)

// The API's limits on one request.
const (
	maxEntries = 10
	maxBytes   = 256 << 10
)

// A line is one entry as JSON, with its newline. Encoding before the add makes
// the size that the buffer counts the size that the API sees.
type line = []byte

// newUploader returns a buffer that posts to url and passes refused lines to reject.
func newUploader(url string, reject func([]line, error)) (*sheaf.Buffer[line], error) {
	return sheaf.New(func(ctx context.Context, batch []line) error {
		verdicts, err := post(ctx, url, batch)
		if err != nil {
			return err // the whole batch is tried again
		}
		failed := map[int]error{}
		for i, verdict := range verdicts {
			switch verdict {
			case stored:
			case invalid:
				failed[i] = backoff.Permanent(errors.New(verdict))
			default:
				failed[i] = errors.New(verdict)
			}
		}
		return &sheaf.PartialError{Errs: failed} // with no entries, a success
	}, sheaf.Config[line]{
		MaxSize:  maxEntries,
		MaxBytes: maxBytes,
		SizeOf:   func(l line) int { return len(l) },
		MaxWait:  50 * time.Millisecond,
		Timeout:  10 * time.Second,
		Retry:    backoff.Policy{Initial: 10 * time.Millisecond},
		OnDrop:   func(_ context.Context, lines []line, reason error) { reject(lines, reason) },
	})
}

// post makes one request, and returns the API's verdict on each line.
func post(ctx context.Context, url string, batch []line) ([]string, error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, url, bytes.NewReader(bytes.Join(batch, nil)))
	if err != nil {
		return nil, backoff.Permanent(err)
	}
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		return nil, err
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusOK {
		return nil, errors.New(resp.Status)
	}
	var verdicts []string
	if err := json.NewDecoder(resp.Body).Decode(&verdicts); err != nil {
		return nil, err
	}
	if len(verdicts) != len(batch) { // or a line without a verdict would pass for stored
		return nil, fmt.Errorf("%d verdicts on %d entries", len(verdicts), len(batch))
	}
	return verdicts, nil
}

// upload sends the entries. If any was refused, its error is a *sheaf.UndeliveredError[line].
func upload(ctx context.Context, url string, entries []entry, reject func([]line, error)) (err error) {
	buf, err := newUploader(url, reject)
	if err != nil {
		return err
	}
	defer func() {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 10*time.Minute) // a full backlog is 1000 requests or more
		defer cancel()
		err = errors.Join(err, buf.Close(ctx))
	}()

	for _, e := range entries {
		encoded, err := json.Marshal(e)
		if err != nil {
			return err
		}
		if err := buf.Add(ctx, append(encoded, '\n')); err != nil {
			return fmt.Errorf("entry %d: %w", e.ID, err)
		}
	}
	return nil
}

// sampleEntries returns 30 small entries, two of them invalid, then 10 of 100 KiB.
func sampleEntries() []entry {
	entries := make([]entry, 40)
	for id := range entries {
		entries[id] = entry{ID: id, Body: "small"}
		if id >= 30 {
			entries[id].Body = strings.Repeat("x", 100<<10)
		}
	}
	entries[4].Body, entries[23].Body = "", ""
	return entries
}

func main() {
	api := newAPI()
	server := httptest.NewServer(api)
	err := upload(context.Background(), server.URL, sampleEntries(), func(lines []line, reason error) {
		fmt.Printf("handed back %s  because %v\n", bytes.Join(lines, nil), reason)
	})
	server.Close()

	fmt.Println("upload returned:", err) // OnDrop has the items, but Close still reports the loss
	fmt.Printf("%d entries were stored in %d requests\n", len(api.stored), api.requests)
}
