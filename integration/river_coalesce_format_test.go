package integration

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"os"
	"reflect"
	"strings"
	"testing"

	"github.com/riverqueue/river"
	"github.com/riverqueue/river/rivertype"

	"github.com/sheaf/sheaf"
	"github.com/sheaf/sheaf/backoff"
	"github.com/sheaf/sheaf/riverbatch"
)

type phrase struct {
	Text string `json:"text"`
}

func (phrase) Kind() string { return "phrase" }

func TestCoalescedFormat(t *testing.T) {
	coalescingCases(t, map[string]func(*testing.T, riverDB){
		"writes version 1": writesTheCoalescedFixtures,
		"reads version 1":  readsTheCoalescedFixtures,
		"a newer payload":  refusesANewerPayload,
		"a newer output":   refusesANewerOutput,
		"the byte limit":   theByteLimitIsExact,
		"any text":         carriesAnyText,
		"any JSON":         carriesAnyJSON,
		"zero answers":     carriesZeroAnswers,
		"pointer items":    carriesPointers,
		"a bad item":       anUndecodableItemFailsAlone,
	})
}

// The fixtures are data that has been released. A change of format needs a new
// version and new files.
func coalescedFixture(t *testing.T, part string) []byte {
	t.Helper()
	text, err := os.ReadFile("testdata/river-v1-" + part + ".json")
	if err != nil {
		t.Fatal(err)
	}
	return text
}

func wantSameJSON(t *testing.T, got, want []byte) {
	t.Helper()
	var x, y any
	if err := errors.Join(json.Unmarshal(got, &x), json.Unmarshal(want, &y)); err != nil || !reflect.DeepEqual(x, y) {
		t.Errorf("got %s, want %s (%v)", got, want, err)
	}
}

func writesTheCoalescedFixtures(t *testing.T, db riverDB) {
	c := newCoalescing[phrase, *string](t, db, withAttempts(1))
	handles := c.send(phrase{"plain é"}, phrase{"a\x00b"}, phrase{"null"}, phrase{"refuse"}, phrase{"fail"})
	c.work(func(_ context.Context, _ int, items []phrase) ([]*string, error) {
		errs := map[int]error{3: backoff.Permanent(errors.New("refused")), 4: errNotNow}
		return []*string{&items[0].Text, &items[1].Text, nil, nil, nil}, &sheaf.PartialError{Errs: errs}
	})
	job := c.reaches(c.id(handles[0]), rivertype.JobStateDiscarded)
	wantSameJSON(t, job.EncodedArgs, coalescedFixture(t, "payload"))
	wantSameJSON(t, job.Output(), coalescedFixture(t, "output"))
}

// overwrite changes a job as another release could have written it.
func (c *coalescing[In, Out]) overwrite(id int64, column, text string) {
	value := "'" + text + "'"
	if c.db.driver == viaSQLite {
		value = "jsonb(" + value + ")"
	}
	c.db.exec(c.t, fmt.Sprintf("UPDATE river_job SET %s = %s WHERE id = %d", column, value, id))
}

func echoPhrases(_ context.Context, _ int, items []phrase) (texts []string, _ error) {
	for _, item := range items {
		texts = append(texts, item.Text)
	}
	return texts, nil
}

func readsTheCoalescedFixtures(t *testing.T, db riverDB) {
	c := newCoalescing[phrase, string](t, db, riverbatch.CoalescerConfig{})
	resumed := c.send(make([]phrase, 5)...)
	c.overwrite(c.id(resumed[0]), "args", string(coalescedFixture(t, "payload")))
	c.overwrite(c.id(resumed[0]), "metadata", `{"output":`+string(coalescedFixture(t, "output"))+`}`)
	fresh := c.send(make([]phrase, 5)...)
	c.overwrite(c.id(fresh[0]), "args", string(coalescedFixture(t, "payload")))
	c.work(echoPhrases)
	c.answers(resumed[4:], "[fail]")
	c.answers(resumed[:3], "[plain é a\x00b ]")
	c.fails(resumed[3], riverbatch.ErrItemFailed, "refused")
	c.answers(fresh, "[plain é a\x00b null refuse fail]")
}

func refusesANewerPayload(t *testing.T, db riverDB) {
	const newer = `{"version":2,"items":{"packed":"AQI="}}`
	c := newCoalescing[figure, int](t, db, withAttempts(2))
	h := c.send(figure{1})[0]
	c.overwrite(c.id(h), "args", newer)
	c.work(doubleAll)
	c.fails(h, riverbatch.ErrItemFailed, "payload: it has format version 2")
	job := c.reaches(c.id(h), rivertype.JobStateDiscarded) // not cancelled, so a newer worker had its chance
	wantSameJSON(t, job.EncodedArgs, []byte(newer))
	if job.Output() != nil {
		t.Errorf("the output is %s", job.Output())
	}
	c.ran("[]")
}

func refusesANewerOutput(t *testing.T, db riverDB) {
	const newer, mention = `{"version":2,"answers":"AQI="}`, "format version 2"
	c := newCoalescing[figure, int](t, db, withAttempts(2))
	h := c.send(figure{1})[0]
	c.overwrite(c.id(h), "metadata", `{"output":`+newer+`}`)
	c.fails(h, nil, mention)
	c.work(doubleAll)
	job := c.reaches(c.id(h), rivertype.JobStateDiscarded)
	wantSameJSON(t, job.Output(), []byte(newer))
	if !strings.Contains(job.Errors[0].Error, mention) {
		t.Errorf("the job's errors are %v", job.Errors)
	}
	c.ran("[]")
}

func theByteLimitIsExact(t *testing.T, db riverDB) {
	const one, two = `{"version":1,"items":[{"text":"\u003cé"}]}`, `{"version":1,"items":[{"text":"\u003cé"},{"text":"\u003cé"}]}`
	item := phrase{"<é"}
	for limit, want := range map[int][]string{len(two): {two}, len(two) - 1: {one, one}, len(one): {one, one}} {
		c := newCoalescing[phrase, string](t, db, riverbatch.CoalescerConfig{MaxBytes: limit})
		c.send(item, item)
		jobs := c.jobs()
		if len(jobs) != len(want) {
			t.Fatalf("with %d bytes there are %d jobs", limit, len(jobs))
		}
		for i, job := range jobs {
			wantSameJSON(t, job.EncodedArgs, []byte(want[i]))
		}
	}
	c := newCoalescing[phrase, string](t, db, riverbatch.CoalescerConfig{MaxBytes: len(one) - 1})
	if _, err := c.Add(c.ctx, item); !errors.Is(err, sheaf.ErrTooLarge) {
		t.Errorf("one byte over: %v", err)
	}
}

func carriesAnyText(t *testing.T, db riverDB) {
	items := []phrase{{"a\x00b"}, {`\u0000`}, {"日本語 עברית हिन्दी 🌾"}, {"<&>\u2028'\"\\"}, {""}}
	c := newCoalescing[phrase, string](t, db, withAttempts(2))
	handles := c.send(append(items, phrase{"fail"})...)
	c.work(func(ctx context.Context, run int, items []phrase) ([]string, error) {
		texts, _ := echoPhrases(ctx, run, items)
		err := errors.New("ошибка\x00\xff!" + strings.Repeat("語", 5000))
		return texts, &sheaf.PartialError{Errs: map[int]error{len(items) - 1: err}}
	})
	c.fails(handles[len(items)], riverbatch.ErrItemFailed, "ошибка\uFFFD\uFFFD!語")
	for i, item := range items {
		if got := c.answer(handles[i]); got != item.Text {
			t.Errorf("%q came back as %q", item.Text, got)
		}
	}
}

type rawItem struct{ JSON json.RawMessage }

func (rawItem) Kind() string { return "raw" }

// Postgres refuses some of these as jsonb, and SQLite's merge drops null members.
func carriesAnyJSON(t *testing.T, db riverDB) {
	texts := map[string]string{"\"\xff\"": "\"\uFFFD\""}
	for _, text := range []string{`"\ud800"`, `1e999999`, `12345678901234567890123`, `{"a":null}`, `null`, `0`, `false`, `""`, `[]`, `{}`} {
		texts[text] = text
	}
	c := newCoalescing[rawItem, json.RawMessage](t, db, withAttempts(1))
	handles := map[string]riverbatch.Handle[json.RawMessage]{}
	for text := range texts {
		handles[text] = c.add(rawItem{[]byte(text)})[0]
	}
	c.must(c.Flush(c.ctx))
	c.work(func(_ context.Context, _ int, items []rawItem) (answers []json.RawMessage, _ error) {
		for _, item := range items {
			answers = append(answers, item.JSON)
		}
		return answers, nil
	})
	for text, h := range handles {
		if got := strings.ReplaceAll(string(c.answer(h)), " ", ""); got != texts[text] {
			t.Errorf("%s came back as %s", text, got)
		}
	}
}

func carriesZeroAnswers(t *testing.T, db riverDB) {
	c := newCoalescing[figure, *float64](t, db, withAttempts(2))
	handles := c.send(figures(0, 1, 2, 3)...)
	c.work(func(_ context.Context, run int, _ []figure) ([]*float64, error) {
		if run > 1 {
			return []*float64{nil}, nil
		}
		return []*float64{nil, new(0.0), new(math.NaN()), nil}, &sheaf.PartialError{Errs: map[int]error{3: errNotNow}}
	})
	if retried, null, zero := c.answer(handles[3]), c.answer(handles[0]), c.answer(handles[1]); retried != nil || null != nil || zero == nil || *zero != 0 {
		t.Errorf("the answers are %v, %v and %v", null, zero, retried)
	}
	c.fails(handles[2], riverbatch.ErrItemFailed, "encoding the answer")
	c.ran("[[{0} {1} {2} {3}] [{3}]]")
}

type pointedItem struct{ N int }

func (*pointedItem) Kind() string { return "pointed" }

func (*pointedItem) InsertOpts() river.InsertOpts {
	return river.InsertOpts{Priority: 3, UniqueOpts: river.UniqueOpts{ByQueue: true}}
}

func carriesPointers(t *testing.T, db riverDB) {
	c := newCoalescing[*pointedItem, string](t, db, riverbatch.CoalescerConfig{})
	handles := append(c.send(&pointedItem{1}, nil), c.send(&pointedItem{2})...)
	if jobs := c.jobs(); len(jobs) != 2 || jobs[0].Priority != 3 || jobs[0].Kind != "pointed_batch" {
		t.Fatalf("%d jobs, the first %+v", len(jobs), jobs[0])
	}
	c.work(func(_ context.Context, _ int, items []*pointedItem) (texts []string, _ error) {
		for _, item := range items {
			texts = append(texts, fmt.Sprint(item))
		}
		return texts, nil
	})
	c.answers(handles, "[&{1} <nil> &{2}]")
}

func anUndecodableItemFailsAlone(t *testing.T, db riverDB) {
	c := newCoalescing[figure, int](t, db, withAttempts(2))
	handles := c.send(figures(1, 2)...)
	c.overwrite(c.id(handles[0]), "args", `{"version":1,"items":[{"N":"one"},{"N":2}]}`)
	c.work(doubleAll)
	c.fails(handles[0], riverbatch.ErrItemFailed, "discarded: decoding the item")
	c.answers(handles[1:], "[4]")
	c.ran("[[{2}]]")
}
