package main

import (
	"encoding/json"
	"fmt"
	"net/http"
	"path"
	"sync"
	"time"
)

// The tenants, named for how their endpoints answer a first request.
const (
	healthy        = "healthy"
	busyForSeconds = "busy-for-seconds"
	busyUntilDate  = "busy-until-date"
)

// newEndpoints stands in for the tenants' servers. It reports each request, one at a time.
func newEndpoints(report func(tenant, outcome string)) http.Handler {
	var mu sync.Mutex
	seen := map[string]bool{}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var events []event
		if err := json.NewDecoder(r.Body).Decode(&events); err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
			return
		}
		mu.Lock()
		defer mu.Unlock()
		tenant := path.Base(r.URL.Path)
		if tenant == healthy || seen[tenant] {
			report(tenant, fmt.Sprint("took ", events))
			return
		}
		seen[tenant] = true
		after := "1"
		if tenant == busyUntilDate {
			after = time.Now().Add(2 * time.Second).UTC().Format(http.TimeFormat)
		}
		w.Header().Set("Retry-After", after)
		w.WriteHeader(http.StatusTooManyRequests)
		report(tenant, "Retry-After: "+after)
	})
}
