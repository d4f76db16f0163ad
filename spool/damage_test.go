package spool_test

import (
	"bytes"
	"context"
	"errors"
	"flag"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/sheaf/sheaf"
	"github.com/sheaf/sheaf/spool"
)

var damageTrials = flag.Int("damage-trials", 180, "how many damaged files to try")

// among reports whether got is some of the items, in order.
func among(got, items []string) bool {
	for _, item := range got {
		i := slices.Index(items, item)
		if i < 0 {
			return false
		}
		items = items[i+1:]
	}
	return true
}

// recovered opens a damaged file, checks what must hold whatever the damage, and
// returns how that went.
func recovered(t *testing.T, damaged []byte, items []string) drain {
	t.Helper()
	path := fileOf(t, damaged)
	saved, salvageErr := salvage(path)
	d := drainFile(path)
	must(t, d.openErr)
	lost := len(items) - len(d.items)
	if !among(d.items, items) || !slices.Equal(saved, d.items) {
		t.Fatalf("of %d items, Open delivered %d and Salvage %d, or in another order", len(items), len(d.items), len(saved))
	}
	if lost > 0 && (!errors.Is(d.reported, spool.ErrDamaged) || !errors.Is(d.closeErr, spool.ErrDamaged) || !errors.Is(salvageErr, spool.ErrDamaged)) {
		t.Fatalf("%d items are lost; OnError got %v, and Salvage %v", lost, d.reported, salvageErr)
	}
	kept := beside(t, path)
	if len(kept) > 1 || len(kept) == 1 && (!bytes.Equal(readFile(t, kept[0]), damaged) || !strings.Contains(d.reported.Error(), kept[0])) {
		t.Fatalf("beside the file are %q, and OnError got %v", kept, d.reported)
	}
	if again := drainFile(path); again.err() != nil || again.items != nil {
		t.Fatalf("the next Open delivered %d items, with %v", len(again.items), again.err())
	}
	for _, name := range append(kept, path) {
		must(t, os.Remove(name))
	}
	return d
}

func TestOneDamagedByteCostsOnlyItsRecord(t *testing.T) {
	const frameHeader = 10
	items := numbered(1000, 20)
	_, whole := stored(t, items)
	for i := range frameHeader + 5 {
		data, hit := bytes.Clone(whole), i*333%len(items)
		data[bytes.Index(data, []byte(`"`+items[hit]))-frameHeader+i] ^= 0x11
		d := recovered(t, data, items)
		wantStrings(t, d.items, slices.Delete(slices.Clone(items), hit, hit+1)...)
		var left *sheaf.UndeliveredError[string]
		if !errors.As(d.closeErr, &left) || left.Count != 1 || !errors.Is(left, spool.ErrDamaged) || d.stats.Accepted != 1000 || d.stats.Failed != 1 {
			t.Errorf("byte %d of record %d: Close returned %v, with %+v", i, hit, d.closeErr, d.stats)
		}
	}
}

func TestFlippedBitAnywhereCostsAtMostASegment(t *testing.T) {
	const perSegment = 8
	items := numbered(200, 900)
	killed, closed := stored(t, items[:150], items[150:])
	random, noticed := rand.New(rand.NewPCG(1, 2)), 0
	for trial := range *damageTrials {
		data := bytes.Clone([][]byte{killed, closed}[trial%2])
		pages := nodes(data)
		node := pages[random.IntN(len(pages))]
		at := []int{
			random.IntN(len(data)), node + random.IntN(pageHeader), node + pageHeader + random.IntN(200),
			rootPage(data) + random.IntN(400), random.IntN(2)*pageSize + random.IntN(80),
		}[trial%5]
		data[at] ^= 1 << random.IntN(8)
		if bytes.HasSuffix(data[:at], []byte("version")) {
			continue // It may now name a newer format.
		}
		d := recovered(t, data, items)
		if len(d.items) < len(items)-perSegment {
			t.Fatalf("trial %d, offset %d: delivered %d of %d items, with %v", trial, at, len(d.items), len(items), d.err())
		}
		if d.reported != nil {
			noticed++
		}
	}
	if noticed == 0 {
		t.Error("no damage was noticed")
	}
}

func TestLostIndexIsRebuiltFromTheRecords(t *testing.T) {
	items := append(numbered(600, 900), "large-"+strings.Repeat("y", 100_000))
	killed, closed := stored(t, items[:500], items[500:])
	branches := func(data []byte) []int {
		return slices.DeleteFunc(nodes(data), func(at int) bool { return native.Uint16(data[at+8:]) != 1 })
	}
	for name, damage := range map[string]func(data []byte){
		"branches that point to themselves": func(data []byte) {
			for _, at := range branches(data) {
				copy(data[at+pageHeader+8:], data[at:at+8])
			}
		},
		"zeroed branches": func(data []byte) {
			for _, at := range branches(data) {
				clear(data[at : at+pageSize])
			}
		},
		"a log that begins at one of its leaves": func(data []byte) {
			root := data[rootPage(data):][:pageSize]
			leaf := bytes.Index(data, []byte(items[0])) / pageSize
			native.PutUint64(root[bytes.Index(root, []byte("log"))+len("log"):], uint64(leaf))
		},
		"zeroed root":       func(data []byte) { clear(data[rootPage(data):][:pageSize]) },
		"zeroed meta pages": func(data []byte) { clear(data[:2*pageSize]) },
	} {
		t.Run(name, func(t *testing.T) {
			for _, whole := range [][]byte{killed, closed} {
				data := bytes.Clone(whole)
				damage(data)
				d := recovered(t, data, items)
				if len(d.items) != len(items) || !strings.Contains(d.err().Error(), "rebuilt") {
					t.Errorf("delivered %d of %d items, with %v", len(d.items), len(items), d.err())
				}
			}
		})
	}
}

func TestDamagedFileOfTheOtherKindIsLeftAlone(t *testing.T) {
	_, data := stored(t, numbered(20, 900))
	clear(data[rootPage(data):][:pageSize])
	path := fileOf(t, data)
	_, err := spool.OpenKeyed(path, func(context.Context, string, []string) error { return nil }, spool.KeyedConfig[string, string]{})
	if !errors.Is(err, spool.ErrFormat) || !bytes.Equal(readFile(t, path), data) || beside(t, path) != nil {
		t.Errorf("got %v, with %q beside the file", err, beside(t, path))
	}
}

func TestFileThatIsCutShortKeepsWhatItHas(t *testing.T) {
	items := numbered(200, 900)
	_, whole := stored(t, items)
	end := bytes.Index(whole, []byte(items[100]))
	if d := recovered(t, whole[:end], items); len(d.items) != 100 || !errors.Is(d.closeErr, spool.ErrDamaged) {
		t.Errorf("delivered %d items, with %v", len(d.items), d.err())
	}
}

func TestDamagedMetaPageLosesNothing(t *testing.T) {
	items := numbered(30, 10)
	killed, closed := stored(t, items[:10], items[10:20], items[20:])
	for name, whole := range map[string][]byte{"after Close": closed, "after a kill": killed} {
		for _, at := range []int{newestMeta(whole), pageSize - newestMeta(whole)} {
			data := bytes.Clone(whole)
			data[at+pageHeader+50] ^= 1
			d := recovered(t, data, items)
			wantStrings(t, d.items, items...)
			if told := name == "after a kill"; errors.Is(d.reported, spool.ErrDamaged) != told || (d.closeErr != nil) != told {
				t.Errorf("%s, the page at %d: got %v", name, at, d.err())
			}
		}
	}
}

func TestBatchOfALostCommitKeepsItsNumberToItself(t *testing.T) {
	path, sent := newPath(t), make(chan spool.BatchID)
	s, err := spool.Open(path, func(ctx context.Context, _ []string) error {
		id, _ := spool.BatchFrom(ctx)
		sent <- id
		return gated(nil)(ctx, nil)
	}, spool.Config[string]{MaxSize: 1})
	must(t, err)
	defer s.Close(endedContext())
	must(t, s.AddAll(t.Context(), "a", "b"))
	first, data := <-sent, readFile(t, path)
	data[newestMeta(data)+pageHeader] ^= 1 // That commit had the claim.
	if d := recovered(t, data, []string{"a", "b"}); len(d.ids) != 1 || d.ids[0].Number <= first.Number {
		t.Errorf("a was sent as %v, and then %v as %v", first, d.items, d.ids)
	}
}

func TestDamageWhileOpen(t *testing.T) {
	items := numbered(200, 900)
	_, whole := stored(t, items)
	for name, damage := range map[string]func(data []byte) []byte{
		"record":     func(data []byte) []byte { return bytes.ReplaceAll(data, []byte("item-00150"), []byte("evil-00150")) },
		"emptied":    func([]byte) []byte { return nil },
		"cut":        func(data []byte) []byte { return data[:len(data)/4] },
		"meta pages": func(data []byte) []byte { clear(data[:2*pageSize]); return data },
		"headers": func(data []byte) []byte {
			for _, at := range nodes(data)[2:8] {
				clear(data[at : at+pageHeader])
			}
			return data
		},
	} {
		t.Run(name, func(t *testing.T) {
			path := fileOf(t, whole)
			var got []string
			entered, damaged := make(chan struct{}), make(chan struct{})
			s, err := spool.Open(path, func(_ context.Context, batch []string) error {
				if got = append(got, batch...); len(got) == len(batch) {
					close(entered)
					<-damaged
				}
				return nil
			}, spool.Config[string]{MaxBytes: 10_000, OnError: func(context.Context, error) {}})
			must(t, err)
			<-entered
			must(t, os.WriteFile(path, damage(readFile(t, path)), 0o600))
			close(damaged)
			if err := s.Close(t.Context()); !errors.Is(err, spool.ErrDamaged) || !among(got, items) || name == "record" && len(got) != 199 {
				t.Errorf("delivered %d items, with %v", len(got), err)
			}
			if errors.Is(drainFile(path).openErr, spool.ErrInUse) {
				t.Error("Close left the file locked")
			}
		})
	}
}

func TestDamagedKeyDoesNotHideItsNeighbour(t *testing.T) {
	const frameHeader, timeInKey = 10, 8
	items := numbered(20, 900)
	_, data := stored(t, items)
	// The second segment's key now says that the first ends after one record.
	data[bytes.Index(data, []byte(`"`+items[8]))-frameHeader-timeInKey-1] = 1
	wantStrings(t, recovered(t, data, items).items, slices.Concat(items[:8], items[16:])...)
}
