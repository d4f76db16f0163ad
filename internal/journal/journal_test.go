package journal_test

import (
	"errors"
	"log/slog"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sheaf/sheaf/internal/journal"
)

// A sink is a log whose writes wait until the test takes them.
type sink chan string

func (s sink) Write(record []byte) (int, error) {
	_, fromMessage, _ := strings.Cut(string(record), "msg=")
	s <- strings.TrimSpace(fromMessage)
	return len(record), nil
}

func (s sink) want(t *testing.T, want ...string) {
	t.Helper()
	synctest.Wait()
	var got []string
	for len(s) > 0 {
		got = append(got, <-s)
	}
	if slices.Sort(got); !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func journalOn(s sink) *journal.Journal {
	return &journal.Journal{Name: "test", Logger: slog.New(slog.NewTextHandler(s, nil))}
}

func lost(count int, why string) journal.Entry {
	return journal.Entry{Message: "lost", Count: count, Err: errors.New(why)}
}

func TestEachKindIsWrittenOnceInTenSecondsWithTheSumOfItsCounts(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		log := make(sink, 9)
		j := journalOn(log)
		j.Log(lost(1, "first"))
		log.want(t, `"test: lost" count=1 error=first`)
		j.Log(lost(2, "second"))
		j.Log(lost(3, "third"))
		j.Log(journal.Entry{Message: "other", Err: errors.New("fourth")})
		log.want(t, `"test: other" error=fourth`)
		time.Sleep(10*time.Second - 1)
		log.want(t)
		time.Sleep(time.Nanosecond)
		log.want(t, `"test: lost" count=5 error=third times=2`)
		time.Sleep(time.Hour)
		log.want(t)
	})
}

func TestDrainWritesWhatWaits(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		log := make(sink, 9)
		j := journalOn(log)
		j.Log(lost(1, "first"))
		log.want(t, `"test: lost" count=1 error=first`)
		j.Log(lost(2, "second"))
		j.Drain()
		if len(log) == 0 {
			t.Error("Drain returned before the record was written")
		}
		log.want(t, `"test: lost" count=2 error=second`)
	})
}

func TestStuckLogHoldsUpOnlyDrainAndThatForASecond(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		log, began := make(sink), time.Now()
		j := journalOn(log)
		j.Log(lost(1, "first"))
		synctest.Wait()
		j.Log(lost(2, "second"))
		j.Drain()
		if took := time.Since(began); took != time.Second {
			t.Errorf("Log and Drain took %v", took)
		}
		<-log
		if got, want := <-log, `"test: lost" count=2 error=second`; got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	})
}
