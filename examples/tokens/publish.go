package main

import (
	"context"
	"crypto/rand"
	"log"
	"regexp"
	"sync"
	"time"

	"github.com/sheaf/sheaf"
	"github.com/sheaf/sheaf/stream"
)

// compose stands in for a language model: it quotes the prompt, and talks on.
func compose(prompt string) string {
	return "You wrote:\n\n" + prompt + "\n\n" +
		"Each piece of this reply is a record in a stream, and has a cursor. " +
		"Cut the connection whenever you like: the reply goes on being written while nobody is listening. " +
		"A moment later your browser comes back and names the last cursor that it saw, " +
		"and the server follows the stream from the next record. " +
		"The colour changes where that happened, but nothing is missing and nothing comes twice. " +
		"After the last word the stream is sealed, which tells every follower that there is no more to wait for."
}

// tokenPattern bounds a token's length, since not every script has spaces. Its
// tokens are whole characters, as stream.JSON needs. For a model's, use stream.Text.
var tokenPattern = regexp.MustCompile(`\s*\S{1,6}|\s+`)

// A replier publishes each reply to a stream of its own.
type replier struct {
	store stream.Store
	pause time.Duration // between tokens

	mu      sync.Mutex // keeps a reply from starting once Close is waiting
	closing chan struct{}
	running sync.WaitGroup
}

func newReplier(store stream.Store, pause time.Duration) *replier {
	return &replier{store: store, pause: pause, closing: make(chan struct{})}
}

// start returns the name of a new reply's stream once the first token is in it,
// so that a name which the store does not know is wrong, and never just early.
func (r *replier) start(ctx context.Context, prompt string) (string, error) {
	name := rand.Text()
	publisher, err := stream.NewPublisher(r.store, name, stream.JSON[string], stream.Config{MaxWait: 20 * time.Millisecond})
	if err != nil {
		return "", err
	}
	tokens := tokenPattern.FindAllString(compose(prompt), -1)
	if err := publisher.Push(ctx, tokens[0]); err != nil {
		return "", err
	}
	if _, err = publisher.Flush(ctx); err == nil {
		err = r.inBackground(func() {
			if err := r.finish(publisher, tokens[1:]); err != nil {
				log.Print(err)
			}
		})
	}
	if err != nil {
		publisher.Free()
		return "", err
	}
	return name, nil
}

// finish outlives the request. If it fails, the stream is aborted, so no follower
// takes part of a reply for the whole, or waits for the rest.
func (r *replier) finish(publisher *stream.Publisher[string], tokens []string) error {
	ctx := context.Background()
	defer func() {
		ctx, cancel := context.WithTimeout(ctx, grace)
		defer cancel()
		_ = publisher.Abort(ctx, "the reply could not be written") // The failure is returned already.
	}()
	for _, token := range tokens {
		select {
		case <-time.After(r.pause):
		case <-r.closing:
		}
		if err := publisher.Push(ctx, token); err != nil {
			return err
		}
	}
	sealing, cancel := context.WithTimeout(ctx, grace)
	defer cancel()
	return publisher.Seal(sealing)
}

func (r *replier) inBackground(work func()) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	select {
	case <-r.closing:
		return sheaf.ErrClosed
	default:
		r.running.Go(work)
		return nil
	}
}

// Close refuses new replies, and waits while the others finish without pauses.
// A scope calls it once.
func (r *replier) Close(ctx context.Context) error {
	r.mu.Lock()
	close(r.closing)
	r.mu.Unlock()

	finished := make(chan struct{})
	go func() {
		r.running.Wait()
		close(finished)
	}()
	select {
	case <-finished:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
