//go:build linux || darwin

package spool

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
	"syscall"
	"testing"
	"time"
)

var diskRounds = flag.Int("crash-rounds", 25, "how many times to kill a spool's process")

// diskChild returns a command that runs the test again, with a spool's path.
func diskChild(t *testing.T, path string, env ...string) *exec.Cmd {
	cmd := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$", "-test.timeout=1m")
	cmd.Env = append(append(os.Environ(), "SPOOL_CHILD="+path), env...)
	return cmd
}

// diskVictim adds and delivers until it is killed, and prints each step.
func diskVictim(t *testing.T, path string) {
	fmt.Println("start")
	s, err := Open(path, diskPrintBatch(os.Stdout), Config[string]{MaxSize: 1 + rand.IntN(20)})
	diskMust(t, err)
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

func diskPrintBatch(to interface{ WriteString(string) (int, error) }) func(context.Context, []string) error {
	return func(ctx context.Context, batch []string) error {
		id, _ := BatchFrom(ctx)
		_, err := to.WriteString(fmt.Sprintln("batch", id, strings.Join(batch, " ")))
		time.Sleep(rand.N(time.Millisecond))
		return err
	}
}

// diskKill returns what a victim printed before it was killed.
func diskKill(t *testing.T, path string, round int, after time.Duration) string {
	cmd := diskChild(t, path, fmt.Sprint("SPOOL_ROUND=", round))
	cmd.Stderr = os.Stderr
	pipe, err := cmd.StdoutPipe()
	diskMust(t, errors.Join(err, cmd.Start()))
	reader := bufio.NewReader(pipe)
	start, _ := reader.ReadString('\n')
	time.AfterFunc(after, func() { _ = cmd.Process.Kill() })
	rest, _ := reader.ReadString(0)
	if _ = cmd.Wait(); cmd.ProcessState.Exited() {
		t.Fatalf("round %d ended by itself: %s%s", round, start, rest)
	}
	return start + rest
}

func diskCheckHistory(t *testing.T, history string) (repeats int) {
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
		diskVictim(t, path)
		return
	}
	repeats, acked := 0, 0
	for round := 0; round < *diskRounds; {
		path := diskPath(t)
		var history bytes.Buffer
		// The first kills of each file aim at its creation, and at start-up.
		for _, within := range []int{2, 4, 60, 3, 60} {
			history.WriteString(diskKill(t, path, round, rand.N(time.Duration(within)*time.Millisecond)))
			round++
		}
		history.WriteString("start\n")
		s, err := Open(path, diskPrintBatch(&history), Config[string]{})
		diskMust(t, err)
		diskMust(t, s.Close(t.Context()))
		repeats += diskCheckHistory(t, history.String())
		acked += strings.Count(history.String(), "acked")
	}
	t.Logf("%d items acknowledged, %d batches repeated", acked, repeats)
}

func TestFileInUseByAnotherProcess(t *testing.T) {
	if path := os.Getenv("SPOOL_CHILD"); path != "" {
		_, openErr := diskDrain(path)
		if _, err := diskSalvage(path); !errors.Is(openErr, ErrInUse) || !errors.Is(err, ErrInUse) {
			t.Errorf("Open: %v; Salvage: %v; want ErrInUse", openErr, err)
		}
		return
	}
	path := diskPath(t)
	s, err := Open(path, func(context.Context, []string) error { return nil }, Config[string]{})
	diskMust(t, err)
	if out, err := diskChild(t, path).CombinedOutput(); err != nil {
		t.Errorf("%v: %s", err, out)
	}
	diskMust(t, errors.Join(s.Add(t.Context(), "still works"), s.Close(t.Context())))
}

// With SPOOL_CHILD set to a path on a tiny file system, this fills a real disk.
func TestFullDisk(t *testing.T) {
	path := os.Getenv("SPOOL_CHILD")
	if path == "" {
		if out, err := diskChild(t, diskPath(t)).CombinedOutput(); err != nil {
			t.Errorf("%v: %s", err, out)
		}
		return
	}
	signal.Ignore(syscall.SIGXFSZ)
	diskMust(t, syscall.Setrlimit(syscall.RLIMIT_FSIZE, &syscall.Rlimit{Cur: 1 << 19, Max: 1 << 19}))
	for _, size := range []int{900, 3000, 20_000} {
		var got, acked []string
		full := make(chan struct{})
		s, err := Open(path, func(_ context.Context, batch []string) error {
			<-full
			got = append(got, batch...)
			return nil
		}, Config[string]{MaxSize: 7})
		diskMust(t, err)
		for err == nil {
			item := fmt.Sprintf("%0*d", size, len(acked))
			if err = s.Add(t.Context(), item); err == nil {
				acked = append(acked, item)
			}
		}
		// bbolt keeps only the text of some causes.
		if text := err.Error(); !strings.Contains(text, syscall.EFBIG.Error()) && !strings.Contains(text, syscall.ENOSPC.Error()) {
			t.Errorf("Add does not name the cause: %v", err)
		}
		close(full)
		diskMust(t, s.Flush(t.Context()))
		diskMust(t, errors.Join(s.Add(t.Context(), "afterwards"), s.Close(t.Context())))
		if len(acked) < 5 || !slices.Equal(got, append(acked, "afterwards")) {
			t.Errorf("items of %d bytes: delivered %d of %d", size, len(got), len(acked)+1)
		}
	}
}
