package main

import (
	"bytes"
	"encoding/json"
	"io"
	"net/http"
	"sync"
)

type entry struct {
	ID   int    `json:"id"`
	Body string `json:"body"`
}

// The API's verdicts on an entry.
const (
	stored    = "stored"
	throttled = "throttled"
	invalid   = "invalid"
)

// An api stands in for the bulk service. It finds an empty body invalid, and
// throttles every seventh entry once.
type api struct {
	mu        sync.Mutex
	requests  int
	oversized int // requests over a limit
	stored    []int
	seen      map[int]bool
}

func newAPI() *api { return &api{seen: map[int]bool{}} }

func (a *api) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	body, err := io.ReadAll(io.LimitReader(r.Body, maxBytes+1))
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	a.requests++
	if len(body) > maxBytes || bytes.Count(body, []byte("\n")) > maxEntries {
		a.oversized++
		w.WriteHeader(http.StatusRequestEntityTooLarge)
		return
	}
	var verdicts []string
	for l := range bytes.Lines(body) {
		verdicts = append(verdicts, a.store(l))
	}
	_ = json.NewEncoder(w).Encode(verdicts) // a client that has left will ask again
}

func (a *api) store(l line) (verdict string) {
	var e entry
	if err := json.Unmarshal(l, &e); err != nil || e.Body == "" {
		return invalid
	}
	if e.ID%7 == 0 && !a.seen[e.ID] {
		a.seen[e.ID] = true
		return throttled
	}
	a.stored = append(a.stored, e.ID)
	return stored
}
