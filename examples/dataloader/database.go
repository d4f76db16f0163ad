package main

import (
	"context"
	"fmt"
	"sync/atomic"
	"time"
)

const roundTrip = 5 * time.Millisecond

// A database stands in for a table of users.
type database struct {
	names   map[int]string
	queries atomic.Int64
}

func newDatabase(users int) *database {
	db := &database{names: map[int]string{}}
	for id := range users {
		db.names[id] = fmt.Sprint("user-", id)
	}
	return db
}

// selectNames is SELECT id, name FROM users WHERE id = ANY($1).
func (db *database) selectNames(ctx context.Context, ids []int) (map[int]string, error) {
	db.queries.Add(1)
	select {
	case <-time.After(roundTrip):
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	rows := map[int]string{}
	for _, id := range ids {
		if name, found := db.names[id]; found {
			rows[id] = name
		}
	}
	return rows, nil
}
