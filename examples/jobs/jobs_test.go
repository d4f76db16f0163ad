package main

import (
	"log"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

func TestEachEmailIsSentOnceAndOnlyTheFailedCityIsRetried(t *testing.T) {
	var printed strings.Builder
	if err := run(t.Context(), filepath.Join(t.TempDir(), "jobs.db"), log.New(&printed, "", 0)); err != nil {
		t.Fatalf("%v, after:\n%s", err, &printed)
	}
	want := `Many jobs in one insert
  caller: sales@example.com is job 1
  caller: support@example.com is job 2
  caller: billing@example.com is job 3
  worker: job 1 sends to sales@example.com
  worker: job 2 sends to support@example.com
  worker: job 3 sends to billing@example.com

Many items in one job
  worker: got [{Lisbon} {Nairobi} {Osaka}]
  worker: Osaka failed: timed out
  caller: Lisbon, item 0 of job 4, is at {38.7 -9.1}
  caller: Nairobi, item 1 of job 4, is at {-1.3 36.8}
  worker: got [{Osaka}]
  caller: Osaka, item 2 of job 4, is at {34.7 135.5}
`
	// The caller and the workers print side by side, in no fixed order.
	if !slices.Equal(slices.Sorted(strings.Lines(printed.String())), slices.Sorted(strings.Lines(want))) {
		t.Errorf("printed:\n%s\nwant, in any order:\n%s", &printed, want)
	}
}
