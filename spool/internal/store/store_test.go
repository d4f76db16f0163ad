package store

import (
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	bolt "go.etcd.io/bbolt"
)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func addOf(key string, records ...string) *Add {
	a := &Add{Key: []byte(key)}
	for _, record := range records {
		a.Records, a.Refs = append(a.Records, []byte(record)), append(a.Refs, Ref{Bytes: Framing(a.Key) + len(record)})
	}
	return a
}

// reopen returns a keyed file with the records that it holds, and fails on any damage.
func reopen(t *testing.T, path string) (f *File, held []Ref) {
	t.Helper()
	f, damage, err := Open(path, true, func(found *Found) { held = append(held, found.Refs...) })
	must(t, errors.Join(err, damage.Err))
	return f, held
}

func logBytes(t *testing.T, f *File) (total int64) {
	must(t, f.db.View(func(tx *bolt.Tx) error {
		return tx.Bucket(logBucket).ForEach(func(_, segment []byte) error {
			total += int64(len(segment))
			return nil
		})
	}))
	return total
}

func TestFileHoldsJustWhatIsNotDoneInARandomHistory(t *testing.T) {
	for seed := range uint64(4) {
		random, path := rand.New(rand.NewPCG(seed, 0)), filepath.Join(t.TempDir(), "spool")
		f, _ := reopen(t, path)
		live := map[Ref]string{}
		refs := func() []Ref {
			return slices.SortedFunc(maps.Keys(live), func(a, b Ref) int { return int(a.Number) - int(b.Number) })
		}
		for step := range 80 {
			switch random.IntN(10) {
			case 0:
				must(t, f.Commit(nil))
				must(t, f.db.Close()) // as a kill would
				var held []Ref
				if f, held = reopen(t, path); !slices.Equal(held, refs()) {
					t.Fatalf("seed %d, step %d: the file holds %d records, want %d", seed, step, len(held), len(live))
				}
			case 1:
				if canReplaceOpenFile {
					must(t, f.Shrink())
				}
			case 2, 3, 4:
				share := random.Float64() * 1.2
				done := slices.DeleteFunc(refs(), func(Ref) bool { return random.Float64() > share })
				for _, ref := range done {
					delete(live, ref)
				}
				f.Done(done)
			default:
				records := make([]string, 1+random.IntN(400))
				for i := range records {
					records[i] = fmt.Sprint(step, i, strings.Repeat("x", random.IntN(1<<random.IntN(16))))
				}
				a := addOf(fmt.Sprint(step%3), records...)
				must(t, f.Commit([]*Add{a}))
				for i, ref := range a.Refs {
					live[ref] = records[i]
				}
			}
			for more := true; more; more = f.Sweeping() {
				must(t, f.Commit(nil))
			}
			want, stored := int64(BytesOf(refs())), logBytes(t, f)
			if f.regions.liveBytes != want || f.regions.doneBytes != stored-want || stored > 2*want+tolerated {
				t.Fatalf("seed %d, step %d: %d bytes are live among %d, and counted are %d and %d done", seed, step, want, stored, f.regions.liveBytes, f.regions.doneBytes)
			}
		}
		records, err := f.Read(refs())
		must(t, errors.Join(err, f.Close()))
		for i, ref := range refs() {
			if string(records[i]) != live[ref] {
				t.Fatalf("seed %d: record %d has changed", seed, ref.Number)
			}
		}
	}
}

func TestAddToAFullDiskFailsBeforeBoltTries(t *testing.T) {
	path := filepath.Join(t.TempDir(), "spool")
	f, _ := reopen(t, path)
	defer f.db.Close()
	readOnly, err := os.Open(path)
	must(t, err)
	defer readOnly.Close()
	f.db.raw = readOnly

	before := f.db.Stats().TxN
	if err := f.Commit([]*Add{addOf("k", "v")}); !errors.As(err, new(noRoom)) || f.broken != nil {
		t.Fatalf("the commit returned %v, and left the file with %v", err, f.broken)
	}
	// A scan would be a second transaction, beside the one that looks whether the commit is undone.
	if reads := f.db.Stats().TxN - before; reads != 1 {
		t.Fatalf("a failed commit began %d reading transactions, want 1", reads)
	}
}
