package pace_test

import (
	"math"
	"testing"
	"testing/synctest"

	"github.com/sheaf/sheaf/pace"
)

// A timeline is a script for play, and the runs that it gives with each edge.
type timeline struct {
	name, script            string
	leading, trailing, both string
}

func checkTimelines(t *testing.T, s settings, timelines []timeline) {
	for _, tl := range timelines {
		for edge, want := range map[pace.Edge]string{pace.Leading: tl.leading, pace.Trailing: tl.trailing, pace.Both: tl.both} {
			t.Run(tl.name+","+edgeNames[edge], func(t *testing.T) {
				s.edge = edge
				checkRuns(t, s, tl.script, want)
			})
		}
	}
}

func checkRuns(t *testing.T, s settings, script, want string) {
	synctest.Test(t, func(t *testing.T) { equal(t, "runs for "+script, play(t, s, script), want) })
}

func TestDebouncerTimelines(t *testing.T) {
	checkTimelines(t, settings{wait: 32 * ms}, []timeline{
		{"no call", "flush@0 cancel@1 close@2", "", "", ""},
		{"one call", "a@0", "a@0", "a@32", "a@0"},
		{"two calls", "a@0 b@10", "a@0", "b@42", "a@0 b@42"},
		{"two bursts", "a@0 b@0 c@0 d@128", "a@0 d@128", "c@32 d@160", "a@0 c@32 d@128"},
		{"each call prolongs the burst", "a@0 b@31 c@62 d@93", "a@0", "d@125", "a@0 d@125"},
		{"silence of exactly Wait", "a@0 b@32", "a@0 b@32", "a@32 b@64", "a@0 b@32"},
		{"flush", "a@0 b@5 flush@10 flush@11", "a@0", "b@10", "a@0 b@10"},
		{"call after a flush", "a@0 b@5 flush@10 c@20", "a@0", "b@10 c@52", "a@0 b@10 c@20"},
		{"cancel", "a@0 b@5 cancel@31 flush@32", "a@0", "", "a@0"},
		{"call after a cancel", "a@0 b@5 cancel@10 c@20", "a@0 c@20", "c@52", "a@0 c@20"},
		{"close", "a@0 b@5 close@10 c@20 d@100 flush@110 close@120", "a@0", "b@10", "a@0 b@10"},
		{"due during a run", "a:100@0 b@50", "a@0 b@100", "a@32 b@132", "a@0 b@100"},
		{"replaced during a run", "a:200@0 b@50 c@100", "a@0 c@200", "a@32 c@232", "a@0 c@200"},
		{"flush during a run", "a:40@0 b@35 flush@36", "a@0 b@40", "a@32 b@72", "a@0 b@40"},
		{"cancel during a run", "a:100@0 b@50 cancel@90", "a@0", "a@32", "a@0"},
		{"close during a run", "a:100@0 b@50 close@60 c@70", "a@0 b@100", "a@32 b@132", "a@0 b@100"},
	})
}

func TestMaxWaitTimelines(t *testing.T) {
	checkTimelines(t, settings{wait: 1000 * ms, maxWait: 2000 * ms}, []timeline{
		{
			"steady calls", "a@0 b@900 c@1800 d@2700 e@3600 f@4500 g@5400 h@6300 i@7200 j@8100",
			"a@0 d@2700 g@5400 j@8100", "c@2000 f@4700 i@7400 j@9100", "a@0 d@2900 g@5600 j@8300",
		},
		{"silence comes first", "a@0 b@10", "a@0", "b@1010", "a@0 b@1010"},
		{
			"a cancelled call passes on no deadline", "a@0 b@900 cancel@1000 c@1500 d@2400",
			"a@0 c@1500", "d@3400", "a@0 c@1500 d@3400",
		},
	})
}

func TestThrottlerTimelines(t *testing.T) {
	checkTimelines(t, settings{interval: 100 * ms}, []timeline{
		{"no call", "flush@0 cancel@1 close@2", "", "", ""},
		{"one call", "a@0", "a@0", "a@100", "a@0"},
		{"two calls", "a@0 b@1", "a@0", "b@100", "a@0 b@100"},
		{"steady calls", "a@0 b@40 c@80 d@120 e@160 f@210 g@240", "a@0 d@120 g@240", "c@100 e@200 g@300", "a@0 c@100 e@200 g@300"},
		{"just inside the interval", "a@0 b@99", "a@0", "b@100", "a@0 b@100"},
		{"at the end of the interval", "a@0 b@100", "a@0 b@100", "a@100 b@200", "a@0 b@100"},
		{"a trailing run opens an interval", "a@0 b@1 c@101", "a@0 c@101", "b@100 c@200", "a@0 b@100 c@200"},
		{"after a rest", "a@0 b@550", "a@0 b@550", "a@100 b@650", "a@0 b@550"},
		{"a flushed run opens an interval", "a@0 b@5 flush@10 c@20", "a@0", "b@10 c@110", "a@0 b@10 c@110"},
		{"cancel", "a@0 b@5 cancel@99 flush@100", "a@0", "", "a@0"},
		{"cancel keeps the interval", "a@0 b@5 cancel@10 c@20", "a@0", "c@100", "a@0 c@100"},
		{"close", "a@0 b@5 close@10 c@20 d@300 flush@310 close@320", "a@0", "b@10", "a@0 b@10"},
		{"due during a run", "a:250@0 b@150", "a@0 b@250", "a@100 b@350", "a@0 b@250"},
		{"a late run opens a full interval", "a:250@0 b@150 c@260", "a@0 b@250", "a@100 c@350", "a@0 b@250 c@350"},
		{"a cancelled call opens no interval", "a:150@0 b@120 cancel@130 c@160", "a@0 c@160", "a@100 c@250", "a@0 c@160"},
	})
}

func TestDefaultEdges(t *testing.T) {
	checkRuns(t, settings{wait: 32 * ms}, "a@0 b@1", "b@33")
	checkRuns(t, settings{interval: 32 * ms}, "a@0 b@1", "a@0 b@32")
}

func TestLongestDurationsDoNotWrapAround(t *testing.T) {
	for _, s := range []settings{{wait: math.MaxInt64, maxWait: math.MaxInt64}, {interval: math.MaxInt64}} {
		checkTimelines(t, s, []timeline{{"flush", "a@5 b@10 flush@9000", "a@5", "b@9000", "a@5 b@9000"}})
	}
}
