package main

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"sync"
	"sync/atomic"
	"time"
)

const (
	latency   = 10 * time.Millisecond
	failEvery = 10
)

// A server stands in for a log collector that is slow and sometimes overloaded.
type server struct {
	*httptest.Server
	requests, failed atomic.Int64

	mu       sync.Mutex
	received map[int][][]byte // every copy of each line, by number
}

func startServer() *server {
	s := &server{received: map[int][][]byte{}}
	s.Server = httptest.NewServer(s)
	// By default only two connections stay open, which would handicap one request per line.
	s.Client().Transport.(*http.Transport).MaxIdleConnsPerHost = producers
	return s
}

func (s *server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var lines []line
	if err := json.NewDecoder(r.Body).Decode(&lines); err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	time.Sleep(latency)
	if s.requests.Add(1)%failEvery == 0 {
		s.failed.Add(1)
		http.Error(w, "overloaded", http.StatusServiceUnavailable)
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, l := range lines {
		s.received[l.Number] = append(s.received[l.Number], l.Text)
	}
}

// post is the client's side: it sends lines in one HTTP request.
func (s *server) post(ctx context.Context, lines []line) error {
	body, err := json.Marshal(lines)
	if err != nil {
		return err
	}
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, s.URL, bytes.NewReader(body))
	if err != nil {
		return err
	}
	resp, err := s.Client().Do(req)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	_, _ = io.Copy(io.Discard, resp.Body) // only so that the connection can be used again
	if resp.StatusCode != http.StatusOK {
		return fmt.Errorf("the server answered %s", resp.Status)
	}
	return nil
}

// verify fails unless the server holds each of the lines once, unchanged, and nothing else.
func (s *server) verify(lines []line) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, l := range lines {
		copies := s.received[l.Number]
		if len(copies) != 1 {
			return fmt.Errorf("line %d arrived %d times", l.Number, len(copies))
		}
		if !bytes.Equal(copies[0], l.Text) {
			return fmt.Errorf("line %d arrived changed", l.Number)
		}
	}
	if len(s.received) != len(lines) {
		return fmt.Errorf("%d lines arrived, of %d", len(s.received), len(lines))
	}
	return nil
}
