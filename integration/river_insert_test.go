package integration

import (
	"context"
	"errors"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/riverqueue/river"
	"github.com/riverqueue/river/rivertype"

	"github.com/sheaf/sheaf"
	"github.com/sheaf/sheaf/riverbatch"
)

func TestRiverBatcherInsertIsNotWithdrawnWhenItsCallerLeaves(t *testing.T) {
	onBothDatabases(t, func(t *testing.T, db riverDB) {
		busy, gate := make(chan struct{}), make(chan struct{})
		holdFirst := sync.OnceFunc(func() {
			close(busy)
			<-gate
		})
		hook := river.HookInsertBeginFunc(func(context.Context, *rivertype.JobInsertParams) error {
			holdFirst()
			return nil
		})
		r := newBatcherRig(t, db, db.client(t, river.Config{Hooks: []rivertype.Hook{hook}}), riverbatch.Config{MaxSize: 1})
		r.addNumbers(0)
		<-busy

		ctx, leave := context.WithCancel(r.ctx)
		go func() {
			defer leave()
			for r.Stats().Queued == 0 && ctx.Err() == nil {
				time.Sleep(time.Millisecond)
			}
		}()
		if _, err := r.Insert(ctx, numberedJob{N: 1}, nil); !errors.Is(err, context.Canceled) || !errors.Is(err, sheaf.ErrInDoubt) {
			t.Errorf("Insert: got %v, want it cancelled and in doubt", err)
		}
		close(gate)
		r.must(r.Flush(r.ctx))
		if _, numbers := r.stored(); !slices.Equal(numbers, []int{0, 1}) {
			t.Errorf("the table has jobs %v, want 0 and 1", numbers)
		}
	})
}
