package main

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"
)

func TestEachLookupGetsItsOwnAnswerFromTwoQueries(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		db := newDatabase(9)
		loader, err := newLoader(db)
		if err != nil {
			t.Fatal(err)
		}
		posts := samplePosts()
		resolveAuthors(t.Context(), loader, posts)
		ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
		defer cancel()
		if err := loader.Close(ctx); err != nil {
			t.Error(err)
		}

		for i, p := range posts {
			want, exists := db.names[p.authorID]
			var wantErr error
			if !exists {
				wantErr = errNoUser
			}
			if p.author != want || !errors.Is(p.err, wantErr) {
				t.Errorf("post %d: got %q, %v; want %q, %v", i, p.author, p.err, want, wantErr)
			}
		}
		if got := db.queries.Load(); got != 2 {
			t.Errorf("made %d queries, want 2", got)
		}
	})
}
