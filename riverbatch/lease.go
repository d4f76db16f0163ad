package riverbatch

import (
	"math/rand/v2"
	"time"
)

// A lease names a transaction, and limits how long it can outlive its connection.
type lease struct {
	key     int64
	silence time.Duration // the longest wait for its next statement
}

// leastSilence is about how long a dead connection holds up the jobs behind it.
const leastSilence = 3 * time.Second

func (in *inserter) newLease() lease {
	return lease{key: rand.Int64(), silence: max(in.silence, leastSilence)}
}

// allowForHooks doubles the silence, for good, if the server has ended the
// transaction of l for being idle. Hooks run while it is, and may be slow again.
func (in *inserter) allowForHooks(l lease, began time.Time, err error) {
	if time.Since(began) >= l.silence && in.database.endedIdle(err) {
		in.silence = 2 * l.silence
	}
}
