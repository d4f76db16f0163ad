package integration

import (
	"flag"
	"fmt"
	"os"
	"path"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/sheaf/sheaf/stream"
	"github.com/sheaf/sheaf/stream/redisstore"
)

var writeRedisFixtures = flag.Bool("write-redis-fixtures", false, "write the fixtures of a new Redis format version")

var (
	fixtureLong   = strings.Repeat("long ", 30)
	fixtureFirst  = redisAppend(1, "trimmed", "", "\x00\xff")
	fixtureSecond = stream.Append{Producer: "q", Epoch: 7, Sequence: 3, Records: [][]byte{[]byte("héllo"), []byte(fixtureLong)}}
)

// fixture returns the file for the layout that names the test.
func (r redisRig) fixture(version int) string {
	return fmt.Sprintf("testdata/redis-v%d-%s.txt", version, path.Base(r.Name()))
}

func (r redisRig) readFile(file string) string {
	r.Helper()
	data, err := os.ReadFile(file)
	if err != nil {
		r.Fatal(err)
	}
	return string(data)
}

func TestRedisWritesFormatTwo(t *testing.T) {
	inRedisLayouts(t, func(t *testing.T, cfg redisstore.Config) {
		cfg.Retention.MaxRecords = 4
		r := startRedisRig(t, cfg)
		first, second := fixtureFirst, fixtureSecond
		first.Nonce, second.Nonce = 0xf1, 0xf2
		r.accepts(first, 3)
		r.accepts(second, 5)
		if *writeRedisFixtures {
			if err := os.WriteFile(r.fixture(2), []byte(r.dump()), 0o644); err != nil {
				t.Fatal(err)
			}
		}
		if got, want := r.dump(), r.readFile(r.fixture(2)); got != want {
			t.Errorf("the store wrote:\n%s\nand %s has:\n%s", got, r.fixture(2), want)
		}
	})
}

func TestRedisOpensEachFormat(t *testing.T) {
	// Saved cursors are stored data too. These are of offset 4.
	for version, saved := range map[int]string{1: "1-4-cf392186435cbcd5-0", 2: "1-4-dea440ef26af673d-8e9e3a4e9d3ab4bc"} {
		t.Run(strconv.Itoa(version), func(t *testing.T) {
			inRedisLayouts(t, func(t *testing.T, _ redisstore.Config) {
				r := startRedisRig(t, redisstore.Config{})
				r.load(r.readFile(r.fixture(version)))
				before := r.dump()
				r.holds("", "\x00\xff", "héllo", fixtureLong)
				if r.dump() != before {
					t.Error("reading changed the data")
				}

				r.accepts(fixtureFirst, 3)
				r.accepts(fixtureSecond, 5)
				_ = r.refuses(stream.Append{Producer: "q", Epoch: 6, Sequence: 9, Seal: true}, stream.ErrFenced)
				r.accepts(redisAppend(2, "next"), 6)
				r.holds("", "\x00\xff", "héllo", fixtureLong, "next")
				if want := []string{redisLog, redisIndex, redisMeta}; !slices.Equal(r.keys(), want) {
					t.Errorf("the keys are %q, want %q", r.keys(), want)
				}

				cursor, err := stream.ParseCursor(saved)
				rest, readErr := texts(stream.Read(t.Context(), r.store, "s", stream.After(cursor)))
				if err != nil || readErr != nil || !slices.Equal(rest, []string{fixtureLong, "next"}) {
					t.Errorf("after the saved cursor: %.10q, %v, %v", rest, err, readErr)
				}
			})
		})
	}
}

func TestRedisMigrationKeepsPagesTimesAndExpiry(t *testing.T) {
	r := startRedisRig(t, redisstore.Config{Retention: stream.Retention{MaxAge: time.Hour, IdleExpiry: time.Hour}})
	r.load(r.readFile("testdata/redis-v1-plain.txt"))
	r.do("ZADD", redisLog+":pages", 4, 4)
	r.do("ZADD", redisLog+":times", 2, 1000)
	for _, key := range r.keys() {
		r.do("EXPIREAT", key, time.Now().Add(time.Hour).Truncate(time.Hour).Add(time.Minute).Unix())
	}
	endsAtPage := func() {
		t.Helper()
		if page, err := r.store.Read(t.Context(), "s", 3, 10); err != nil || len(page.Records) != 2 {
			t.Errorf("a page from offset 3 has %d records, %v; want it to end at 4", len(page.Records), err)
		}
	}
	endsAtPage()
	r.accepts(fixtureFirst, 3) // which migrates, and is a repeat
	endsAtPage()
	r.expireTogether()
	r.accepts(redisAppend(2, "next"), 6)
	r.holds("\x00\xff", "héllo", fixtureLong, "next")
}

func TestRedisDamagedFormatOneIsNotMigrated(t *testing.T) {
	r := startRedisRig(t, redisstore.Config{})
	r.load(r.readFile("testdata/redis-v1-plain.txt"))
	r.do("DEL", redisLog+":producers")
	before := r.dump()
	_ = r.refuses(redisAppend(2, "next"), stream.ErrLost)
	if r.dump() != before {
		t.Error("the data has changed")
	}
}

// load runs the commands of a dump.
func (r redisRig) load(dump string) {
	for line := range strings.Lines(dump) {
		var args []any
		for words := strings.NewReader(strings.TrimSpace(line)); words.Len() > 0; {
			var word string
			if _, err := fmt.Fscanf(words, "%q", &word); err != nil {
				r.Fatalf("%s: %v", line, err)
			}
			args = append(args, word)
		}
		r.do(args...)
	}
}
