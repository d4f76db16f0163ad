package spool

import (
	"bytes"
	"context"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"testing"
)

var diskTrials = flag.Int("damage-trials", 150, "how many damaged files to try")

func diskSalvage(path string) (items []string, lost error) {
	for record, err := range Salvage(path) {
		if lost = errors.Join(lost, err); err == nil {
			items = append(items, strings.Trim(string(record), `"`))
		}
	}
	return items, lost
}

// diskBacklog makes a file whose log has branches. Its items sort in order.
func diskBacklog(t *testing.T, n int) (path string, items []string) {
	for i := range n {
		items = append(items, fmt.Sprintf("item-%05d-%s", i, strings.Repeat("x", 900)))
	}
	return diskMake(t, ledger{ID: "A"}, items), items
}

// diskAmong reports whether got is some of the items, in order.
func diskAmong(got, items []string) bool {
	for _, item := range got {
		i := slices.Index(items, item)
		if i < 0 {
			return false
		}
		items = items[i+1:]
	}
	return true
}

// diskNodes returns the offsets of the branch and leaf pages.
func diskNodes(data []byte) (offsets []int) {
	for id, size := 2, os.Getpagesize(); id < len(data)/size; id++ {
		if native.Uint64(data[id*size:]) == uint64(id) {
			offsets = append(offsets, id*size)
		}
	}
	return offsets
}

func TestDamageAnywhere(t *testing.T) {
	path, items := diskBacklog(t, 200)
	whole, random := diskRead(t, path), rand.New(rand.NewPCG(1, 2))
	nodes, refused := diskNodes(whole), 0
	for trial := range *diskTrials {
		data, node, bits := bytes.Clone(whole), nodes[random.IntN(len(nodes))], byte(1)<<random.IntN(8)
		kind := []string{"anywhere", "header", "elements", "root", "cut"}[trial%5]
		switch kind {
		case "anywhere":
			data[random.IntN(len(data))] ^= bits
		case "header":
			data[node+random.IntN(pageHeader)] ^= bits
		case "elements":
			data[node+pageHeader+random.IntN(200)] ^= bits
		case "root": // The last few pages hold the log's branch and the buckets.
			data[nodes[len(nodes)-1-random.IntN(3)]+random.IntN(300)] ^= bits
		case "cut":
			data = data[:1+random.IntN(len(data))]
		}
		diskMust(t, os.WriteFile(path, data, 0o600))
		saved, lost := diskSalvage(path)
		if !diskAmong(saved, items) || len(saved) < len(items) && (lost == nil || kind == "header") {
			t.Fatalf("trial %d, %s: salvaged %d items, with %v", trial, kind, len(saved), lost)
		}
		got, err := diskDrain(path)
		switch {
		case err == nil && slices.Equal(got, items):
		case (errors.Is(err, ErrDamaged) || errors.Is(err, ErrFormat)) && got == nil && bytes.Equal(diskRead(t, path), data):
			refused++
		default:
			t.Fatalf("trial %d, %s: delivered %d items, with %v", trial, kind, len(got), err)
		}
	}
	if refused == 0 {
		t.Error("no damage was noticed")
	}
}

func TestSalvageLosesOnlyTheDamagedRecord(t *testing.T) {
	path, items := diskBacklog(t, 40)
	whole := diskRead(t, path)
	for i := range frameHeader + 5 {
		data, hit := bytes.Clone(whole), i*3%len(items)
		data[bytes.Index(data, []byte(`"`+items[hit]))-frameHeader+i] ^= 0x11
		diskMust(t, os.WriteFile(path, data, 0o600))
		saved, lost := diskSalvage(path)
		_, openErr := diskDrain(path)
		for _, err := range []error{lost, openErr} {
			if !errors.Is(err, ErrDamaged) || !strings.Contains(err.Error(), fmt.Sprintf("record %d ", hit)) {
				t.Errorf("byte %d of record %d: got %v", i, hit, err)
			}
		}
		if !slices.Equal(saved, slices.Delete(slices.Clone(items), hit, hit+1)) {
			t.Errorf("byte %d of record %d: salvaged %d items", i, hit, len(saved))
		}
	}
}

func TestSalvageGetsPastABranchThatPointsToItself(t *testing.T) {
	path, items := diskBacklog(t, 4500) // three levels, with pages of 4 KiB
	data := diskRead(t, path)
	nodes := diskNodes(data)
	at := nodes[slices.IndexFunc(nodes, func(at int) bool { return native.Uint16(data[at+8:]) == branchPage })]
	copy(data[at+pageHeader+8:], data[at:at+8])
	diskMust(t, os.WriteFile(path, data, 0o600))
	saved, lost := diskSalvage(path)
	if _, err := diskDrain(path); !errors.Is(err, ErrDamaged) || !errors.Is(lost, ErrDamaged) || len(saved) < 4400 || !diskAmong(saved, items) {
		t.Errorf("Open: %v; Salvage: %d items, %v", err, len(saved), lost)
	}
}

func TestDamageWhileOpen(t *testing.T) {
	for name, damage := range map[string]func(data []byte) []byte{
		"record":     func(data []byte) []byte { return bytes.ReplaceAll(data, []byte("item-00150"), []byte("evil-00150")) },
		"emptied":    func([]byte) []byte { return nil },
		"cut":        func(data []byte) []byte { return data[:len(data)/4] },
		"meta pages": func(data []byte) []byte { clear(data[:2*os.Getpagesize()]); return data },
		"headers": func(data []byte) []byte {
			for _, at := range diskNodes(data)[2:6] {
				clear(data[at : at+pageHeader])
			}
			return data
		},
	} {
		t.Run(name, func(t *testing.T) {
			path, items := diskBacklog(t, 200)
			var got []string
			entered, damaged := make(chan struct{}), make(chan struct{})
			s, err := Open(path, func(_ context.Context, batch []string) error {
				if got = append(got, batch...); len(got) == len(batch) {
					close(entered)
					<-damaged
				}
				return nil
			}, Config[string]{MaxBytes: 10_000, OnError: func(context.Context, error) {}})
			diskMust(t, err)
			<-entered
			diskMust(t, os.WriteFile(path, damage(diskRead(t, path)), 0o600))
			close(damaged)
			if err := s.Close(t.Context()); !errors.Is(err, ErrDamaged) || !slices.Equal(got, items[:len(got)]) {
				t.Errorf("delivered %d items, with %v", len(got), err)
			}
			if _, err := diskDrain(path); errors.Is(err, ErrInUse) {
				t.Error("Close left the file locked")
			}
		})
	}
}

func TestDamagedKeyDoesNotDeleteItsNeighbour(t *testing.T) {
	path, items := diskBacklog(t, 20)
	f, l, _, err := openFile(path)
	diskMust(t, err)
	defer f.db.Close()
	// The second segment's key now says that the first ends after one record.
	data := diskRead(t, path)
	key := data[:bytes.Index(data, []byte(`"`+items[8]))-frameHeader]
	_, err = f.raw.WriteAt(keyPrefix(1), int64(len(key)-keySize))
	diskMust(t, err)
	l.settle(set{{0, 1}})
	if freed, err := f.commit(&l, nil); freed != 0 {
		t.Errorf("deleted %d bytes, with %v", freed, err)
	}
}
