package main

import (
	"bytes"
	"errors"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	"github.com/sheaf/sheaf"
)

func TestEachEntryIsStoredOnceOrHandedBack(t *testing.T) {
	api := newAPI()
	server := httptest.NewServer(api)
	var rejected []line
	err := upload(t.Context(), server.URL, sampleEntries(), func(lines []line, _ error) {
		rejected = append(rejected, lines...)
	})
	server.Close()

	var refused *sheaf.UndeliveredError[line]
	if !errors.As(err, &refused) || refused.Count != 2 {
		t.Errorf("upload returned %v, want 2 entries undelivered", err)
	}
	const wantRejected = `{"id":4,"body":""}` + "\n" + `{"id":23,"body":""}` + "\n"
	if got := bytes.Join(rejected, nil); string(got) != wantRejected {
		t.Errorf("handed back %q, want %q", got, wantRejected)
	}
	var want []int
	for _, e := range sampleEntries() {
		if e.Body != "" {
			want = append(want, e.ID)
		}
	}
	if got := slices.Sorted(slices.Values(api.stored)); !slices.Equal(got, want) {
		t.Errorf("stored %v, want %v", got, want)
	}
	if api.oversized > 0 {
		t.Errorf("%d requests were over a limit", api.oversized)
	}
}

func TestAnEntryThatFitsNoRequestIsNotAccepted(t *testing.T) {
	server := httptest.NewServer(newAPI())
	defer server.Close()
	huge := []entry{{ID: 1, Body: strings.Repeat("x", maxBytes)}}
	err := upload(t.Context(), server.URL, huge, func(_ []line, reason error) {
		t.Errorf("accepted, then handed back: %v", reason)
	})
	if !errors.Is(err, sheaf.ErrTooLarge) {
		t.Errorf("upload returned %v, want ErrTooLarge", err)
	}
}
