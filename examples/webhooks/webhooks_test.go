package main

import (
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

// inMemory serves requests without a socket, which would stall synctest's clock.
type inMemory struct{ http.Handler }

func (m inMemory) RoundTrip(r *http.Request) (*http.Response, error) {
	w := httptest.NewRecorder()
	m.ServeHTTP(w, r)
	return w.Result(), nil
}

func TestEachTenantWaitsOnlyAsLongAsItAsked(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		start := time.Now()
		got := map[string][]string{}
		transport := inMemory{newEndpoints(func(tenant, outcome string) {
			got[tenant] = append(got[tenant], fmt.Sprint(time.Since(start).Round(100*time.Millisecond), " ", outcome))
		})}
		if err := dispatch(filepath.Join(t.TempDir(), "spool"), transport, "http://127.0.0.1"); err != nil {
			t.Fatal(err)
		}

		const first, second = " took [{0} {1} {2} {3} {4}]", " took [{5} {6} {7} {8} {9}]"
		want := map[string][]string{
			healthy:        {"0s" + first, "0s" + second},
			busyForSeconds: {"0s Retry-After: 1", "1s" + first, "1s" + second},
			busyUntilDate:  {"0s Retry-After: Sat, 01 Jan 2000 00:00:02 GMT", "2s" + first, "2s" + second},
		}
		if !maps.EqualFunc(got, want, slices.Equal) {
			t.Errorf("got  %q\nwant %q", got, want)
		}
	})
}

func TestEventsOutlastARefusalAndARestart(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		path := filepath.Join(t.TempDir(), "spool")
		var mu sync.Mutex
		refused, taken := map[string]string{}, map[string]string{}
		endpoint := func(status int, bodies map[string]string) inMemory {
			return inMemory{http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				body, _ := io.ReadAll(r.Body)
				mu.Lock()
				defer mu.Unlock()
				bodies[r.Header.Get("Idempotency-Key")] = r.URL.Path + string(body)
				w.WriteHeader(status)
			})}
		}
		if err := dispatch(path, endpoint(http.StatusUnauthorized, refused), "http://127.0.0.1"); err == nil {
			t.Fatal("dispatch returned nil with every event refused")
		}
		if err := dispatch(path, endpoint(http.StatusOK, taken), "http://127.0.0.1"); err != nil {
			t.Fatal(err)
		}
		if events := strings.Count(fmt.Sprint(taken), "seq"); events != 60 || len(refused) != 3 {
			t.Errorf("%d events of two runs arrived, after %d batches were refused; want 60 and 3", events, len(refused))
		}
		for id, body := range refused {
			if taken[id] != body {
				t.Errorf("batch %s was %s, and came again as %q", id, body, taken[id])
			}
		}
	})
}

func TestRetryAfterToleratesAnyHeader(t *testing.T) {
	for header, want := range map[string]time.Duration{
		"120":                           2 * time.Minute,
		"":                              0,
		"-5":                            0,
		"soon":                          0,
		"99999999999999999999":          maxRetryAfter,
		"Thu, 01 Jan 1970 00:00:00 GMT": 0,
		"Fri, 31 Dec 9999 23:59:59 GMT": maxRetryAfter,
	} {
		if got := retryAfter(header); got != want {
			t.Errorf("retryAfter(%q) = %v, want %v", header, got, want)
		}
	}
}
