package stream_test

import (
	"context"
	"log/slog"
	"strings"
	"testing"

	"github.com/sheaf/sheaf/stream"
)

func TestCloseWithAnEndedContextLogsWhatItLeaves(t *testing.T) {
	for title, tc := range map[string]struct {
		values  string
		want    error
		records int
	}{
		"values left":  {"secret secret secret", context.Canceled, 1},
		"nothing left": {},
	} {
		scenario(t, title, func(r *rig) {
			var log strings.Builder
			r.onAppend = hang
			p := r.publisher(verbatim, stream.Config{Logger: slog.New(slog.NewTextHandler(&log, nil))})
			r.push(p, tc.values)
			ended, stop := context.WithCancel(r.ctx)
			stop()
			r.is(p.Close(ended), tc.want)
			equal(r, strings.Count(log.String(), "\n"), tc.records)
			equal(r, strings.Count(log.String(), "count=3 "), tc.records)
			equal(r, strings.Contains(log.String(), "secret"), false)
		})
	}
}
