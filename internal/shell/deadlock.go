package shell

import "sync"

// A handler may wait for another buffer, whose handler may wait for a third. If
// that leads back to the first, none of them ever returns. So such waits are
// recorded in a graph, and the one that would close a circle is refused.
//
// The graph spans shells, and so has one lock for all. It is taken only by calls
// that are made with the context of a handler or callback.
var graph sync.Mutex

// A node is a shell, in that graph.
type node struct {
	slots int          // how many of its calls must be stuck before a new item is
	waits map[wait]int // of its calls; a call can make the same wait on several goroutines
}

type wait struct {
	call *callContext
	on   *node
}

// anySlot is for a wait that one stuck call is enough to hold up, as a Flush is.
const anySlot = 1

// beginWait records that c waits for target, and reports true. It reports false
// instead if so many of target's calls are waiting for c's own shell.
//
// With fewer, a slot is left that can serve c. Whatever call takes that slot
// either returns or comes through here, so the last wait of a deadlock is refused.
func (c *callContext) beginWait(target *node, slots int) bool {
	own := c.node
	if target == own {
		return false
	}
	graph.Lock()
	defer graph.Unlock()
	stuck := make(map[*callContext]bool)
	for w := range target.waits {
		if !w.call.over.Load() && w.on.reaches(own, map[*node]bool{}) {
			stuck[w.call] = true
		}
	}
	if len(stuck) >= slots {
		return false
	}
	if own.waits == nil {
		own.waits = make(map[wait]int)
	}
	own.waits[wait{c, target}]++
	return true
}

func (c *callContext) endWait(target *node) {
	graph.Lock()
	defer graph.Unlock()
	waits, w := c.node.waits, wait{c, target}
	waits[w]--
	if waits[w] == 0 {
		delete(waits, w)
	}
}

// reaches reports whether n is goal, or has a call that waits for it, however indirectly.
func (n *node) reaches(goal *node, seen map[*node]bool) bool {
	if n == goal {
		return true
	}
	seen[n] = true
	for w := range n.waits {
		if !seen[w.on] && !w.call.over.Load() && w.on.reaches(goal, seen) {
			return true
		}
	}
	return false
}
