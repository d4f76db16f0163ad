//go:build linux || darwin

package spool_test

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"os/signal"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/sheaf/sheaf"
	"github.com/sheaf/sheaf/spool"
)

var crashRounds = flag.Int("crash-rounds", 25, "how many times to kill a spool's process")

// child returns a command that runs the test again, with a spool's path.
func child(t *testing.T, path string, env ...string) *exec.Cmd {
	cmd := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$", "-test.timeout=1m")
	cmd.Env = append(append(os.Environ(), "SPOOL_CHILD="+path), env...)
	return cmd
}

// victim adds and delivers until it is killed, and prints each step.
func victim(t *testing.T, path string) {
	fmt.Println("start")
	s, err := spool.Open(path, printBatch(os.Stdout), spool.Config[string]{MaxSize: 1 + rand.IntN(20)})
	must(t, err)
	for producer := range 3 {
		go func() {
			for i := 0; ; i++ {
				item := fmt.Sprintf("%s.%d/%06d", os.Getenv("SPOOL_ROUND"), producer, i)
				if err := s.Add(context.Background(), item); err != nil {
					panic(err)
				}
				fmt.Println("acked", item)
			}
		}()
	}
	time.Sleep(time.Minute)
}

func printBatch(to interface{ WriteString(string) (int, error) }) func(context.Context, []string) error {
	return func(ctx context.Context, batch []string) error {
		id, _ := spool.BatchFrom(ctx)
		_, err := to.WriteString(fmt.Sprintln("batch", id, strings.Join(batch, " ")))
		time.Sleep(rand.N(time.Millisecond))
		return err
	}
}

// kill returns what a victim printed before it was killed.
func kill(t *testing.T, path string, round int, after time.Duration, flags ...string) string {
	cmd := child(t, path, fmt.Sprint("SPOOL_ROUND=", round))
	cmd.Args, cmd.Stderr = append(cmd.Args, flags...), os.Stderr
	pipe, err := cmd.StdoutPipe()
	must(t, errors.Join(err, cmd.Start()))
	reader := bufio.NewReader(pipe)
	start, _ := reader.ReadString('\n')
	time.AfterFunc(after, func() { _ = cmd.Process.Kill() })
	rest, _ := reader.ReadString(0)
	if _ = cmd.Wait(); cmd.ProcessState.Exited() {
		t.Fatalf("round %d ended by itself: %s%s", round, start, rest)
	}
	return start + rest
}

func checkHistory(t *testing.T, history string) (repeats int) {
	var acked []string
	var lastBatch string
	var restarted bool
	ids, delivered, counts := map[string]bool{}, map[string]bool{}, map[string]int{}
	for line := range strings.Lines(history) {
		switch words := strings.Fields(line); {
		case words[0] == "start":
			restarted = true
		case words[0] == "acked":
			acked = append(acked, words[1])
		case line == lastBatch && restarted:
			repeats, restarted = repeats+1, false
		case ids[words[1]]:
			t.Fatalf("an ID came again for other than the batch under way: %s", line)
		default:
			ids[words[1]], lastBatch, restarted = true, line, false
			for _, item := range words[2:] {
				producer, _, _ := strings.Cut(item, "/")
				if want := fmt.Sprintf("%s/%06d", producer, counts[producer]); item != want {
					t.Fatalf("batch %s has %s where %s is due", words[1], item, want)
				}
				delivered[item] = true
				counts[producer]++
			}
		}
	}
	if lost := slices.DeleteFunc(acked, func(item string) bool { return delivered[item] }); len(lost) > 0 {
		t.Fatalf("lost: %v", lost)
	}
	return repeats
}

func TestKillAtRandomMoments(t *testing.T) {
	if path := os.Getenv("SPOOL_CHILD"); path != "" {
		victim(t, path)
		return
	}
	repeats, acked := 0, 0
	for round := 0; round < *crashRounds; {
		path := newPath(t)
		var history bytes.Buffer
		// The first kills of each file aim at its creation, and at start-up.
		for _, within := range []int{2, 4, 60, 3, 60} {
			history.WriteString(kill(t, path, round, rand.N(time.Duration(within)*time.Millisecond)))
			round++
		}
		history.WriteString("start\n")
		s, err := spool.Open(path, printBatch(&history), spool.Config[string]{})
		must(t, err)
		must(t, s.Close(t.Context()))
		repeats += checkHistory(t, history.String())
		acked += strings.Count(history.String(), "acked")
	}
	t.Logf("%d items acknowledged, %d batches repeated", acked, repeats)
}

func TestFileInUseByAnotherProcess(t *testing.T) {
	if path := os.Getenv("SPOOL_CHILD"); path != "" {
		openErr := drainFile(path).openErr
		if _, err := salvage(path); !errors.Is(openErr, spool.ErrInUse) || !errors.Is(err, spool.ErrInUse) {
			t.Errorf("Open: %v; Salvage: %v; want ErrInUse", openErr, err)
		}
		return
	}
	path := newPath(t)
	s, err := spool.Open(path, func(context.Context, []string) error { return nil }, spool.Config[string]{})
	must(t, err)
	if out, err := child(t, path).CombinedOutput(); err != nil {
		t.Errorf("%v: %s", err, out)
	}
	must(t, errors.Join(s.Add(t.Context(), "still works"), s.Close(t.Context())))
}

// onSmallDisk runs the test again in a process whose files can have only so many
// bytes. It returns a spool's path there, and nothing in the first process. With
// SPOOL_CHILD set to a path on a tiny file system, the test fills a real disk.
func onSmallDisk(t *testing.T, bytes uint64) (path string) {
	if path = os.Getenv("SPOOL_CHILD"); path == "" {
		if out, err := child(t, newPath(t)).CombinedOutput(); err != nil {
			t.Errorf("%v: %s", err, out)
		}
		return ""
	}
	signal.Ignore(syscall.SIGXFSZ)
	must(t, syscall.Setrlimit(syscall.RLIMIT_FSIZE, &syscall.Rlimit{Cur: bytes, Max: bytes}))
	return path
}

func TestFullDisk(t *testing.T) {
	path := onSmallDisk(t, 1<<19)
	if path == "" {
		return
	}
	for _, size := range []int{900, 3000, 20_000} {
		var got, acked []string
		full := make(chan struct{})
		s, err := spool.Open(path, func(_ context.Context, batch []string) error {
			<-full
			got = append(got, batch...)
			return nil
		}, spool.Config[string]{MaxSize: 7})
		must(t, err)
		for err == nil {
			item := fmt.Sprintf("%0*d", size, len(acked))
			if err = s.Add(t.Context(), item); err == nil {
				acked = append(acked, item)
			}
		}
		if !errors.Is(err, syscall.EFBIG) && !errors.Is(err, syscall.ENOSPC) {
			t.Errorf("Add does not name the cause: %v", err)
		}
		close(full)
		must(t, s.Flush(t.Context()))
		must(t, errors.Join(s.Add(t.Context(), "afterwards"), s.Close(t.Context())))
		if len(acked) < 5 || !slices.Equal(got, append(acked, "afterwards")) {
			t.Errorf("items of %d bytes: delivered %d of %d", size, len(got), len(acked)+1)
		}
	}
}

func TestKeysDrainFromAFullDisk(t *testing.T) {
	path := onSmallDisk(t, 2<<20)
	if path == "" {
		return
	}
	for _, load := range []struct{ keys, bytes int }{{2, 100}, {200, 1}, {1000, 100}, {50, 3000}} {
		var delivered, acked atomic.Int64
		full := make(chan struct{})
		s, err := spool.OpenKeyed(path, func(_ context.Context, _ int, batch []string) error {
			<-full
			delivered.Add(int64(len(batch)))
			return nil
		}, spool.KeyedConfig[int, string]{MaxInFlight: 64})
		must(t, err)
		var adders sync.WaitGroup
		for p := range 200 {
			adders.Go(func() {
				for i := p; s.Add(t.Context(), i%load.keys, strings.Repeat("x", load.bytes)) == nil; i += 200 {
					acked.Add(1)
				}
			})
		}
		adders.Wait()
		close(full)
		must(t, s.Flush(t.Context()))
		must(t, errors.Join(s.Add(t.Context(), 0, "afterwards"), s.Close(t.Context())))
		if acked.Load() < 100 || delivered.Load() != acked.Load()+1 {
			t.Errorf("%+v: delivered %d of %d", load, delivered.Load(), acked.Load()+1)
		}
	}
}

func TestWritableFileOfAnotherUserOpens(t *testing.T) {
	if path := os.Getenv("SPOOL_CHILD"); path != "" {
		const nobody = 65534
		must(t, syscall.Setuid(nobody))
		d := drainFile(path)
		must(t, d.err())
		wantStrings(t, d.items, "a")
		return
	}
	if os.Geteuid() != 0 {
		t.Skip("only root can be another user")
	}
	_, data := stored(t, []string{"a"})
	file, err := os.CreateTemp("", "spool") // Nobody else could enter the test's own directory.
	must(t, err)
	defer os.Remove(file.Name())
	_, err = file.Write(data)
	must(t, errors.Join(err, file.Chmod(0o666), file.Close()))
	if out, err := child(t, file.Name()).CombinedOutput(); err != nil {
		t.Errorf("%v: %s", err, out)
	}
}

func TestKillWhileTheFileShrinks(t *testing.T) {
	halt := spool.Config[string]{FailurePolicy: sheaf.Halt, Retry: oneAttempt, MaxSize: 1000}
	if path := os.Getenv("SPOOL_CHILD"); path != "" {
		s, err := spool.Open(path, func(_ context.Context, batch []string) error {
			if strings.HasPrefix(batch[0], "item") {
				fmt.Println("the last batch")
				return errDown
			}
			return nil
		}, halt)
		must(t, err)
		_ = s.Close(t.Context()) // It leaves that batch, and shrinks the file.
		time.Sleep(time.Minute)
	}
	items := numbered(300, 1000)
	_, whole := stored(t, slices.Repeat([]string{strings.Repeat("z", 4000)}, 1000), items)
	for round := range *crashRounds / 2 {
		path := fileOf(t, whole)
		kill(t, path, round, rand.N(10*time.Millisecond))
		d := drainFile(path)
		must(t, d.err())
		wantStrings(t, d.items, items...)
		if d.ids[0].Number != 2 || beside(t, path) != nil {
			t.Fatalf("the batch came again as %v, and beside the file are %q", d.ids, beside(t, path))
		}
	}
}
