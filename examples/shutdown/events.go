package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"log"
	"net/http"
	"os"

	"github.com/sheaf/sheaf"
)

const maxEventBytes = 16 << 10

type event struct {
	ID   string `json:"id"`
	Text string `json:"text"`
}

// acceptInto answers 202 only for an event that inbox has accepted.
func acceptInto(inbox *sheaf.Buffer[event]) http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("POST /events", func(w http.ResponseWriter, r *http.Request) {
		var e event
		if err := json.NewDecoder(http.MaxBytesReader(w, r.Body, maxEventBytes)).Decode(&e); err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
			return
		}
		// A request that waited for room would also keep Shutdown waiting.
		if err := inbox.TryAdd(e); err != nil {
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
			return
		}
		w.WriteHeader(http.StatusAccepted)
	})
	return mux
}

// distinct returns the batch without its repeats.
func distinct(batch []event) []event {
	var events []event
	seen := map[event]bool{}
	for _, e := range batch {
		if !seen[e] {
			seen[e] = true
			events = append(events, e)
		}
	}
	return events
}

// forwardTo returns a handler that posts batches to url, or prints them if it is empty.
func forwardTo(url string) func(context.Context, []event) error {
	client := &http.Client{
		// A followed redirect can turn the POST into a GET, whose 200 would pass for delivery.
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
	return func(ctx context.Context, batch []event) error {
		if url == "" {
			return writeLines(os.Stdout, batch)
		}
		var body bytes.Buffer
		if err := writeLines(&body, batch); err != nil {
			return err
		}
		req, err := http.NewRequestWithContext(ctx, http.MethodPost, url, &body)
		if err != nil {
			return err
		}
		resp, err := client.Do(req)
		if err != nil {
			return err
		}
		defer resp.Body.Close()
		if resp.StatusCode >= 300 {
			return errors.New(resp.Status)
		}
		return nil
	}
}

// saveDeadLetters writes events to a new file in dir. CreateTemp gives it mode
// 0600 and never opens a file that exists, so dir may be shared.
func saveDeadLetters(dir string, events []event) error {
	file, err := os.CreateTemp(dir, "dead-letters-*.jsonl")
	if err != nil {
		return err
	}
	if err := errors.Join(writeLines(file, events), file.Sync(), file.Close()); err != nil {
		return err
	}
	log.Printf("saved %d events in %s", len(events), file.Name())
	return nil
}

func writeLines(w io.Writer, events []event) error {
	encoder := json.NewEncoder(w)
	for _, e := range events {
		if err := encoder.Encode(e); err != nil {
			return err
		}
	}
	return nil
}
