package main

import (
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"slices"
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
			got[tenant] = append(got[tenant], fmt.Sprint(time.Since(start), " ", outcome))
		})}
		if err := dispatch(transport, "http://127.0.0.1"); err != nil {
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
