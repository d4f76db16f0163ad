package main

import (
	"encoding/xml"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
)

// recordExactly records on synctest's clock, where nothing is late.
func recordExactly(t *testing.T) (rows []*row) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		var err error
		if rows, err = record(t.Context()); err != nil {
			t.Fatal(err)
		}
	})
	return rows
}

func TestWhenEachTypeRuns(t *testing.T) {
	var got []string
	for _, r := range recordExactly(t)[1:] {
		line := r.name
		for _, m := range r.marks {
			line += fmt.Sprintf(" %d[%s]", m.at.Milliseconds(), m.args)
		}
		got = append(got, line)
	}
	want := []string{
		"Debouncer 1060[h] 1800[i]",
		"Throttler 100[a] 400[e] 700[g] 1000[h] 1500[i]",
		"Buffer 280[a b c d] 640[e f g] 1060[h] 1800[i]",
	}
	if !slices.Equal(got, want) {
		t.Errorf("got  %q\nwant %q", got, want)
	}
}

func TestThePictureInTheDocsShowsTheseRuns(t *testing.T) {
	labels := func(svg string) []string {
		var picture struct {
			Texts []string `xml:"text"`
		}
		if err := xml.NewDecoder(strings.NewReader(svg)).Decode(&picture); err != nil {
			t.Fatal(err)
		}
		return picture.Texts
	}
	published, err := os.ReadFile("../../docs/timeline.svg")
	if err != nil {
		t.Fatal(err)
	}
	got, want := labels(string(published)), labels(draw(recordExactly(t)))
	if !slices.Equal(got, want) || !slices.Contains(got, "a b c d") {
		t.Errorf("docs/timeline.svg has the labels %q, want %q", got, want)
	}
}
