package main

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/sheaf/sheaf"
)

func TestBothPagesShowTheBuffer(t *testing.T) {
	outcomes := []error{errors.New("busy"), nil}
	events, pages, err := observedBuffer(func(context.Context, []string) (err error) {
		err, outcomes = outcomes[0], outcomes[1:]
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	err = events.AddAll(t.Context(), "a", "b", "c")
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	if err := errors.Join(err, events.Close(ctx)); err != nil {
		t.Fatal(err)
	}
	server := httptest.NewServer(pages)
	defer server.Close()

	metrics := string(scrape(t, server, "/metrics"))
	for _, line := range []string{
		`sheaf_backlog_age_seconds{sheaf_name="events"} 0`,
		`sheaf_backlog_count{sheaf_name="events",sheaf_state="queued"} 0`,
		`sheaf_delivered_items_total{sheaf_name="events"} 3`,
		`sheaf_retried_items_total{sheaf_name="events"} 3`,
		`sheaf_refused_items_total{sheaf_name="events"} 0`,
		`sheaf_failed_items_total{sheaf_name="events",sheaf_reason="permanent"} 0`,
		`sheaf_shed_items_total{sheaf_name="events",sheaf_reason="full"} 0`,
		`sheaf_batch_size_sum{sheaf_name="events"} 3`,
		`sheaf_batch_wait_duration_seconds_count{sheaf_name="events"} 1`,
		`sheaf_attempt_duration_seconds_count{error_type="_OTHER",sheaf_name="events"} 1`,
	} {
		if !strings.Contains(metrics, line+"\n") {
			t.Fatalf("no line %s in:\n%s", line, metrics)
		}
	}

	var vars struct{ Sheaf map[string]sheaf.Stats }
	if err := json.Unmarshal(scrape(t, server, "/debug/vars"), &vars); err != nil {
		t.Fatal(err)
	}
	if got := vars.Sheaf["events"]; got.Delivered != 3 || got != events.Stats() {
		t.Errorf("expvar has %+v, want %+v", got, events.Stats())
	}
}

func scrape(t *testing.T, server *httptest.Server, path string) []byte {
	t.Helper()
	response, err := server.Client().Get(server.URL + path)
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err != nil {
		t.Fatal(err)
	}
	return body
}
