// Dataloader looks up the author of each of 40 posts, on a goroutine for each
// post as GraphQL resolvers do, and turns the lookups into a few queries.
//
//	go run ./examples/dataloader
package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"slices"
	"sync"
	"time"

	"github.com/sheaf/sheaf"
	"github.com/sheaf/sheaf/backoff"
)

var errNoUser = errors.New("no such user")

// newLoader returns a batcher that answers a user's ID with the user's name.
func newLoader(db *database) (*sheaf.Batcher[int, string], error) {
	return sheaf.NewBatcher(func(ctx context.Context, ids []int) ([]string, error) {
		// A batcher keeps duplicates, and its batch must not be changed: sort a copy.
		distinct := slices.Compact(slices.Sorted(slices.Values(ids)))
		rows, err := db.selectNames(ctx, distinct)
		if err != nil {
			return nil, err // every caller in the batch gets this error
		}

		names := make([]string, len(ids))
		missing := map[int]error{}
		for i, id := range ids {
			name, found := rows[id]
			if !found {
				missing[i] = backoff.Permanent(fmt.Errorf("%w: %d", errNoUser, id))
			}
			names[i] = name
		}
		return names, &sheaf.PartialError{Errs: missing} // with no entries, a success
	}, sheaf.Config[int]{
		MaxSize: 25,
		MaxWait: 2 * time.Millisecond,
		Timeout: time.Second,
	})
}

type post struct {
	authorID int
	author   string
	err      error
}

// resolveAuthors asks for each author alone, and knows nothing of batches.
// If ctx ends, the lookups that are not yet in a query are withdrawn.
func resolveAuthors(ctx context.Context, loader *sheaf.Batcher[int, string], posts []post) {
	var wg sync.WaitGroup
	for i := range posts {
		p := &posts[i]
		wg.Go(func() { p.author, p.err = loader.Do(ctx, p.authorID) })
	}
	wg.Wait()
}

// samplePosts returns 40 posts by users 0 to 9.
func samplePosts() []post {
	posts := make([]post, 40)
	for i := range posts {
		posts[i].authorID = i % 10
	}
	return posts
}

func main() {
	db := newDatabase(9) // user 9 is missing
	loader, err := newLoader(db)
	if err != nil {
		log.Fatal(err)
	}
	posts := samplePosts()
	resolveAuthors(context.Background(), loader, posts)
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	if err := loader.Close(ctx); err != nil {
		log.Print(err)
	}

	for i, p := range posts {
		if p.err != nil {
			fmt.Printf("post %d: %v\n", i, p.err)
		}
	}
	fmt.Printf("%d lookups took %d queries\n", len(posts), db.queries.Load())
}
