package sheaf

import "sync"

// A crowd decides when the callers of DoNow hurry their batcher. Those of one
// batch tend to come straight back, so the next is hurried only when they have
// all been let go. Otherwise the first one back would have a batch to itself.
type crowd struct {
	mu      sync.Mutex
	round   uint64 // of the callers that have been hurried
	hurried int    // how many of those have yet to leave
	next    int    // callers that came since
}

// join returns the caller's round, and whether the caller is to hurry.
func (c *crowd) join() (round uint64, hurry bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.next++
	round = c.round + 1
	return round, c.advance()
}

// leave reports whether the caller is to hurry on behalf of the next round.
func (c *crowd) leave(round uint64) (hurry bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if round == c.round {
		c.hurried--
	} else {
		c.next--
	}
	return c.advance()
}

func (c *crowd) advance() bool {
	if c.hurried > 0 || c.next == 0 {
		return false
	}
	c.round, c.hurried, c.next = c.round+1, c.next, 0
	return true
}
