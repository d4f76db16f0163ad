package engine

import "slices"

// The error of a flush names each key that failed. With thousands of flushes over
// thousands of such keys that would take gigabytes, were it not that one flush's
// error is mostly the last one's. So each lane keeps its own for the next flush,
// and the lists of them share their memory.

// lastBlame is the error that the last flush was given about a lane.
type lastBlame struct {
	failures uint64 // counts all that could give the lane a new cause
	blamed   error
	blamedOn grounds
}

// grounds are equal when they make for the same error. The zero value makes for none.
type grounds struct {
	failures      uint64
	lost, flights int
	halted        bool
}

// A prefixList builds one list after another. Each shares the memory of the last
// for as long as they agree, and none changes once it is built.
type prefixList struct {
	errs []error // pointers, and so comparable
	n    int
}

func (p *prefixList) begin() { p.n = 0 }

func (p *prefixList) add(err error) {
	if p.n < len(p.errs) && p.errs[p.n] != err { //nolint:errorlint // It is the identity that matters.
		p.errs = slices.Clone(p.errs[:p.n])
	}
	if p.n == len(p.errs) {
		p.errs = append(p.errs, err)
	}
	p.n++
}

func (p *prefixList) list() []error { return p.errs[:p.n:p.n] }

// blame names l's key in err, if there are keys.
func (m *Machine[K, T]) blame(l *Lane[K, T], err error) error {
	if err == nil || !m.cfg.Keyed {
		return err
	}
	return m.cfg.Blame(l.key, err)
}
