package main

import (
	"bufio"
	"context"
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sheaf/sheaf"
	"github.com/sheaf/sheaf/stream"
)

const awkward = "a\n\nevent: sealed\r\nid: 99\rdata: x\n<script>alert(1)</script> 100%d \x00\u2028 日本語の長い文章です مرحبا 👩‍🔬  "

// never is a pause that holds a reply at its first token until the scope closes.
const never = time.Hour

type site struct {
	t      *testing.T
	scope  sheaf.Scope
	store  stream.Store
	server *http.Server
	url    string
}

func newSite(t *testing.T, pause time.Duration) *site {
	t.Helper()
	s := &site{t: t}
	var err error
	s.store, err = openStore(t.Context(), &s.scope, "")
	s.check(err)
	s.server, err = assemble(&s.scope, s.store, pause)
	s.check(err)
	t.Cleanup(s.close)
	return s
}

func serve(t *testing.T, pause time.Duration) *site {
	t.Helper()
	s := newSite(t, pause)
	server := httptest.NewUnstartedServer(nil)
	server.Config = s.server
	server.Start()
	t.Cleanup(server.Close)
	s.url = server.URL
	return s
}

func (s *site) check(err error) {
	s.t.Helper()
	if err != nil {
		s.t.Fatal(err)
	}
}

func (s *site) close() {
	ctx, cancel := context.WithTimeout(context.Background(), grace)
	defer cancel()
	s.check(s.scope.Close(ctx))
}

// call runs a request to its end, without the network.
func (s *site) call(method, path, body, lastEventID string) *httptest.ResponseRecorder {
	request := httptest.NewRequest(method, path, strings.NewReader(body))
	request.Header.Set("Last-Event-ID", lastEventID)
	response := httptest.NewRecorder()
	s.server.Handler.ServeHTTP(response, request)
	return response
}

func (s *site) start(prompt string) (path string) {
	s.t.Helper()
	response := s.call("POST", "/replies", prompt, "")
	if response.Code != http.StatusCreated {
		s.t.Fatalf("starting a reply: %d %s", response.Code, response.Body)
	}
	return response.Header().Get("Location")
}

// abandon leaves a stream unsealed, as a process that crashed would.
func (s *site) abandon() (path string) {
	s.t.Helper()
	publisher, err := stream.NewPublisher(s.store, "abandoned", stream.JSON[string], stream.Config{})
	s.check(err)
	s.check(publisher.Push(s.t.Context(), "half"))
	ctx, cancel := context.WithTimeout(context.Background(), grace)
	defer cancel()
	s.check(publisher.Close(ctx))
	return "/replies/abandoned"
}

// A browser gathers a reply, over any number of connections.
type browser struct {
	*site
	seen   []string // the events' IDs
	text   string
	ending string
}

func (b *browser) connect(path string) io.Reader {
	b.t.Helper()
	request, err := http.NewRequestWithContext(b.t.Context(), "GET", b.url+path, nil)
	b.check(err)
	if len(b.seen) > 0 {
		request.Header.Set("Last-Event-ID", b.seen[len(b.seen)-1])
	}
	response, err := (&http.Client{Timeout: time.Minute}).Do(request)
	b.check(err)
	b.t.Cleanup(func() { response.Body.Close() })
	if got := response.Header.Get("Content-Type"); got != "text/event-stream" {
		b.t.Fatalf("following: %s, %s", response.Status, got)
	}
	return response.Body
}

// read takes events to the end of a connection, and returns its error.
func (b *browser) read(events io.Reader, afterToken func()) error {
	b.t.Helper()
	lines := bufio.NewScanner(events)
	for lines.Scan() {
		switch field, value, _ := strings.Cut(lines.Text(), ": "); {
		case field == "event":
			b.ending = value
		case field == "id":
			b.seen = append(b.seen, value)
		case field == "data" && b.ending == "":
			var token string
			b.check(json.Unmarshal([]byte(value), &token))
			b.text += token
			if afterToken != nil {
				afterToken()
			}
		}
	}
	return lines.Err()
}

func (b *browser) expect(text, ending string) {
	b.t.Helper()
	if b.text != text || b.ending != ending {
		b.t.Errorf("got %q, then %q\nwant %q, then %q", b.text, b.ending, text, ending)
	}
}

func TestTextArrivesUnchanged(t *testing.T) {
	b := browser{site: serve(t, 0)}
	b.check(b.read(b.connect(b.start(awkward)), nil))
	b.expect(compose(awkward), "sealed")
}

func TestResumesAfterEveryToken(t *testing.T) {
	whole := browser{site: newSite(t, 0)}
	path := whole.start(awkward)
	whole.check(whole.read(whole.call("GET", path, "", "").Body, nil))
	for i, id := range whole.seen {
		b := browser{site: whole.site}
		b.check(b.read(b.call("GET", path, "", id).Body, nil))
		b.expect(strings.Join(tokenPattern.FindAllString(compose(awkward), -1)[i+1:], ""), "sealed")
	}

	b := browser{site: whole.site}
	b.check(b.read(b.call("GET", b.start("another"), "", whole.seen[0]).Body, nil))
	b.expect("", "failed")
}

func TestAbortedReplyFails(t *testing.T) {
	b := browser{site: newSite(t, 0)}
	path := b.abandon()
	publisher, err := stream.NewPublisher(b.store, "abandoned", stream.JSON[string], stream.Config{})
	b.check(err)
	b.check(publisher.Abort(t.Context(), "why"))
	b.check(b.read(b.call("GET", path, "", "").Body, nil))
	b.expect("half", "failed")
}

func TestCutThenResumeThroughShutdown(t *testing.T) {
	b := browser{site: serve(t, never)}
	path := b.start(awkward)
	bystander := browser{site: b.site}
	otherEvents := bystander.connect(b.start("other"))

	if err := b.read(b.connect(path), func() { b.call("POST", path+"/cut", "", "") }); err == nil {
		t.Error("the connection ended cleanly, want it cut")
	}
	b.expect("You", "")

	events := b.connect(path)
	b.close()
	b.check(b.read(events, nil))
	b.expect(compose(awkward), "sealed")
	bystander.check(bystander.read(otherEvents, nil))
	bystander.expect(compose("other"), "sealed")

	if got := b.call("POST", "/replies", "late", "").Code; got != http.StatusServiceUnavailable {
		t.Errorf("a reply after shutdown got status %d", got)
	}
}

func TestShutdownCutsFollowersOfUnsealedStreams(t *testing.T) {
	b := browser{site: serve(t, 0)}
	if err := b.read(b.connect(b.abandon()), b.close); err == nil {
		t.Error("the connection ended cleanly, want it cut")
	}
	b.expect("half", "")
}

func TestIdleStreamsExpire(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := browser{site: newSite(t, 0)}
		path := b.abandon()
		time.Sleep(idleExpiry / 2)
		b.check(b.read(b.call("GET", path, "", "").Body, nil))
		b.expect("half", "failed")
		if got := b.call("GET", path, "", b.seen[0]).Code; got != http.StatusNotFound {
			t.Errorf("an expired reply got status %d", got)
		}
	})
}

func TestStatuses(t *testing.T) {
	s := newSite(t, 0)
	path := s.start("hello")
	for _, c := range []struct {
		name, method, path, body, lastEventID string
		want                                  int
	}{
		{"page", "GET", "/", "", "", http.StatusOK},
		{"unknown reply", "GET", "/replies/unknown", "", "", http.StatusNotFound},
		{"overlong name", "GET", "/replies/" + strings.Repeat("n", stream.MaxName+1), "", "", http.StatusNotFound},
		{"ID that is no cursor", "GET", path, "", "7", http.StatusBadRequest},
		{"empty prompt", "POST", "/replies", "", "", http.StatusBadRequest},
		{"prompt that is not text", "POST", "/replies", "\xff", "", http.StatusBadRequest},
		{"long prompt", "POST", "/replies", strings.Repeat("x", maxPrompt+1), "", http.StatusRequestEntityTooLarge},
	} {
		if got := s.call(c.method, c.path, c.body, c.lastEventID).Code; got != c.want {
			t.Errorf("%s: got status %d, want %d", c.name, got, c.want)
		}
	}
}
